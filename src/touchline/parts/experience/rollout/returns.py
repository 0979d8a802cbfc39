"""Returns and advantages."""

import numpy as np
import torch
from torch import Tensor

from touchline.base.errors import InputError
from touchline.parts.ranks import current_shard


def generalised_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Return GAE (Schulman et al., 2016). Every array, and the result, is [time, row].

    `next_values` is the value of the observation that each step led to: at a truncation, the
    episode's last one. Termination stops bootstrapping, and either kind of end cuts the trace.
    """
    advantages = rewards + gamma * np.where(terminated, 0, next_values) - values
    carry = gamma * gae_lambda * ~(terminated | truncated)
    for time in reversed(range(len(rewards) - 1)):
        advantages[time] += carry[time] * advantages[time + 1]
    return advantages


def discounted_returns(rewards: Tensor, ended: Tensor, gamma: float) -> Tensor:
    """Return each step's discounted sum of rewards. All three tensors are [time, row].

    A sum stops where an episode has `ended`, and at the rollout's end. Nothing is bootstrapped.
    """
    numbers = rewards.numpy(force=True)
    ends = ended.numpy(force=True)
    zeros = np.zeros_like(numbers)
    returns = generalised_advantages(numbers, zeros, zeros, ends, ends, gamma, gae_lambda=1.0)
    return torch.from_numpy(returns).to(rewards.device)


def lambda_returns(
    rewards: Tensor, discounts: Tensor, next_values: Tensor, counted: Tensor, td_lambda: float
) -> Tensor:
    """Return TD(lambda)'s targets along sequences. All tensors are [sequence, step, ...].

    A return bootstraps wholly from `next_values` at a sequence's end, and where the next step is
    not `counted`. `discounts` is 0 after a termination.
    """
    if not td_lambda:
        return rewards + discounts * next_values
    returns = [rewards[:, -1] + discounts[:, -1] * next_values[:, -1]]
    for step in reversed(range(rewards.shape[1] - 1)):
        value = next_values[:, step]
        following = value + td_lambda * counted[:, step + 1] * (returns[-1] - value)
        returns.append(rewards[:, step] + discounts[:, step] * following)
    return torch.stack(returns[::-1], 1)


def masked_mean(rows: Tensor, counted: Tensor) -> Tensor:
    """Return the mean of `rows` [row] where `counted` [row] is 1, or 0 if it is nowhere.

    In a loss on several ranks, each gets a term whose mean over them is the whole minibatch's.
    """
    if rows.shape != counted.shape:  # broadcast, they would give a sum and not a mean
        shapes = f"{tuple(rows.shape)} and {tuple(counted.shape)}"
        raise InputError(f"masked_mean needs two tensors of one shape, and got {shapes}.")
    if shard := current_shard():
        return (rows * counted).sum() / shard.divisor(counted)
    return (rows * counted).sum() / counted.sum().clamp(min=1)


def standardised(advantages: Tensor, present: Tensor | None = None) -> Tensor:
    """Shift and scale [row] to mean 0 and deviation 1, over the rows where `present` is 1.

    A single row is left as it is. In a loss on several ranks, the rows of all count.
    """
    present = torch.ones_like(advantages) if present is None else present
    if shard := current_shard():
        count, total, squares = shard.totals(present, [advantages, advantages.double().square()])
        mean = total / count.clamp(min=1)
        centred = advantages - mean.to(advantages.dtype)
        spread = (squares - total * mean).clamp(min=0).to(advantages.dtype)
        count = count.to(advantages.dtype)
    else:
        count = present.sum()
        centred = advantages - masked_mean(advantages, present)
        spread = (centred.square() * present).sum()
    deviation = (spread / (count - 1).clamp(min=1)).sqrt()
    return torch.where(count > 1, centred / (deviation + 1e-8), advantages)


def explained_variance(values: np.ndarray, returns: np.ndarray) -> float:
    """Score values [row] against returns [row]: 1 if perfect, 0 if no better than a constant.

    The result is NaN if the returns do not vary.
    """
    spread = returns.var() if returns.size else 0
    return float(1 - (returns - values).var() / spread) if spread else float("nan")

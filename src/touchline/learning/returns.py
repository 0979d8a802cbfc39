"""Returns and advantages."""

import numpy as np
import torch
from torch import Tensor


def generalised_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """GAE (Schulman et al., 2016). Every array, and the result, is [time, row].

    `next_values` is the value of the observation that each step led to: at a truncation, the episode's last one.
    Termination stops bootstrapping; either kind of end cuts the trace.
    """
    advantages = rewards + gamma * np.where(terminated, 0, next_values) - values
    carry = gamma * gae_lambda * ~(terminated | truncated)
    for time in reversed(range(len(rewards) - 1)):
        advantages[time] += carry[time] * advantages[time + 1]
    return advantages


def masked_mean(rows: Tensor, counted: Tensor) -> Tensor:
    """The mean of [row] over the rows where `counted` is 1; 0 if there are none."""
    return (rows * counted).sum() / counted.sum().clamp(min=1)


def standardised(advantages: Tensor, present: Tensor) -> Tensor:
    """[row], to mean 0 and deviation 1 over the rows where `present` is 1. A single row is left as it is."""
    count = present.sum()
    centred = advantages - masked_mean(advantages, present)
    deviation = ((centred.square() * present).sum() / (count - 1).clamp(min=1)).sqrt()
    return torch.where(count > 1, centred / (deviation + 1e-8), advantages)


def explained_variance(values: np.ndarray, returns: np.ndarray) -> float:
    """1 for a perfect critic, 0 for one no better than a constant; NaN if the returns do not vary."""
    spread = returns.var() if returns.size else 0
    return float(1 - (returns - values).var() / spread) if spread else float("nan")

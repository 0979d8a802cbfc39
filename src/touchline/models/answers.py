"""What a group's network says of its rows, in the user's terms.

Each function returns float32 arrays by agent, with NaN where an agent is absent.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.spaces import choice_counts
from touchline.models.prediction import GroupRows
from touchline.parts.experience.policy import Policy

ByAgent = Mapping[str, np.ndarray]
"""An array for each agent, by name."""


@torch.no_grad()
def values(rows: GroupRows) -> ByAgent:
    """Return the values of the observations, in the reward's units."""
    policy = rows.policy
    view = policy.on_device(rows.critics_view())
    predictions = policy.network.state_values(view).cpu().numpy()
    team = policy.network.team
    if team.has_one_value:
        predictions = predictions.repeat(team.size)
    return _by_agent(rows, _in_reward_units(policy, predictions))


@torch.no_grad()
def q_values(rows: GroupRows, actions: ByAgent | None) -> ByAgent:
    """Return the values of the actions, or else of every option, in the reward's units."""
    policy = rows.policy
    view = policy.on_device(rows.critics_view())
    action_rows = None if actions is None else policy.moved(rows.actions(actions))
    predictions = policy.network.action_values(view, action_rows).cpu().numpy()
    return _by_agent(rows, _in_reward_units(policy, predictions))


@torch.no_grad()
def action_probabilities(rows: GroupRows) -> Mapping[str, Any]:
    """Return the probability of each discrete option, nested as a Dict or Tuple action is."""
    policy = rows.policy
    probabilities = policy.network.action_probabilities(policy.on_device(rows.view))
    by_agent = _by_agent(rows, probabilities.cpu().numpy())
    packing = ActionFormat(policy.group.action_space)
    if not packing.parts:
        return by_agent
    return {agent: _by_part(packing, flat) for agent, flat in by_agent.items()}


@torch.no_grad()
def log_probs(rows: GroupRows, actions: ByAgent) -> ByAgent:
    """Return the log-probabilities of actions as the env gets them."""
    policy = rows.policy
    view = policy.on_device(rows.view)
    action_rows = policy.moved(rows.actions(actions))
    return _by_agent(rows, policy.network.action_log_probs(view, action_rows).cpu().numpy())


def _by_part(packing: ActionFormat, probabilities: np.ndarray) -> Any:
    """Share out probabilities [..., option] among an action's parts. A Box gets None."""
    shares: list[np.ndarray | None] = []
    first = 0
    for _, space, _ in packing.parts:
        if isinstance(space, spaces.Box):
            shares.append(None)
            continue
        width = sum(choice_counts(space)) or math.prod(space.shape)
        shares.append(probabilities[..., first : first + width])
        first += width
    return packing.nest(shares)


def _in_reward_units(policy: Policy, predictions: np.ndarray) -> np.ndarray:
    """Undo `normalize_values` and then `norm_reward`, the reverse of their order in training."""
    returns = predictions
    if policy.value_scale is not None:
        returns = policy.value_scale.to_returns(returns)
    normalize = policy.settings.normalize
    if normalize is None or not normalize.norm_reward:
        return returns
    if "return_var" not in policy.carried:
        raise InputError(
            "This model learned from normalised rewards, and its file, of format 1 or 2, does not "
            "hold their scale. So its values cannot be given in the reward's units."
        )
    variance = policy.carried["return_var"].item()
    return returns * (variance + normalize.epsilon) ** 0.5


def _by_agent(rows: GroupRows, numbers: np.ndarray) -> ByAgent:
    numbers = numbers.astype(np.float32)
    numbers[rows.absent] = np.nan
    return {agent: np.asarray(answer) for agent, answer in rows.by_agent(numbers).items()}

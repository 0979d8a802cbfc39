"""What a policy asks of its network, whatever the algorithm, and what it builds one from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.spaces import is_nested
from touchline.parts.networks.view import Tensors, View
from touchline.parts.settings.policy import PolicySettings

_FEW_NUMBERS = 1000


@dataclass(frozen=True)
class Input:
    """One entry of a view's observations, after normalising and stacking.

    Attributes:
        shape: without the row axis; [height, width, channels] for an image.
        is_image: a CNN may read it.
        is_bytes: it arrives as uint8, and not as float32.
    """

    shape: tuple[int, ...]
    is_image: bool
    is_bytes: bool


@dataclass(frozen=True)
class Team:
    """What a network must know of the group of agents that share it.

    Attributes:
        size: the number of agents, and so of rows in each env step.
        has_ids: each agent is told which one it is.
        state: the entries of the state that a central critic reads, or None.
        share_reward: the setting of that name.
        has_one_value: the critic is central and the reward is shared, so it runs once an env.
        trained_ids: the number of ids that the network learned, if that was in another team.
    """

    size: int = 1
    has_ids: bool = False
    state: Mapping[str, Input] | None = None
    share_reward: bool | str = False
    has_one_value: bool = False
    trained_ids: int | None = None

    @property
    def n_ids(self) -> int:
        """The width of an agent's one-hot id, which is 0 without ids."""
        return (self.trained_ids or self.size) if self.has_ids else 0

    def ids(self, device: torch.device) -> Tensor:
        """Return the one-hot ids [agent, n_ids]. More agents than ids take them in turn."""
        ids = torch.eye(self.n_ids, device=device)
        if self.n_ids == self.size:
            return ids
        return ids.repeat(-(-self.size // self.n_ids), 1)[: self.size]

    @property
    def values(self) -> int:
        """The number of values that a critic gives in each env."""
        return 1 if self.has_one_value else self.size


@dataclass(frozen=True)
class NetworkSpec:
    """All that a network is built from, in training and again when its model is loaded.

    Attributes:
        inputs: the entries of `view.observations`.
        action_space: one agent's.
        team: the agents that share the network.
        settings: the algorithm's `PolicySettings`, with `policy` filled in.
    """

    inputs: Mapping[str, Input]
    action_space: Any
    team: Team
    settings: Any


class Network(nn.Module, ABC):
    """The base of every policy's network. A subclass is built from a `NetworkSpec` alone.

    Whatever is among its modules and buffers is saved in the model. `settings_class` is the class
    of the policy settings that it reads.

    The methods from `state_values` on are optional, and are what a `Model` answers with. Their
    values are in the units that the critic learns in, which the model turns into the reward's.
    Their `actions` are as the env gets them, [row, *space.shape], in int64 or float32.

    A network that `takes_nested_actions` gives and gets Dict and Tuple actions packed, as
    [row, size]: their parts' numbers end to end, in floats. `to_env` and `in_space` pack them.
    """

    settings_class: ClassVar[type[PolicySettings]] = PolicySettings
    # It reads no Python state that changes, so acting may be replayed as a CUDA graph.
    pure: ClassVar[bool] = False
    takes_nested_actions: ClassVar[bool] = False
    # An agent's outputs depend on the other agents' rows, so views must say which are `alive`.
    reads_alive: ClassVar[bool] = False
    # If not, only the algorithm reads a team's global state, and a model never asks for it.
    reads_state: ClassVar[bool] = True

    def __init_subclass__(cls, **others: Any) -> None:
        super().__init_subclass__(**others)
        cls.pure = vars(cls).get("pure", False)  # a subclass's code may not be

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        if is_nested(spec.action_space) and not self.takes_nested_actions:
            raise InputError(
                f"This algorithm cannot take {type(spec.action_space).__name__} actions, and the "
                f"env has {spec.action_space}. Use ppo, a2c or ppo_lstm, or for a team mappo."
            )
        self.team = spec.team

    @abstractmethod
    def forward(self, view: View) -> Any:
        """Run every part once. The cost of this is how the network's size is judged."""

    @abstractmethod
    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        """Return members of the action space, [row, ...], and the new memory.

        The actions are drawn with `generator`. Without one they are the best.
        """

    @abstractmethod
    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        """Do what `choose` does without a generator, in torch alone, so that it can be exported."""

    def blank_memory(self, n_envs: int) -> Tensors:
        """Return the memory at an episode's start, each [row, width]; empty without a memory."""
        return {}

    def state_values(self, view: View) -> Tensor:
        """Return the values [row] for `model.value`, or [env step] if the team has one value."""
        raise self._lacks("value", "state_values")

    def action_values(self, view: View, actions: Tensor | None) -> Tensor:
        """Return Q-values for `model.q_values`: [row] of `actions`, or else [row, option]."""
        raise self._lacks("q_values", "action_values")

    def action_probabilities(self, view: View) -> Tensor:
        """Return the chance [row, option] that `choose` draws each discrete option."""
        raise self._lacks("action_probabilities", "action_probabilities")

    def action_log_probs(self, view: View, actions: Tensor) -> Tensor:
        """Return the log-probability or log-density [row] that `choose` draws the actions."""
        raise self._lacks("log_prob", "action_log_probs")

    def critic_weights(self) -> list[Tensor]:
        """Return the weights that only a critic uses, which may start afresh in another team."""
        return []

    def critic_memory(self, view: View) -> Tensors:
        """Return the new memory that `choose` leaves out, which the values of later steps need."""
        return {}

    def _lacks(self, question: str, method: str) -> InputError:
        return InputError(
            f"This model has no {question}(), as its network, {type(self).__name__}, "
            f"does not define {method}()."
        )

    @property
    def followed_part(self) -> nn.Module:
        """The least that a target network would copy, for the estimate of memory."""
        return self

    @property
    def quantile_pairs(self) -> int:
        """How many pairs of quantiles a loss compares for each row, for the estimate of memory."""
        return 0

    @property
    def deferred_critic(self) -> Callable[[View], Any] | None:
        """The critic's pass, if that runs on a whole rollout at once and not while acting."""
        return None


def stands_for(part: object, traced: str, *methods: str) -> bool:
    """Tell whether a part's method `traced` still does in torch what its `methods` do in NumPy.

    It does not if a subclass has overridden one of those, and has left it as it was.
    """
    for kind in type(part).__mro__:
        if traced in vars(kind):
            return True
        if any(method in vars(kind) for method in methods):
            return False
    return False


def in_space(actions: Tensor, space: spaces.Space) -> Tensor:
    """Turn actions [row, size], with choices counted from zero, into members of the space."""
    if is_nested(space):
        packing = ActionFormat(space)
        parts = [in_space(actions[:, span], part) for _, part, span in packing.parts]
        dtype = torch_dtype(packing.dtype)
        return torch.cat([part.to(dtype).unsqueeze(-1).flatten(1) for part in parts], 1)
    actions = actions.reshape(-1, *(space.shape or ()))
    if isinstance(space, spaces.Box):
        actions = actions.maximum(torch.tensor(space.low, device=actions.device))
        actions = actions.minimum(torch.tensor(space.high, device=actions.device))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        # Torch cannot add int64 to the wider unsigned types.
        start = np.array(space.start).astype(np.int64)
        actions = actions + torch.tensor(start, device=actions.device)
    return actions.to(torch_dtype(space.dtype))


def torch_dtype(dtype: Any) -> torch.dtype:
    """Return torch's type for one of NumPy's."""
    return torch.tensor(np.zeros((), dtype)).dtype


def unsquashed(actions: Tensor, space: spaces.Box) -> Tensor:
    """Stretch actions [row, size] from [-1, 1] to the space's bounds."""
    low = torch.tensor(space.low.ravel(), device=actions.device)
    high = torch.tensor(space.high.ravel(), device=actions.device)
    return low + (actions + 1) / 2 * (high - low)


def squashed(actions: Tensor, space: spaces.Box) -> Tensor:
    """Shrink actions [row, size] from the space's bounds to [-1, 1]. Equal bounds give 0."""
    low, high = bounds_of(space, actions)
    return ((actions - low) / (high - low) * 2 - 1).where(low < high, 0)


def bounds_of(space: spaces.Box, like: Tensor) -> tuple[Tensor, Tensor]:
    """Return the space's low and high, each [size], in the dtype and on the device of `like`."""
    low = torch.tensor(space.low.ravel(), dtype=like.dtype, device=like.device)
    high = torch.tensor(space.high.ravel(), dtype=like.dtype, device=like.device)
    return low, high


def from_space(actions: Tensor, space: spaces.Space) -> Tensor:
    """Turn members of the space into actions [row, size], with choices counted from zero."""
    if is_nested(space):
        first_options = torch.tensor(ActionFormat(space).blank(), device=actions.device)
        return (actions - first_options).float()
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        start = np.array(space.start).astype(np.int64)
        actions = actions - torch.tensor(start, device=actions.device)
    return actions.reshape(len(actions), -1)


def clipped(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Do what `np.clip` does, which on a few numbers takes several times as long."""
    if values.size < _FEW_NUMBERS:
        return np.minimum(np.maximum(values, low), high)
    return values.clip(low, high)

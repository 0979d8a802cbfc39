"""What a policy asks of its network, whatever the algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.learning.pipeline import Input, Tensors
from touchline.learning.view import View


@dataclass(frozen=True)
class Team:
    """What a network must know of its group."""

    size: int = 1
    has_ids: bool = False
    state: Mapping[str, Input] | None = None  # for a central critic
    share_reward: bool | str = False
    has_one_value: bool = (
        False  # the critic is central and the agents' reward is the same, so it runs once an env
    )

    @property
    def values(self) -> int:
        """In each env."""
        return 1 if self.has_one_value else self.size


class Network(nn.Module, ABC):
    """`forward` takes a view and runs every part once, which is how the network's size is judged."""

    team = Team()

    @abstractmethod
    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        """Actions for the env, [row, ...], drawn with `generator` or without one the best; and the new memory."""

    @abstractmethod
    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        """`choose` without a generator, in torch alone, so that it can be exported."""

    def blank_memory(self, n_envs: int) -> Tensors:
        return {}


def in_space(actions: Tensor, space: spaces.Space) -> Tensor:
    """[row, size], with choices counted from zero -> members of the space."""
    actions = actions.reshape(-1, *(space.shape or ()))
    if isinstance(space, spaces.Box):
        actions = actions.maximum(torch.tensor(space.low)).minimum(torch.tensor(space.high))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        actions = actions + torch.tensor(np.array(space.start))
    return actions.to(torch.tensor(np.zeros((), space.dtype)).dtype)


def unsquashed(actions: Tensor, space: spaces.Box) -> Tensor:
    """[row, size], from [-1, 1] to the space's bounds."""
    low, high = (torch.tensor(bound.ravel()) for bound in (space.low, space.high))
    return low + (actions + 1) / 2 * (high - low)

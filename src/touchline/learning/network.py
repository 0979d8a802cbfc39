"""What a policy asks of its network, whatever the algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from torch import nn

from touchline.learning.pipeline import Input, Tensors
from touchline.learning.view import View


@dataclass(frozen=True)
class Team:
    """What a network must know of its group."""

    size: int = 1
    has_ids: bool = False
    state: Mapping[str, Input] | None = None  # for a central critic
    share_reward: bool | str = False
    has_one_value: bool = False  # the critic is central and the agents' reward is the same, so it runs once an env

    @property
    def values(self) -> int:
        """In each env."""
        return 1 if self.has_one_value else self.size


class Network(nn.Module, ABC):
    """`forward` takes a view and runs every part once, which is how the network's size is judged."""

    team = Team()

    @abstractmethod
    def choose(self, view: View, generator: np.random.Generator | None) -> tuple[np.ndarray, Tensors]:
        """Actions for the env, [row, ...], drawn with `generator` or without one the best; and the new memory."""

    def blank_memory(self, n_envs: int) -> Tensors:
        return {}

"""What an algorithm asks of an action distribution."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.envs.format.spaces import choice_counts
from touchline.parts.networks.layers import StateNoise
from touchline.parts.networks.network import in_space, stands_for

# Low enough for a probability of exactly 0, yet finite, so that 0 * log 0 is 0 and not NaN.
ILLEGAL_LOGIT = -1e30


class Distribution(nn.Module, ABC):
    """A family of distributions over an action space, of which a network's outputs pick one.

    `outputs` is what the network's action layer gives, [row, self.width]. Actions are [row, size]:
    flat, and with choices counted from zero. `to_env` makes members of the space from them.

    Attributes:
        options: the entries of an action mask; 0 if no part is Discrete or MultiDiscrete.
    """

    def __init__(self, space: Any, width: int) -> None:
        super().__init__()
        self.space = space
        self.width = width
        self.options = sum(choice_counts(space))

    @abstractmethod
    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Draw actions [row, size]."""

    @property
    def has_traced_sample(self) -> bool:
        """Whether `traced_sample` and `traced_to_env` stand for `sample` and `to_env`."""
        return stands_for(self, "traced_sample", "sample", "to_env", "_into_space")

    def draw(self, rows: int, generator: np.random.Generator) -> np.ndarray:
        """Return the random numbers [row, ...] that `sample` would draw, for `traced_sample`."""
        raise NotImplementedError(f"{type(self).__name__} samples only in NumPy.")

    def traced_sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        """Return the actions [row, size] of `sample`, as a pure function of its random numbers."""
        raise NotImplementedError(f"{type(self).__name__} samples only in NumPy.")

    @abstractmethod
    def mode(self, outputs: np.ndarray) -> np.ndarray:
        """Return the likeliest actions [row, size]."""

    @abstractmethod
    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of actions [row, size], and the entropies, each [row]."""

    def masked(self, outputs: Tensor, masks: Tensor) -> Tensor:
        """Return the outputs with no chance left for what masks [row, self.options] rule out."""
        return outputs.where(masks, ILLEGAL_LOGIT)

    def describe(self, outputs: Tensor) -> Any:
        """Return all that fixes each row's distribution, which later training does not change."""
        return outputs

    def divergences(self, first: Any, second: Any) -> Tensor:
        """Return KL(first || second) of two results of `describe`, in terms [row, term].

        Each number of a Box and each switch has a term. The choices of one space share one.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define divergences().")

    def as_features(self, actions: Tensor) -> Tensor:
        """Return actions [row, size] as a network may read them, [row, self.width].

        Choices are one-hot, and a Gaussian's actions are clipped as the env gets them.
        """
        return actions.float()

    def env_log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """Return the log-probabilities [row] of actions [row, size] after clipping or squashing."""
        log_probs, _ = self.log_prob_and_entropy(outputs, actions)
        is_legal = log_probs > ILLEGAL_LOGIT / 2
        return log_probs.where(is_legal, -math.inf)

    def probabilities(self, outputs: Tensor) -> Tensor:
        """Return the probability of each discrete option, [row, self.width]."""
        raise InputError("Box actions have no action_probabilities(). Use log_prob().")

    def traced_mode(self, outputs: Tensor) -> Tensor:
        """Return `mode` in torch alone, after any squashing."""
        return outputs

    def log_barrier(self, outputs: Tensor) -> Tensor:
        """Return minus the mean log-probability of the legal choices, [row].

        Unlike the entropy's, its pull on a choice does not fade as that grows unlikely (Agarwal
        et al., 2021).
        """
        raise InputError("log_barrier_coef needs Discrete or MultiDiscrete actions.")

    @property
    def state_noise(self) -> StateNoise | None:
        """The noise function, if exploration depends on the state."""
        return None

    def perturbed(self, outputs: Tensor, draws: Tensor) -> np.ndarray:
        """Return actions [row, size] under the `state_noise` of `draws` [row, feature, size]."""
        raise NotImplementedError(f"{type(self).__name__} has no state-dependent noise.")

    def metrics(self) -> dict[str, float]:
        """Return what is worth logging of the distribution's own weights."""
        return {}

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """Turn actions [row, size] into members of the action space, [row, *space.shape]."""
        return self._into_space(actions.reshape(-1, *self.space.shape)).astype(self.space.dtype)

    def traced_to_env(self, actions: Tensor) -> Tensor:
        """Return `to_env` in torch alone."""
        return in_space(actions, self.space)

    def _into_space(self, actions: np.ndarray) -> np.ndarray:
        return actions

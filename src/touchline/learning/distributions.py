"""Action distributions, one for each kind of space.

They are written out because `torch.distributions` costs more than a small network does. `outputs` is what the
network's action layer gives, [row, width]; actions are [row, size], flat and counted from zero. Actions are chosen
in NumPy, which is several times quicker on so few numbers.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from touchline.base.errors import InputError
from touchline.envs.format.spaces import choice_counts
from touchline.learning.network import unsquashed
from touchline.learning.normalisers import clipped
from touchline.learning.sde import StateNoise

# Low enough for a probability of exactly 0, yet finite, so that 0 * log 0 is 0 and not NaN.
ILLEGAL_LOGIT = -1e30
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Distribution(nn.Module, ABC):
    def __init__(self, space: Any, width: int) -> None:
        super().__init__()
        self.space = space
        self.width = width

    @abstractmethod
    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def mode(self, outputs: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Each [row]."""

    def traced_mode(self, outputs: Tensor) -> Tensor:
        """`mode` in torch alone, after any squashing."""
        return outputs

    def figures(self) -> dict[str, float]:
        """For the log."""
        return {}

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """[row, size] -> members of the action space, [row, *space.shape]."""
        return self._into_space(actions.reshape(-1, *self.space.shape)).astype(self.space.dtype)

    def _into_space(self, actions: np.ndarray) -> np.ndarray:
        return actions


class Categorical(Distribution):
    """Independent choices: one for Discrete, several for MultiDiscrete."""

    def __init__(self, space: spaces.Space) -> None:
        counts = choice_counts(space)
        super().__init__(space, sum(counts))
        self._counts = counts

    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return self.mode(outputs + generator.gumbel(size=outputs.shape))

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        if len(self._counts) == 1:
            return outputs.argmax(1)[:, None]
        return np.stack(
            [logits.argmax(1) for logits in np.split(outputs, np.cumsum(self._counts)[:-1], 1)], 1
        )

    def traced_mode(self, outputs: Tensor) -> Tensor:
        return torch.stack([logits.argmax(1) for logits in outputs.split(self._counts, 1)], 1)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = [logits.log_softmax(1) for logits in outputs.split(self._counts, 1)]
        chosen = [
            options.gather(1, action)
            for options, action in zip(log_probs, actions.split(1, 1), strict=True)
        ]
        joined = torch.cat(log_probs, 1)
        return torch.cat(chosen, 1).sum(1), -(joined.exp() * joined).sum(1)

    def log_barrier(self, outputs: Tensor) -> Tensor:
        """[row]: minus the mean log-probability of the legal options. Unlike the entropy's, its pull on an option does
        not fade as that grows unlikely (Agarwal et al., 2021).
        """
        log_probs = torch.cat(
            [logits.log_softmax(1) for logits in outputs.split(self._counts, 1)], 1
        )
        legal = outputs > ILLEGAL_LOGIT
        return -log_probs.where(legal, 0).sum(1) / legal.sum(1).clamp(min=1)

    def _into_space(self, actions: np.ndarray) -> np.ndarray:
        return actions.astype(self.space.dtype) + self.space.start  # int64 + uint64 is a float


class Gaussian(Distribution):
    """With a learned deviation that does not depend on the state. Actions are clipped only for the env."""

    def __init__(self, space: spaces.Box, log_std_init: float) -> None:
        super().__init__(space, math.prod(space.shape))
        self.log_std = nn.Parameter(torch.full((self.width,), log_std_init))

    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        deviation = np.exp(self.log_std.tolist(), dtype=np.float32)
        return outputs + deviation * generator.standard_normal(outputs.shape, np.float32)

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        squared_distance = ((actions - outputs) / self.log_std.exp()).square().sum(1)
        log_volume = (self.log_std + _LOG_SQRT_2PI).sum()
        return -0.5 * squared_distance - log_volume, (log_volume + 0.5 * self.width).expand(
            len(outputs)
        )

    def _into_space(self, actions: np.ndarray) -> np.ndarray:
        return clipped(actions, self.space.low, self.space.high)

    def figures(self) -> dict[str, float]:
        return {"std": self.log_std.exp().mean().item()}


class StateDependent(Distribution):
    """gSDE. Its outputs are the means, and after them the features that the noise is a function of.

    Actions are kept as they are before any squashing.
    """

    def __init__(self, space: spaces.Box, noise: StateNoise, squash: bool) -> None:
        super().__init__(space, math.prod(space.shape))
        if squash and not space.is_bounded():
            raise InputError(f"squash_output needs bounded actions, and the env has {space}.")
        self.noise, self.squash = noise, squash

    @torch.no_grad()
    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        draws = generator.standard_normal((len(outputs), *self.noise.shape), np.float32)
        return self.perturbed(
            torch.tensor(outputs, device=self.noise.log_std.device), torch.from_numpy(draws)
        )

    def perturbed(self, outputs: Tensor, draws: Tensor) -> np.ndarray:
        """Actions under the noise functions that `draws` [row, feature, size] stand for."""
        return (
            (
                outputs[:, : self.width]
                + self.noise(outputs[:, self.width :], draws.to(outputs.device))
            )
            .cpu()
            .numpy()
        )

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, : self.width]

    def traced_mode(self, outputs: Tensor) -> Tensor:
        means = outputs[:, : self.width]
        return unsquashed(means.tanh(), self.space) if self.squash else means

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        deviation = self.noise.deviation(outputs[:, self.width :])
        log_volume = (deviation.log() + _LOG_SQRT_2PI).sum(1)
        log_probs = (
            -0.5 * ((actions - outputs[:, : self.width]) / deviation).square().sum(1) - log_volume
        )
        if not self.squash:
            return log_probs, log_volume + 0.5 * self.width
        log_probs = log_probs - (1 - actions.tanh().square() + 1e-6).log().sum(1)
        return log_probs, -log_probs  # the entropy has no closed form, so each sample stands for it

    def figures(self) -> dict[str, float]:
        return {"std": self.noise.scales().mean().item()}

    def _into_space(self, actions: np.ndarray) -> np.ndarray:
        low, high = self.space.low, self.space.high
        return (low + (np.tanh(actions) + 1) / 2 * (high - low) if self.squash else actions).clip(
            low, high
        )


class Bernoulli(Distribution):
    def __init__(self, space: spaces.MultiBinary) -> None:
        super().__init__(space, math.prod(space.shape))

    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return self.mode(outputs + generator.logistic(size=outputs.shape))

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs > 0).astype(np.float32)

    def traced_mode(self, outputs: Tensor) -> Tensor:
        return outputs > 0

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_total = functional.softplus(outputs)
        return (actions * outputs - log_total).sum(1), (
            log_total - outputs.sigmoid() * outputs
        ).sum(1)


def distribution_for(space: spaces.Space, log_std_init: float) -> Distribution:
    if isinstance(space, spaces.Box):
        if not np.issubdtype(space.dtype, np.floating):
            raise InputError(
                f"Box actions must be floats, and these are {space.dtype}. Use MultiDiscrete instead."
            )
        return Gaussian(space, log_std_init)
    return Bernoulli(space) if isinstance(space, spaces.MultiBinary) else Categorical(space)

"""Action distributions, one for each kind of space.

They are written out because `torch.distributions` costs more than a small network does. Actions
are chosen in NumPy, which is several times quicker on so few numbers.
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
from touchline.parts.networks.densities import clipped_log_density, squashed_log_density
from touchline.parts.networks.layers import StateNoise
from touchline.parts.networks.network import clipped, unsquashed

# Low enough for a probability of exactly 0, yet finite, so that 0 * log 0 is 0 and not NaN.
ILLEGAL_LOGIT = -1e30
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Distribution(nn.Module, ABC):
    """A family of distributions over an action space, of which a network's outputs pick one.

    `outputs` is what the network's action layer gives, [row, self.width]. Actions are [row, size]:
    flat, and with choices counted from zero. `to_env` makes members of the space from them.
    """

    def __init__(self, space: Any, width: int) -> None:
        super().__init__()
        self.space = space
        self.width = width

    @abstractmethod
    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Draw actions [row, size]."""

    @abstractmethod
    def mode(self, outputs: np.ndarray) -> np.ndarray:
        """Return the likeliest actions [row, size]."""

    @abstractmethod
    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of actions [row, size], and the entropies, each [row]."""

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

    def _into_space(self, actions: np.ndarray) -> np.ndarray:
        return actions


class Categorical(Distribution):
    """Independent choices: one for Discrete, several for MultiDiscrete. Outputs are logits."""

    def __init__(self, space: spaces.Space) -> None:
        counts = choice_counts(space)
        super().__init__(space, sum(counts))
        self._counts = counts

    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return self.mode(outputs + generator.gumbel(size=outputs.shape))

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        if len(self._counts) == 1:
            return outputs.argmax(1)[:, None]
        each_choice = np.split(outputs, np.cumsum(self._counts)[:-1], 1)
        return np.stack([logits.argmax(1) for logits in each_choice], 1)

    def traced_mode(self, outputs: Tensor) -> Tensor:
        return torch.stack([logits.argmax(1) for logits in outputs.split(self._counts, 1)], 1)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = self._log_probs(outputs)
        pairs = zip(log_probs, actions.split(1, 1), strict=True)
        chosen = [options.gather(1, action) for options, action in pairs]
        joined = torch.cat(log_probs, 1)
        return torch.cat(chosen, 1).sum(1), -(joined.exp() * joined).sum(1)

    def probabilities(self, outputs: Tensor) -> Tensor:
        return torch.cat(self._log_probs(outputs), 1).exp()

    def log_barrier(self, outputs: Tensor) -> Tensor:
        log_probs = torch.cat(self._log_probs(outputs), 1)
        legal = outputs > ILLEGAL_LOGIT
        return -log_probs.where(legal, 0).sum(1) / legal.sum(1).clamp(min=1)

    def _log_probs(self, outputs: Tensor) -> list[Tensor]:
        return [logits.log_softmax(1) for logits in outputs.split(self._counts, 1)]

    def _into_space(self, actions: np.ndarray) -> np.ndarray:
        # Cast first, as the sum of int64 and uint64 is a float.
        return actions.astype(self.space.dtype) + self.space.start


class Gaussian(Distribution):
    """Outputs are the means. The deviation is learned, and does not depend on the state.

    Actions are clipped only for the env.
    """

    def __init__(self, space: spaces.Box, log_std_init: float = 0.0) -> None:
        super().__init__(space, math.prod(space.shape))
        self.log_std = nn.Parameter(torch.full((self.width,), log_std_init))

    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        deviation = np.exp(self.log_std.tolist(), dtype=np.float32)
        return outputs + deviation * generator.standard_normal(outputs.shape, np.float32)

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        squared_distance = ((actions - outputs) / self.log_std.exp()).square().sum(1)
        log_volume = (self.log_std + LOG_SQRT_2PI).sum()
        log_probs = -0.5 * squared_distance - log_volume
        return log_probs, (log_volume + 0.5 * self.width).expand(len(outputs))

    def env_log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return clipped_log_density(outputs, self.log_std.exp(), actions, self.space)

    def metrics(self) -> dict[str, float]:
        return {"std": self.log_std.exp().mean().item()}

    def _into_space(self, actions: np.ndarray) -> np.ndarray:
        return clipped(actions, self.space.low, self.space.high)


class StateDependent(Distribution):
    """gSDE. Outputs are the means, and after them the features that the noise is a function of.

    Actions are kept as they are before any squashing.
    """

    def __init__(self, space: spaces.Box, noise: StateNoise, squash: bool) -> None:
        super().__init__(space, math.prod(space.shape))
        if squash and not space.is_bounded():
            raise InputError(f"squash_output needs bounded actions, and the env has {space}.")
        self.noise = noise
        self.squash = squash

    @property
    def state_noise(self) -> StateNoise:
        return self.noise

    @torch.no_grad()
    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        draws = generator.standard_normal((len(outputs), *self.noise.shape), np.float32)
        on_device = torch.tensor(outputs, device=self.noise.log_std.device)
        return self.perturbed(on_device, torch.from_numpy(draws))

    def perturbed(self, outputs: Tensor, draws: Tensor) -> np.ndarray:
        means = outputs[:, : self.width]
        features = outputs[:, self.width :]
        return (means + self.noise(features, draws.to(outputs.device))).cpu().numpy()

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, : self.width]

    def traced_mode(self, outputs: Tensor) -> Tensor:
        means = outputs[:, : self.width]
        return unsquashed(means.tanh(), self.space) if self.squash else means

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        deviation = self.noise.deviation(outputs[:, self.width :])
        log_volume = (deviation.log() + LOG_SQRT_2PI).sum(1)
        scores = (actions - outputs[:, : self.width]) / deviation
        log_probs = -0.5 * scores.square().sum(1) - log_volume
        if not self.squash:
            return log_probs, log_volume + 0.5 * self.width
        log_probs = log_probs - (1 - actions.tanh().square() + 1e-6).log().sum(1)
        # The entropy has no closed form, so each sample stands for it.
        return log_probs, -log_probs

    def env_log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        means = outputs[:, : self.width]
        deviations = self.noise.deviation(outputs[:, self.width :])
        log_density = squashed_log_density if self.squash else clipped_log_density
        return log_density(means, deviations, actions, self.space)

    def metrics(self) -> dict[str, float]:
        return {"std": self.noise.scales().mean().item()}

    def _into_space(self, actions: np.ndarray) -> np.ndarray:
        low = self.space.low
        high = self.space.high
        if self.squash:
            actions = low + (np.tanh(actions) + 1) / 2 * (high - low)
        return actions.clip(low, high)


class Bernoulli(Distribution):
    """Independent switches, for MultiBinary. Outputs are logits."""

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
        log_probs = (actions * outputs - log_total).sum(1)
        return log_probs, (log_total - outputs.sigmoid() * outputs).sum(1)

    def probabilities(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()


def distribution_for(space: spaces.Space, log_std_init: float = 0.0) -> Distribution:
    """Return the usual distribution over an action space."""
    if isinstance(space, spaces.MultiBinary):
        return Bernoulli(space)
    if not isinstance(space, spaces.Box):
        return Categorical(space)
    if not np.issubdtype(space.dtype, np.floating):
        raise InputError(
            f"Box actions must be floats, and these are {space.dtype}. Use MultiDiscrete instead."
        )
    return Gaussian(space, log_std_init)

"""Action distributions, one for each kind of space.

They are written out because `torch.distributions` costs more than a small network does. Actions
are chosen in NumPy, which is several times quicker on so few numbers.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from touchline.base.errors import InputError
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.spaces import choice_counts, is_nested
from touchline.parts.networks.densities import (
    Normals,
    clipped_log_density,
    normal_divergences,
    squashed_log_density,
)
from touchline.parts.networks.layers import StateNoise
from touchline.parts.networks.network import clipped, in_space, stands_for, unsquashed

# Low enough for a probability of exactly 0, yet finite, so that 0 * log 0 is 0 and not NaN.
ILLEGAL_LOGIT = -1e30
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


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


class Categorical(Distribution):
    """Independent choices: one for Discrete, several for MultiDiscrete. Outputs are logits."""

    def __init__(self, space: spaces.Space) -> None:
        counts = choice_counts(space)
        super().__init__(space, sum(counts))
        self._counts = counts

    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return self.mode(outputs + self.draw(len(outputs), generator))

    def draw(self, rows: int, generator: np.random.Generator) -> np.ndarray:
        return generator.gumbel(size=(rows, self.width))

    def traced_sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        return self.traced_mode(outputs + draws)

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

    def describe(self, outputs: Tensor) -> Tensor:
        return torch.cat(self._log_probs(outputs), 1)

    def divergences(self, first: Tensor, second: Tensor) -> Tensor:
        return (first.exp() * (first - second)).sum(1, keepdim=True)

    def as_features(self, actions: Tensor) -> Tensor:
        pairs = zip(actions.split(1, 1), self._counts, strict=True)
        hot = [choice == torch.arange(count, device=actions.device) for choice, count in pairs]
        return torch.cat(hot, 1).float()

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
        return outputs + deviation * self.draw(len(outputs), generator)

    def draw(self, rows: int, generator: np.random.Generator) -> np.ndarray:
        return generator.standard_normal((rows, self.width), np.float32)

    def traced_sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        return outputs + self.log_std.exp() * draws

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        squared_distance = ((actions - outputs) / self.log_std.exp()).square().sum(1)
        log_volume = (self.log_std + LOG_SQRT_2PI).sum()
        log_probs = -0.5 * squared_distance - log_volume
        return log_probs, (log_volume + 0.5 * self.width).expand(len(outputs))

    def describe(self, outputs: Tensor) -> Normals:
        return outputs, self.log_std.exp()

    def divergences(self, first: Normals, second: Normals) -> Tensor:
        return normal_divergences(first, second)

    def as_features(self, actions: Tensor) -> Tensor:
        # The bounds are plain numbers, as a CUDA graph cannot copy a new tensor to its device.
        bounds = zip(self.space.low.ravel().tolist(), self.space.high.ravel().tolist(), strict=True)
        pairs = zip(actions.unbind(1), bounds, strict=True)
        return torch.stack([column.clamp(low, high) for column, (low, high) in pairs], 1)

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
        draws = self.draw(len(outputs), generator)
        on_device = torch.tensor(outputs, device=self.noise.log_std.device)
        return self.perturbed(on_device, torch.from_numpy(draws))

    def draw(self, rows: int, generator: np.random.Generator) -> np.ndarray:
        return generator.standard_normal((rows, *self.noise.shape), np.float32)

    def traced_sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        means = outputs[:, : self.width]
        features = outputs[:, self.width :]
        return means + self.noise(features, draws)

    def perturbed(self, outputs: Tensor, draws: Tensor) -> np.ndarray:
        return self.traced_sample(outputs, draws.to(outputs.device)).cpu().numpy()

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

    def describe(self, outputs: Tensor) -> Normals:
        return outputs[:, : self.width], self.noise.deviation(outputs[:, self.width :])

    def divergences(self, first: Normals, second: Normals) -> Tensor:
        return normal_divergences(first, second)  # squashing both leaves it as it is

    def env_log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        means, deviations = self.describe(outputs)
        log_density = squashed_log_density if self.squash else clipped_log_density
        return log_density(means, deviations, actions, self.space)

    def metrics(self) -> dict[str, float]:
        return {"std": self.noise.scales().mean().item()}

    def traced_to_env(self, actions: Tensor) -> Tensor:
        stretched = unsquashed(actions.tanh(), self.space) if self.squash else actions
        return in_space(stretched, self.space)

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
        return self.mode(outputs + self.draw(len(outputs), generator))

    def draw(self, rows: int, generator: np.random.Generator) -> np.ndarray:
        return generator.logistic(size=(rows, self.width))

    def traced_sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        return self.traced_mode(outputs + draws).float()

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs > 0).astype(np.float32)

    def traced_mode(self, outputs: Tensor) -> Tensor:
        return outputs > 0

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_total = functional.softplus(outputs)
        log_probs = (actions * outputs - log_total).sum(1)
        return log_probs, (log_total - outputs.sigmoid() * outputs).sum(1)

    def divergences(self, first: Tensor, second: Tensor) -> Tensor:
        log_totals = functional.softplus(second) - functional.softplus(first)
        return first.sigmoid() * (first - second) + log_totals

    def probabilities(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()


class Joint(Distribution):
    """Independent distributions, one for each part of a Dict or Tuple, depth first.

    The parts' outputs lie end to end, and so do their actions, which are all float32.

    Attributes:
        parts: the distributions.
    """

    def __init__(self, space: spaces.Space, log_std_init: float = 0.0) -> None:
        packing = ActionFormat(space)
        parts = [distribution_for(part.space, log_std_init) for part in packing.parts]
        super().__init__(space, sum(part.width for part in parts))
        self.parts: Any = nn.ModuleList(parts)
        self._packing = packing
        self._widths = [part.width for part in parts]
        self._sizes = [math.prod(part.space.shape) for part in parts]

    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        drawn = [part.sample(own, generator) for part, own in self._by_part(outputs)]
        return np.concatenate(drawn, 1, dtype=np.float32)

    def draw(self, rows: int, generator: np.random.Generator) -> np.ndarray:
        return np.concatenate([part.draw(rows, generator) for part in self.parts], 1)

    def traced_sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        pairs = zip(self._by_part(outputs), draws.split(self._widths, 1), strict=True)
        return torch.cat([part.traced_sample(own, its).float() for (part, own), its in pairs], 1)

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        modes = [part.mode(own) for part, own in self._by_part(outputs)]
        return np.concatenate(modes, 1, dtype=np.float32)

    def traced_mode(self, outputs: Tensor) -> Tensor:
        return torch.cat([part.traced_mode(own).float() for part, own in self._by_part(outputs)], 1)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        pairs = zip(self._by_part(outputs), self._actions_by_part(actions), strict=True)
        results = [part.log_prob_and_entropy(own, taken) for (part, own), taken in pairs]
        log_probs, entropies = zip(*results, strict=True)
        return _total(log_probs), _total(entropies)

    def describe(self, outputs: Tensor) -> list[Any]:
        return [part.describe(own) for part, own in self._by_part(outputs)]

    def divergences(self, first: list[Any], second: list[Any]) -> Tensor:
        by_part = zip(self.parts, first, second, strict=True)
        return torch.cat([part.divergences(*pair) for part, *pair in by_part], 1)

    def masked(self, outputs: Tensor, masks: Tensor) -> Tensor:
        own_masks = masks.split([part.options for part in self.parts], 1)
        pairs = zip(self._by_part(outputs), own_masks, strict=True)
        columns = [part.masked(own, mask) if part.options else own for (part, own), mask in pairs]
        return torch.cat(columns, 1)

    def as_features(self, actions: Tensor) -> Tensor:
        pairs = zip(self.parts, self._actions_by_part(actions), strict=True)
        return torch.cat([part.as_features(taken) for part, taken in pairs], 1)

    def env_log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        pairs = zip(self._by_part(outputs), self._actions_by_part(actions), strict=True)
        return _total([part.env_log_prob(own, taken) for (part, own), taken in pairs])

    def probabilities(self, outputs: Tensor) -> Tensor:
        """Return the probabilities of the parts that are not a Box, end to end."""
        discrete = [pair for pair in self._by_part(outputs) if not isinstance(pair[0], Gaussian)]
        if not discrete:
            return super().probabilities(outputs)
        return torch.cat([part.probabilities(own) for part, own in discrete], 1)

    def log_barrier(self, outputs: Tensor) -> Tensor:
        choices = [(part, own) for part, own in self._by_part(outputs) if part.options]
        if not choices:
            return super().log_barrier(outputs)
        # Each legal option weighs the same, as it does within a MultiDiscrete.
        legal = torch.stack([(own > ILLEGAL_LOGIT).sum(1) for _, own in choices])
        barriers = torch.stack([part.log_barrier(own) for part, own in choices])
        return (legal * barriers).sum(0) / legal.sum(0).clamp(min=1)

    def metrics(self) -> dict[str, float]:
        log_stds: list[Tensor] = [part.log_std for part in self.parts if isinstance(part, Gaussian)]
        return {"std": torch.cat(log_stds).exp().mean().item()} if log_stds else {}

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """Turn actions [row, size] into members of the space, packed as the feed takes them."""
        pairs = zip(self.parts, self._packing.parts, strict=True)
        members = [part.to_env(actions[:, place.span]) for part, place in pairs]
        return self._packing.join(members, actions.shape[:1])

    def _by_part(self, outputs: Any) -> list[tuple[Distribution, Any]]:
        """Pair each part with its own columns of an array or a tensor of outputs."""
        if isinstance(outputs, Tensor):
            return list(zip(self.parts, outputs.split(self._widths, 1), strict=True))
        ends = accumulate(self._widths)
        pairs = zip(self.parts, ends, strict=True)
        return [(part, outputs[:, end - part.width : end]) for part, end in pairs]

    def _actions_by_part(self, actions: Tensor) -> list[Tensor]:
        pairs = zip(self.parts, actions.split(self._sizes, 1), strict=True)
        return [own.long() if part.options else own for part, own in pairs]


def _total(terms: Sequence[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


def distribution_for(space: spaces.Space, log_std_init: float = 0.0) -> Distribution:
    """Return the usual distribution over an action space."""
    if is_nested(space):
        return Joint(space, log_std_init)
    if isinstance(space, spaces.MultiBinary):
        return Bernoulli(space)
    if not isinstance(space, spaces.Box):
        return Categorical(space)
    if not np.issubdtype(space.dtype, np.floating):
        raise InputError(
            f"Box actions must be floats, and these are {space.dtype}. Use MultiDiscrete instead."
        )
    return Gaussian(space, log_std_init)

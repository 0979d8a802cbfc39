"""Distributions over Box actions."""

import math

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.parts.networks.distributions.base import Distribution
from touchline.parts.networks.distributions.densities import (
    Normals,
    clipped_log_density,
    normal_divergences,
    squashed_log_density,
)
from touchline.parts.networks.layers import StateNoise
from touchline.parts.networks.network import clipped, in_space, unsquashed

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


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

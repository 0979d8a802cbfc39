"""The actors of off-policy algorithms. Their actions are [row, size], squashed into [-1, 1]."""

import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from touchline.learning.encoders import Encoder
from touchline.learning.layers import Mlp
from touchline.learning.sde import StateNoise

_LOG_STD_RANGE = (-20.0, 2.0)
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Actor(nn.Module):
    outputs_per_action = 1

    def __init__(self, encoder: Encoder, hidden: list[int], size: int, settings: Any) -> None:
        super().__init__()
        self.encoder, self.size = encoder, size
        self.head = Mlp(
            [encoder.width, *hidden, size * self.outputs_per_action], settings.activation_fn
        )

    def forward(self, observations: Mapping[str, Tensor]) -> Tensor:
        """The likeliest actions."""
        return self._outputs(observations)[:, : self.size].tanh()

    def _outputs(self, observations: Mapping[str, Tensor]) -> Tensor:
        return self.head.forward(self.encoder.forward(observations))[0]


class GaussianActor(Actor):
    outputs_per_action = 2

    @property
    def draws_shape(self) -> tuple[int, ...]:
        """Of the standard normal numbers that one row's action needs."""
        return (self.size,)

    def explore(self, observations: Mapping[str, Tensor], draws: Tensor) -> Tensor:
        mean, log_std = self._outputs(observations).chunk(2, 1)
        return mean.addcmul(draws, log_std.clamp(*_LOG_STD_RANGE).exp()).tanh()

    def sample(self, observations: Mapping[str, Tensor], draws: Tensor) -> tuple[Tensor, Tensor]:
        """As `explore`, with the log-probabilities [row]."""
        mean, log_std = self._outputs(observations).chunk(2, 1)
        log_std = log_std.clamp(*_LOG_STD_RANGE)
        return _squashed(mean + draws * log_std.exp(), draws, log_std)


class SdeActor(Actor):
    """Its draws are [row, feature, size], or [feature, size] for all rows."""

    def __init__(self, encoder: Encoder, hidden: list[int], size: int, settings: Any) -> None:
        super().__init__(encoder, hidden, size, settings)
        self.noise = StateNoise(self.head.output.in_features, size, settings.log_std_init, settings)
        self.draws_shape, self._limit = self.noise.shape, settings.clip_mean

    def explore(self, observations: Mapping[str, Tensor], draws: Tensor) -> Tensor:
        mean, features = self._mean_and_features(observations)
        return (mean + self.noise(features, draws)).tanh()

    def sample(self, observations: Mapping[str, Tensor], draws: Tensor) -> tuple[Tensor, Tensor]:
        mean, features = self._mean_and_features(observations)
        offsets, deviation = self.noise(features, draws), self.noise.deviation(features)
        return _squashed(mean + offsets, offsets / deviation, deviation.log())

    def _outputs(self, observations: Mapping[str, Tensor]) -> Tensor:
        return self._mean_and_features(observations)[0]

    def _mean_and_features(self, observations: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        features = self.head.hidden(self.encoder.forward(observations))[0]
        mean = self.head.output.forward(features)
        return mean.clamp(-self._limit, self._limit) if self._limit else mean, features


def _squashed(values: Tensor, scores: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
    """Gaussian values that lie `scores` deviations from their means -> actions, and their log-probabilities."""
    actions = values.tanh()
    return actions, (
        -0.5 * scores.square() - log_std - _LOG_SQRT_2PI - (1 - actions.square() + 1e-6).log()
    ).sum(1)

"""The actors of off-policy algorithms. Their actions are [row, size], squashed into [-1, 1]."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.parts.networks.distributions import LOG_SQRT_2PI
from touchline.parts.networks.encoders import Encoder
from touchline.parts.networks.layers import Mlp, StateNoise

_LOG_STD_RANGE = (-20.0, 2.0)


class Actor(nn.Module):
    """A deterministic actor, and the base of the stochastic ones.

    Attributes:
        size: the numbers in one action.
        draws_shape: the shape of the standard normal numbers that one row's action needs, or None.
    """

    outputs_per_action = 1

    def __init__(self, encoder: Encoder, hidden: list[int], size: int, settings: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.size = size
        self.draws_shape: tuple[int, ...] | None = None
        widths = [encoder.width, *hidden, size * self.outputs_per_action]
        self.head = Mlp(widths, settings.activation_fn)

    @property
    def state_noise(self) -> StateNoise | None:
        """The noise function, if exploration depends on the state."""
        return None

    def forward(self, observations: Mapping[str, Tensor]) -> Tensor:
        """Return the likeliest actions [row, size]."""
        return self._outputs(observations)[:, : self.size].tanh()

    def explore(self, observations: Mapping[str, Tensor], draws: Tensor) -> Tensor:
        """Return the actions [row, size] for standard normal `draws` [row, *draws_shape]."""
        raise NotImplementedError("A deterministic actor takes no draws.")

    def sample(self, observations: Mapping[str, Tensor], draws: Tensor) -> tuple[Tensor, Tensor]:
        """Return the actions of `explore`, and their log-probabilities [row]."""
        raise NotImplementedError("A deterministic actor takes no draws.")

    def gaussian(self, observations: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return the means and the deviations [row, size] of the actions before squashing."""
        raise InputError("This model has no log_prob(), as its actor is deterministic.")

    def metrics(self) -> dict[str, float]:
        """Return what is worth logging of the actor's exploration."""
        return {}

    def _outputs(self, observations: Mapping[str, Tensor]) -> Tensor:
        return self.head.forward(self.encoder.forward(observations))


class GaussianActor(Actor):
    """SAC's actor, which gives a mean and a deviation for each number of the action."""

    outputs_per_action = 2

    def __init__(self, encoder: Encoder, hidden: list[int], size: int, settings: Any) -> None:
        super().__init__(encoder, hidden, size, settings)
        self.draws_shape = (size,)

    def explore(self, observations: Mapping[str, Tensor], draws: Tensor) -> Tensor:
        mean, log_std = self._outputs(observations).chunk(2, 1)
        return mean.addcmul(draws, log_std.clamp(*_LOG_STD_RANGE).exp()).tanh()

    def sample(self, observations: Mapping[str, Tensor], draws: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self._outputs(observations).chunk(2, 1)
        log_std = log_std.clamp(*_LOG_STD_RANGE)
        return _squashed(mean + draws * log_std.exp(), draws, log_std)

    def gaussian(self, observations: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        mean, log_std = self._outputs(observations).chunk(2, 1)
        return mean, log_std.clamp(*_LOG_STD_RANGE).exp()


class SdeActor(Actor):
    """An actor that explores with gSDE. Draws of [feature, size] serve all rows."""

    def __init__(self, encoder: Encoder, hidden: list[int], size: int, settings: Any) -> None:
        super().__init__(encoder, hidden, size, settings)
        self.noise = StateNoise(self.head.output.in_features, size, settings.log_std_init, settings)
        self.draws_shape = self.noise.shape
        self._mean_limit = settings.clip_mean

    @property
    def state_noise(self) -> StateNoise:
        return self.noise

    def explore(self, observations: Mapping[str, Tensor], draws: Tensor) -> Tensor:
        mean, features = self._mean_and_features(observations)
        return (mean + self.noise(features, draws)).tanh()

    def sample(self, observations: Mapping[str, Tensor], draws: Tensor) -> tuple[Tensor, Tensor]:
        mean, features = self._mean_and_features(observations)
        offsets = self.noise(features, draws)
        deviation = self.noise.deviation(features)
        return _squashed(mean + offsets, offsets / deviation, deviation.log())

    def gaussian(self, observations: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        mean, features = self._mean_and_features(observations)
        return mean, self.noise.deviation(features)

    def metrics(self) -> dict[str, float]:
        return {"std": self.noise.scales().mean().item()}

    def _outputs(self, observations: Mapping[str, Tensor]) -> Tensor:
        return self._mean_and_features(observations)[0]

    def _mean_and_features(self, observations: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        features = self.head.hidden(self.encoder.forward(observations))
        mean = self.head.output.forward(features)
        if self._mean_limit:
            mean = mean.clamp(-self._mean_limit, self._mean_limit)
        return mean, features


def _squashed(values: Tensor, scores: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
    """Squash Gaussian values that lie `scores` deviations from their means, all [row, size].

    Returns the actions, and their log-probabilities [row].
    """
    actions = values.tanh()
    gaussian = -0.5 * scores.square() - log_std - LOG_SQRT_2PI
    return actions, (gaussian - (1 - actions.square() + 1e-6).log()).sum(1)

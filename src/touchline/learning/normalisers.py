"""Running normalisation of observations and rewards, with the arithmetic of SB3's VecNormalize."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from touchline.base.fields import Positive, Proportion, Settings

_LEAST_VALUE_VARIANCE = 0.01
_FEW = 1000


def clipped(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """On a few numbers, `np.clip` takes several times as long."""
    return (
        np.minimum(np.maximum(values, low), high) if values.size < _FEW else values.clip(low, high)
    )


class NormalizeSettings(Settings):
    norm_obs: bool = (
        True  # (x - mean) / sqrt(variance + `epsilon`) for each Box, by running statistics
    )
    norm_reward: bool = True  # divide rewards by the running deviation of the discounted return
    clip_obs: Positive = 10.0  # the limit on a normalised observation
    clip_reward: Positive = 10.0  # the limit on a normalised reward
    gamma: Proportion = 0.99  # for that return. The entry's own `gamma` replaces it
    epsilon: Positive = 1e-8  # added to the variances
    norm_obs_keys: list[str] | None = (
        None  # which entries of a Dict; nested ones as `arm.joints`. Unset, all
    )


class RunningMoments(nn.Module):
    """The mean and variance of all rows seen so far."""

    mean: Tensor
    var: Tensor
    count: Tensor
    _viewed_address: int | None = None

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("var", torch.ones(shape, dtype=torch.float64))
        self.register_buffer("count", torch.tensor(1e-4, dtype=torch.float64))

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The buffers as NumPy views, which are made again if a copy or a load has moved them."""
        mean, var, count = self._buffers.values()
        assert mean is not None and var is not None and count is not None
        if mean.data_ptr() != self._viewed_address:
            self._views = mean.numpy(), var.numpy(), count.numpy()
            self._viewed_address = mean.data_ptr()
        return self._views

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_viewed_address": None, "_views": None}

    def update(self, rows: np.ndarray) -> None:
        """Take in rows [n, *shape]. In NumPy, which is several times quicker than torch on so few numbers."""
        if not len(rows):
            return
        mean, var, count = self._arrays
        total = (before := count.item()) + len(rows)
        if len(rows) == 1:  # the same in half as many calls
            offset = rows[0] - mean
            shift = offset / total
            var[...] = (var + offset * shift) * (before / total)
        else:
            offsets = rows - mean
            shift = np.add.reduce(offsets) / total
            var[...] = (
                var * before + np.add.reduce(np.square(offsets, out=offsets))
            ) / total - shift * shift
        mean += shift
        count[...] = total

    def standardise(self, rows: np.ndarray, epsilon: float, limit: float) -> np.ndarray:
        scores = rows - self._arrays[0]
        scores /= self.deviation(epsilon)
        return clipped(scores, -limit, limit)

    def deviation(self, epsilon: float) -> np.ndarray:
        return np.sqrt(self._arrays[1] + epsilon)


class ValueScale(RunningMoments):
    """The units in which a critic predicts: the mean and deviation of all returns so far (Yu et al., 2022)."""

    def __init__(self) -> None:
        super().__init__(())

    def to_returns(self, predictions: np.ndarray) -> np.ndarray:
        return predictions * self._deviation() + self.mean.item()

    def to_predictions(self, returns: np.ndarray) -> np.ndarray:
        return (returns - self.mean.item()) / self._deviation()

    def _deviation(self) -> float:
        return max(self.var.item(), _LEAST_VALUE_VARIANCE) ** 0.5


class RewardScaler:
    """Divides rewards by the running deviation of the discounted return."""

    def __init__(self, rows: int, settings: NormalizeSettings) -> None:
        self._settings = settings
        self.moments = RunningMoments(())
        self._returns = np.zeros(rows)

    def __call__(self, rewards: np.ndarray, ended: np.ndarray, present: np.ndarray) -> np.ndarray:
        """All [row]."""
        self._returns = self._returns * self._settings.gamma + rewards
        self.moments.update(self._returns[present])
        self._returns[ended] = 0
        return self.scale(rewards)

    def scale(self, rewards: np.ndarray) -> np.ndarray:
        settings = self._settings
        return clipped(
            rewards / self.moments.deviation(settings.epsilon),
            -settings.clip_reward,
            settings.clip_reward,
        )

    def state_dict(self) -> dict[str, Any]:
        return {"moments": self.moments.state_dict(), "returns": self._returns}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.moments.load_state_dict(state["moments"])
        self._returns = np.array(state["returns"])

"""Running normalisation of observations, rewards and values, with SB3's arithmetic."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from touchline.parts.networks.network import clipped
from touchline.parts.ranks import current_ranks
from touchline.parts.settings.policy import NormalizeSettings

_LEAST_VALUE_VARIANCE = 0.01


class RunningMoments(nn.Module):
    """The mean and variance of all rows [*shape] seen so far. It works in NumPy, on the CPU.

    NumPy is several times quicker than torch on so few numbers.
    """

    mean: Tensor
    var: Tensor
    count: Tensor
    _viewed_address: int | None = None

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("var", torch.ones(shape, dtype=torch.float64))
        self.register_buffer("count", torch.tensor(1e-4, dtype=torch.float64))

    def update(self, rows: np.ndarray | Tensor) -> None:
        """Take in rows [n, *shape]. Of a tensor on a GPU, only two sums come to the host."""
        if not len(rows):
            return
        if len(rows) > 1 or not isinstance(rows, np.ndarray):
            self.take_in(len(rows), *self._sums_about_the_mean(rows))
            return
        mean, var, count = self._arrays()  # for one row, the same in half as many calls
        before = count.item()
        total = before + 1
        offset = rows[0] - mean
        shift = offset / total
        var[...] = (var + offset * shift) * (before / total)
        mean += shift
        count[...] = total

    def take_in(self, rows: float, offsets: np.ndarray, squares: np.ndarray) -> None:
        """Take in rows by the sums [*shape] of their offsets from the mean, and of the squares."""
        mean, var, count = self._arrays()
        before = count.item()
        total = before + rows
        shift = offsets / total
        var[...] = (var * before + squares) / total - shift * shift
        mean += shift
        count[...] = total

    def update_on_all_ranks(self, rows: np.ndarray) -> None:
        """Take in the rows [n, *shape] that each rank passes, so that all stay equal."""
        ranks = current_ranks()
        if ranks.count == 1:
            self.update(rows)
            return
        offsets, squares = self._sums_about_the_mean(rows)
        counts, offsets, squares = ranks.total([np.full_like(offsets, len(rows)), offsets, squares])
        self.take_in(counts.max(), offsets, squares)

    def snapshot(self) -> dict[str, np.ndarray]:
        """Return a copy of the mean, the variance and the count."""
        return {name: buffer.numpy().copy() for name, buffer in self.named_buffers()}

    def go_back_to(self, snapshot: dict[str, np.ndarray]) -> None:
        """Take the values of a snapshot."""
        for name, buffer in self.named_buffers():
            buffer.numpy()[...] = snapshot[name]

    def traced_update(self, rows: Tensor, counted: Tensor | None = None) -> None:
        """Do what `update` does in torch alone, for the rows that are `counted` [n], or for all."""
        if counted is None:
            counted = torch.ones(len(rows), dtype=torch.bool)
        offsets = (rows.double() - self.mean).where(counted.view(-1, *[1] * self.mean.ndim), 0)
        total = self.count + counted.sum()
        shift = offsets.sum(0) / total
        var = (self.var * self.count + offsets.square().sum(0)) / total - shift * shift
        self.var.copy_(var.where(counted.any(), self.var))
        self.mean.add_(shift)
        self.count.copy_(total)

    def standardise(self, rows: np.ndarray, epsilon: float = 1e-8, limit: float = 10) -> np.ndarray:
        """Return rows [n, *shape] in deviations from the mean, clipped to plus or minus `limit`."""
        mean, var, _ = self._arrays()
        scores = rows - mean
        scores /= np.sqrt(var + epsilon)
        return clipped(scores, -limit, limit)

    def deviation(self, epsilon: float = 1e-8) -> np.ndarray:
        """Return the standard deviation, [*shape]."""
        return np.sqrt(self._arrays()[1] + epsilon)

    def _sums_about_the_mean(self, rows: np.ndarray | Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Return the sums [*shape] of the rows' offsets from the mean, and of their squares."""
        if isinstance(rows, np.ndarray):
            offsets = rows - self._arrays()[0]
            return np.add.reduce(offsets), np.add.reduce(np.square(offsets, out=offsets))
        on_device = rows.double() - self.mean.to(rows.device)
        sums = torch.stack([on_device.sum(0), on_device.square().sum(0)]).numpy(force=True)
        return sums[0], sums[1]

    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the buffers as NumPy views, which are made again if a copy has moved them."""
        buffers: Any = self._buffers
        address = buffers["mean"].data_ptr()
        if address != self._viewed_address:
            self._views = self.mean.numpy(), self.var.numpy(), self.count.numpy()
            self._viewed_address = address
        return self._views

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_viewed_address": None, "_views": None}


class ValueScale(RunningMoments):
    """The units in which a critic predicts: the moments of all returns so far (Yu et al., 2022)."""

    def to_returns(self, predictions: np.ndarray) -> np.ndarray:
        """Turn a critic's predictions into returns."""
        return predictions * self._floored_deviation() + self.mean.item()

    def to_predictions(self, returns: np.ndarray) -> np.ndarray:
        """Turn returns into a critic's targets."""
        return (returns - self.mean.item()) / self._floored_deviation()

    def _floored_deviation(self) -> float:
        return max(self.var.item(), _LEAST_VALUE_VARIANCE) ** 0.5


class RewardScaler:
    """Divides rewards by the running deviation of the discounted `returns` [row]."""

    def __init__(self, rows: int, settings: NormalizeSettings) -> None:
        self.moments = RunningMoments()
        self._settings = settings
        self.returns = np.zeros(rows)

    def __call__(self, rewards: np.ndarray, ended: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """Take in one step, and return its scaled rewards. All are [row]."""
        self.returns = self.returns * self._settings.gamma + rewards
        self.moments.update(self.returns[counted])
        self.returns[ended] = 0
        return self.scale(rewards)

    def traced(
        self, rewards: Tensor, ended: Tensor, counted: Tensor, returns: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Take in one step in torch alone, and return its scaled rewards and the new returns."""
        settings = self._settings
        returns = returns * settings.gamma + rewards
        self.moments.traced_update(returns, counted)
        scaled = rewards / (self.moments.var + settings.epsilon).sqrt()
        return scaled.clamp(-settings.clip_reward, settings.clip_reward), returns.where(~ended, 0)

    def restart(self) -> None:
        """Begin every row's return anew."""
        self.returns = np.zeros_like(self.returns)

    def scale(self, rewards: np.ndarray) -> np.ndarray:
        """Return rewards of any shape scaled by today's statistics, and clipped."""
        limit = self._settings.clip_reward
        return clipped(rewards / self.moments.deviation(self._settings.epsilon), -limit, limit)

    def state_dict(self) -> dict[str, Any]:
        return {"moments": self.moments.state_dict(), "returns": self.returns}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.moments.load_state_dict(state["moments"])
        self.returns = np.array(state["returns"])

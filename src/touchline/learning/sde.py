"""Generalised state-dependent exploration, gSDE (Raffin et al., 2021).

The noise is a random linear function of the actor's last hidden layer. While that function is held, an agent
explores smoothly.
"""

from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from touchline.base.fields import Integer, Settings

_LEAST_VARIANCE = 1e-6


class SdeKwargs(Settings):
    full_std: bool = (
        True  # gSDE learns a deviation for each feature and action; false, one for each feature
    )
    use_expln: bool = False  # gSDE's deviations grow with a logarithm above 1, not exponentially


class SdeSettings(Settings):
    # Steps for which gSDE holds its noise; -1 draws it only after each round of learning.
    sde_sample_freq: Annotated[Integer, Field(ge=-1)] = -1


class StateNoise(nn.Module):
    def __init__(self, features: int, size: int, log_std_init: float, settings: SdeKwargs) -> None:
        super().__init__()
        self.shape = (features, size)
        self.log_std = nn.Parameter(
            torch.full((features, size if settings.full_std else 1), log_std_init)
        )
        self._use_expln = settings.use_expln

    def scales(self) -> Tensor:
        """The deviation of each weight of the noise function, [feature, size]."""
        log_std = self.log_std.expand(self.shape)
        if not self._use_expln:
            return log_std.exp()
        return torch.where(
            log_std > 0, log_std.clamp(min=0).log1p() + 1, log_std.clamp(max=0).exp()
        )

    def deviation(self, features: Tensor) -> Tensor:
        """Of the noise, [row, size]."""
        return (features.square() @ self.scales().square() + _LEAST_VARIANCE).sqrt()

    def forward(self, features: Tensor, draws: Tensor) -> Tensor:
        """The noise [row, size] from standard normal `draws`: [feature, size] for all rows, or [row, feature, size]."""
        weights = draws * self.scales()
        return features @ weights if draws.ndim == 2 else (features[:, None] @ weights)[:, 0]


class HeldDraws:
    """Each row's draws for its noise function, kept for `sde_sample_freq` steps or until they are released."""

    def __init__(self, noise: StateNoise, rows: int, period: int) -> None:
        self._period, self._age = period, 0
        self._draws = torch.zeros(rows, *noise.shape)

    def __call__(self, generator: np.random.Generator) -> Tensor:
        """[row, feature, size], for one step."""
        if self._age == 0 or (self._period > 0 and self._age % self._period == 0):
            generator.standard_normal(dtype=np.float32, out=self._draws.numpy())
        self._age += 1
        return self._draws

    def release(self) -> None:
        self._age = 0

    def state_dict(self) -> dict[str, Any]:
        return {"age": self._age, "draws": self._draws}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._age = state["age"]
        self._draws.copy_(state["draws"])

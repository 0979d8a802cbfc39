"""Noise that outlasts a step, and so is part of a run's state."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.parts.networks.layers import StateNoise
from touchline.parts.settings.exploration import NoiseSettings

# The Ornstein-Uhlenbeck process, as in the Zoo.
_PULL_TO_ZERO = 0.15
_TIME_STEP = 0.01


class ActionNoise:
    """The noise that `noise_type` and `noise_std` add to Box actions."""

    def __init__(self, settings: NoiseSettings, n_envs: int, size: int) -> None:
        self._settings = settings
        self._noise = np.zeros((n_envs, size))

    def __call__(self, actions: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Return actions [env, size] with noise. They lie in [-1, 1] before and after."""
        if self._settings.noise_std is None:
            return actions
        draws = self._settings.noise_std * generator.standard_normal(actions.shape)
        if self._settings.noise_type == "normal":
            self._noise = draws
        else:
            self._noise = self._noise * (1 - _PULL_TO_ZERO * _TIME_STEP) + draws * _TIME_STEP**0.5
        return (actions + self._noise).clip(-1, 1).astype(np.float32)

    def restart(self, ended: np.ndarray) -> None:
        """Set the noise to zero in the envs whose episodes have `ended` [env]."""
        self._noise[ended] = 0

    def state_dict(self) -> dict[str, Any]:
        return {"noise": self._noise}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._noise = np.array(state["noise"])


class HeldDraws:
    """Each row's draws for gSDE's noise function, kept for `period` steps or until released."""

    def __init__(self, noise: StateNoise, rows: int, period: int) -> None:
        self._period = period
        self._age = 0
        self._draws = torch.zeros(rows, *noise.shape)

    def __call__(self, generator: np.random.Generator) -> Tensor:
        """Return the draws [row, feature, size] for one step, on the CPU."""
        if self._age == 0 or (self._period > 0 and self._age % self._period == 0):
            generator.standard_normal(dtype=np.float32, out=self._draws.numpy())
        self._age += 1
        return self._draws

    def release(self) -> None:
        """Have the next step draw afresh."""
        self._age = 0

    def state_dict(self) -> dict[str, Any]:
        return {"age": self._age, "draws": self._draws}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._age = state["age"]
        self._draws.copy_(state["draws"])

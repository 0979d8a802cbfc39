"""Exploration that is added to a policy: a falling chance of random choices, or noise on Box actions."""

from typing import Any, Literal

import numpy as np

from touchline.base.fields import NonNegative, Proportion, Settings

# The Ornstein-Uhlenbeck process, as in the Zoo.
_PULL_TO_ZERO, _TIME_STEP = 0.15, 0.01


class EpsilonSettings(Settings):
    exploration_fraction: NonNegative = (
        0.1  # the share of the run over which the chance of a random action falls
    )
    exploration_initial_eps: Proportion = 1.0  # that chance at first
    exploration_final_eps: Proportion = 0.05  # that chance in the end

    def exploration_rate(self, done: float) -> float:
        """When the share `done` of the run has passed."""
        left = max(1 - done / self.exploration_fraction, 0) if self.exploration_fraction else 0
        return self.exploration_final_eps + left * (
            self.exploration_initial_eps - self.exploration_final_eps
        )


class NoiseSettings(Settings):
    noise_type: Literal["normal", "ornstein-uhlenbeck"] | None = (
        None  # `normal` or `ornstein-uhlenbeck` action noise
    )
    noise_std: NonNegative | None = None  # its deviation, on actions scaled to [-1, 1]


class ActionNoise:
    def __init__(self, settings: NoiseSettings, n_envs: int, size: int) -> None:
        self._settings = settings
        self._noise = np.zeros((n_envs, size))

    def __call__(self, actions: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """[env, size], in [-1, 1] before and after."""
        if self._settings.noise_std is None:
            return actions
        draws = self._settings.noise_std * generator.standard_normal(actions.shape)
        if self._settings.noise_type == "normal":
            self._noise = draws
        else:
            self._noise = self._noise * (1 - _PULL_TO_ZERO * _TIME_STEP) + draws * _TIME_STEP**0.5
        return (actions + self._noise).clip(-1, 1).astype(np.float32)

    def restart(self, ended: np.ndarray) -> None:
        self._noise[ended] = 0

    def state_dict(self) -> dict[str, Any]:
        return {"noise": self._noise}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._noise = np.array(state["noise"])

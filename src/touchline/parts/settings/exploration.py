"""The settings of exploration that is added to a policy."""

from collections.abc import Iterator
from typing import Literal

from touchline.base.fields import Fault, NonNegative, Proportion, setting
from touchline.parts.settings.learning import AlgorithmSettings, unused
from touchline.parts.settings.policy import PolicySettings


class EpsilonSettings(AlgorithmSettings):
    """A falling chance of choosing at random."""

    exploration_fraction: NonNegative = setting(
        0.1, "the share of the run over which the chance of a random action falls"
    )
    exploration_initial_eps: Proportion = setting(1.0, "that chance at first")
    exploration_final_eps: Proportion = setting(0.05, "that chance in the end")

    def exploration_rate(self, progress: float) -> float:
        """Return the chance of a random action when the share `progress` of the run has passed."""
        left = max(1 - progress / self.exploration_fraction, 0) if self.exploration_fraction else 0
        fall = self.exploration_initial_eps - self.exploration_final_eps
        return self.exploration_final_eps + left * fall

    def by_progress(self, progress: float) -> dict[str, float]:
        exploration = {"the exploration rate": self.exploration_rate(progress)}
        return super().by_progress(progress) | exploration

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if self.exploration_initial_eps == self.exploration_final_eps:
            needed = "an exploration_initial_eps unlike exploration_final_eps"
            yield from unused(self, ["exploration_fraction"], needed)


class NoiseSettings(AlgorithmSettings):
    """Noise on Box actions."""

    noise_type: Literal["normal", "ornstein-uhlenbeck"] | None = setting(
        None, "`normal` or `ornstein-uhlenbeck` action noise"
    )
    noise_std: NonNegative | None = setting(None, "its deviation, on actions scaled to [-1, 1]")

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if (self.noise_type is None) != (self.noise_std is None):
            key = "noise_std" if self.noise_type is None else "noise_type"
            yield (key,), "noise_type and noise_std go together: set both or neither"

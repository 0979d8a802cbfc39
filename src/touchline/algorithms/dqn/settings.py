"""DQN's settings, with the names and defaults of Stable-Baselines3."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    Count,
    DeepQPolicySettings,
    EpsilonSettings,
    Fault,
    Frequency,
    Number,
    PolicySettings,
    Positive,
    PrioritySettings,
    Proportion,
    ReplaySettings,
    Schedule,
    setting,
    unused,
)


class DQNSettings(PrioritySettings, EpsilonSettings, ReplaySettings):
    """The settings of DQN. All of its extensions, here and in its network, combine freely."""

    learning_rate: Schedule = 1e-4
    batch_size: Count = 32
    tau: Annotated[Proportion, Field(gt=0)] = 1.0
    train_freq: Frequency = 4
    target_update_interval: Count = setting(
        10_000, "steps, summed over envs, between moves of the target"
    )
    max_grad_norm: Positive | None = setting(10.0, "the limit on the gradient's norm")
    double_q: bool = setting(False, "the network picks the next action, and the target values it")
    munchausen: bool = setting(
        False, "add the scaled log-policy to each reward, and bootstrap from the soft value"
    )
    munchausen_temperature: Positive = setting(0.03, "the temperature of that policy")
    munchausen_scale: Proportion = setting(0.9, "the weight of what is added; 0 gives soft DQN")
    munchausen_floor: Annotated[Number, Field(lt=0)] = setting(
        -1.0, "the least that temperature x log-policy counts as"
    )
    munchausen_network: Literal["target", "online"] = setting(
        "target", "the network whose log-policy is added; `online` saves a forward pass"
    )
    exploration_decay: Literal["linear", "exponential"] = setting(
        "linear",
        "how the chance of a random action falls; if `exponential`, its distance from the final "
        "one shrinks by e in each `exploration_fraction`",
    )
    exploration_stop: Proportion | None = setting(
        None, "the share of the run after which no action is random"
    )
    evaluation_eps: Proportion | None = setting(
        None, "that chance in the model's sampled actions. Unset, the one that training reached"
    )

    def exploration_rate(self, progress: float) -> float:
        if self.exploration_stop is not None and progress >= self.exploration_stop:
            return 0.0
        if self.exploration_decay == "linear" or not self.exploration_fraction:
            return super().exploration_rate(progress)
        fall = self.exploration_initial_eps - self.exploration_final_eps
        return self.exploration_final_eps + fall * math.exp(-progress / self.exploration_fraction)

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if not self.munchausen:
            keys = [key for key in DQNSettings.model_fields if key.startswith("munchausen_")]
            yield from unused(self, keys, "munchausen: true")

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if self.exploration_initial_eps == self.exploration_final_eps:
            needed = "an exploration_initial_eps unlike exploration_final_eps"
            yield from unused(self, ["exploration_decay"], needed)
        if self.exploration_initial_eps == self.exploration_final_eps == 0:
            yield from unused(self, ["exploration_stop"], "random actions")
        if not self.munchausen_scale:
            keys = ["munchausen_floor", "munchausen_network"]
            yield from unused(self, keys, "a munchausen_scale above 0")


DQN = Record(
    "dqn",
    "touchline.algorithms.dqn.dqn:DQN",
    DQNSettings,
    DeepQPolicySettings,
    Traits(replay=True, log_interval=4, turns=True),
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="Q-learning",
)
RECORDS = [DQN]

"""DQN's settings, with the names and defaults of Stable-Baselines3."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    Count,
    EpsilonSettings,
    Frequency,
    Positive,
    PrioritySettings,
    Proportion,
    QPolicySettings,
    ReplaySettings,
    Schedule,
    setting,
)


class DQNSettings(PrioritySettings, EpsilonSettings, ReplaySettings):
    """The settings of DQN. Double Q, n-step returns and priorities combine freely."""

    learning_rate: Schedule = 1e-4
    batch_size: Count = 32
    tau: Annotated[Proportion, Field(gt=0)] = 1.0
    train_freq: Frequency = 4
    target_update_interval: Count = setting(
        10_000, "steps, summed over envs, between moves of the target"
    )
    max_grad_norm: Positive | None = setting(10.0, "the limit on the gradient's norm")
    double_q: bool = setting(False, "the network picks the next action, and the target values it")


DQN = Record(
    "dqn",
    "touchline.algorithms.dqn.dqn:DQN",
    DQNSettings,
    QPolicySettings,
    Traits(replay=True, log_interval=4),
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="Q-learning",
)
RECORDS = [DQN]

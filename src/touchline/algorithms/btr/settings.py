"""The settings of Beyond The Rainbow. The defaults are the paper's for Atari, with 64 envs."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from touchline.algorithms.dqn.settings import DQN, DQNSettings
from touchline.parts.settings import (
    ENCODERS,
    Count,
    DeepQKwargs,
    DeepQPolicySettings,
    Dueling,
    EncoderKind,
    Frequency,
    Head,
    ImpalaSettings,
    Integer,
    NonNegative,
    Proportion,
    setting,
)


class BTRCnn(ImpalaSettings):
    """IMPALA's CNN at twice its width, with spectral norm, and pooled in place of a dense layer."""

    channels: tuple[Count, ...] = (32, 64, 64)
    spectral_norm: bool = True
    pooled_side: Count | None = 6
    features_dim: Count | None = None


class BTRKwargs(DeepQKwargs):
    """The `policy_kwargs` of BTR."""

    net_arch: list[Count] | None = setting([512], "hidden widths")
    dueling: Dueling = "streams"
    noisy: bool = True
    head: Head = "implicit"


class BTRPolicySettings(DeepQPolicySettings):
    """The policy settings of BTR. `CnnPolicy` has the paper's CNN unless another is named."""

    policy_kwargs: BTRKwargs = BTRKwargs()

    @property
    def encoder(self) -> EncoderKind:
        if self.policy == "CnnPolicy" and self.policy_kwargs.features_extractor_class is None:
            return replace(ENCODERS["ImpalaCNN"], arguments=BTRCnn)
        return super().encoder


class BTRSettings(DQNSettings):
    """The settings of BTR."""

    gamma: Proportion = 0.997
    buffer_size: Count = 2**20
    learning_starts: Annotated[Integer, Field(ge=0)] = 200_000
    batch_size: Count = 256
    train_freq: Frequency = 1
    n_steps: Count = 3
    target_update_interval: Count = 32_000  # 500 updates
    prioritized_replay: bool = True
    prioritized_replay_alpha: Proportion = 0.2
    munchausen: bool = True
    munchausen_network: Literal["target", "online"] = "online"
    exploration_decay: Literal["linear", "exponential"] = "exponential"
    exploration_fraction: NonNegative = 0.04  # 2M steps of 50M
    exploration_final_eps: Proportion = 0.01
    exploration_stop: Proportion | None = 0.5
    evaluation_eps: Proportion | None = 0.01


BTR = replace(
    DQN,
    name="btr",
    source="touchline.algorithms.btr.btr:BTR",
    settings=BTRSettings,
    policy=BTRPolicySettings,
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
)
RECORDS = [BTR]

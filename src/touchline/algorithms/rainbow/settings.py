"""Rainbow's settings. The defaults are the paper's for Atari, where a step is four frames."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from touchline.algorithms.dqn.settings import DQN, DQNSettings
from touchline.parts.settings import (
    ConvSettings,
    Count,
    DeepQKwargs,
    DeepQPolicySettings,
    Dueling,
    EncoderKind,
    Head,
    Integer,
    Proportion,
    Schedule,
    setting,
)


class RainbowCnn(ConvSettings):
    """The Nature CNN without its dense layer, whose place the noisy streams take."""

    channels: tuple[Count, ...] = (32, 64, 64)
    kernels: tuple[Count, ...] = (8, 4, 3)
    strides: tuple[Count, ...] = (4, 2, 1)
    features_dim: Count | None = None


class RainbowKwargs(DeepQKwargs):
    """The `policy_kwargs` of Rainbow."""

    net_arch: list[Count] | None = setting([512], "hidden widths")
    dueling: Dueling = "streams"
    noisy: bool = True
    head: Head = "categorical"


class RainbowPolicySettings(DeepQPolicySettings):
    """The policy settings of Rainbow. `CnnPolicy` has the paper's CNN unless another is named."""

    policy_kwargs: RainbowKwargs = RainbowKwargs()

    @property
    def encoder(self) -> EncoderKind:
        if self.policy == "CnnPolicy" and self.policy_kwargs.features_extractor_class is None:
            return replace(super().encoder, arguments=RainbowCnn)
        return super().encoder


class RainbowSettings(DQNSettings):
    """The settings of Rainbow."""

    learning_rate: Schedule = 6.25e-5
    learning_starts: Annotated[Integer, Field(ge=0)] = 20_000
    n_steps: Count = 3
    target_update_interval: Count = 8000
    double_q: bool = True
    prioritized_replay: bool = True
    prioritized_replay_alpha: Proportion = 0.5
    exploration_initial_eps: Proportion = 0.0
    exploration_final_eps: Proportion = 0.0
    # A model acts without noise, and so could repeat one useless action for ever.
    evaluation_eps: Proportion | None = 0.001


RAINBOW = replace(
    DQN,
    name="rainbow",
    source="touchline.algorithms.rainbow.rainbow:Rainbow",
    settings=RainbowSettings,
    policy=RainbowPolicySettings,
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
)
RECORDS = [RAINBOW]

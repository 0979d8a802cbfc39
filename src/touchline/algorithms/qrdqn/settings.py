"""QR-DQN's settings, with the names and defaults of sb3-contrib."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from touchline.algorithms.dqn.settings import DQN, DQNSettings
from touchline.parts.settings import (
    Fault,
    NonNegative,
    Positive,
    Proportion,
    QuantilePolicySettings,
    Schedule,
)


class QRDQNSettings(DQNSettings):
    """The settings of QR-DQN."""

    learning_rate: Schedule = 5e-5
    max_grad_norm: Positive | None = None
    exploration_fraction: NonNegative = 0.005
    exploration_final_eps: Proportion = 0.01


def _has_quantiles(policy: QuantilePolicySettings, settings: QRDQNSettings) -> Iterator[Fault]:
    if policy.policy_kwargs.quantiles is None:
        yield ("policy_kwargs", "head"), "qrdqn learns quantiles. Use --algo dqn for this head"


QRDQN = replace(
    DQN,
    name="qrdqn",
    source="touchline.algorithms.qrdqn.qrdqn:QRDQN",
    settings=QRDQNSettings,
    policy=QuantilePolicySettings,
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    promise=_has_quantiles,
)
RECORDS = [QRDQN]

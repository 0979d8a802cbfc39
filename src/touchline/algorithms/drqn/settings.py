"""The settings of recurrent DQN."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from touchline.algorithms import Traits
from touchline.algorithms.qmix.settings import IQL, IQLSettings
from touchline.parts.settings import Fault, RecurrentQSettings


def _stays_recurrent(policy: RecurrentQSettings, settings: IQLSettings) -> Iterator[Fault]:
    if not policy.is_recurrent:
        yield ("policy_kwargs", "gru_hidden_size"), "that would not be drqn. Use --algo dqn"


DRQN = replace(
    IQL,
    name="drqn",
    source="touchline.algorithms.drqn.drqn:DRQN",
    policy=RecurrentQSettings,
    traits=Traits(replay=True, log_interval=4),
    defaults={},
    presets=Path(__file__).with_name("presets"),
    promise=_stays_recurrent,
)
RECORDS = [DRQN]

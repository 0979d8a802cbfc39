"""The settings of TD3 and DDPG, with the names and defaults of Stable-Baselines3."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    Count,
    DeterministicPolicySettings,
    ExplorerSettings,
    Fault,
    NonNegative,
    PolicySettings,
    Schedule,
    setting,
    unused,
)

_WITHOUT_TD3S_TRICKS = {"policy_delay": 1, "target_policy_noise": 0.0}


class TD3Settings(ExplorerSettings):
    """The settings of TD3 and DDPG."""

    learning_rate: Schedule = 1e-3
    policy_delay: Count = setting(2, "updates of the critics for each of the actor and the targets")
    target_policy_noise: NonNegative = setting(
        0.2, "the deviation of the noise that smooths the target's actions"
    )
    target_noise_clip: NonNegative = setting(0.5, "the limit on that noise")

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if not self.target_policy_noise:
            yield from unused(self, ["target_noise_clip"], "a target_policy_noise above 0")


def _stays_ddpg(policy: PolicySettings, settings: TD3Settings) -> Iterator[Fault]:
    for key, value in _WITHOUT_TD3S_TRICKS.items():
        if getattr(settings, key) != value:
            yield (key,), "that would not be ddpg. Use --algo td3"


TD3 = Record(
    "td3",
    "touchline.algorithms.td3.td3:TD3",
    TD3Settings,
    DeterministicPolicySettings,
    Traits(replay=True, log_interval=4),
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="Continuous control",
)
DDPG = replace(
    TD3,
    name="ddpg",
    source="touchline.algorithms.td3.td3:DDPG",
    defaults={**_WITHOUT_TD3S_TRICKS, "policy_kwargs": {"n_critics": 1}},
    promise=_stays_ddpg,
)
RECORDS = [TD3, DDPG]

"""The settings of MADDPG."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    BufferSettings,
    Fault,
    NonNegative,
    Positive,
    Proportion,
    Schedule,
    TeamActorSettings,
    setting,
)


class MADDPGSettings(BufferSettings):
    """The settings of MADDPG."""

    for_box_actions = ("noise_std",)

    learning_rate: Schedule = 1e-3
    tau: Annotated[Proportion, Field(gt=0)] = 0.01
    critic_learning_rate: Schedule | None = setting(None, "the critics' own. Unset, the actors'")
    max_grad_norm: Positive | None = setting(
        10.0, "the limit on the gradient's norm, for each actor and each critic"
    )
    noise_std: Schedule = setting(
        0.1, "the deviation of the noise on Box actions, which are scaled to [-1, 1]"
    )
    other_actions: Literal["replayed", "current"] = setting(
        "replayed",
        "in an actor's loss, the others take their `replayed` or their `current` actions",
    )
    target_actors: bool = setting(True, "the next actions come from target actors")
    output_penalty: NonNegative = setting(
        1e-3, "the weight of the mean square of an actor's logits, or of its outputs before tanh"
    )

    def joint_weights(
        self, policy: Any, state: int, actions: list[int]
    ) -> tuple[int, dict[str, int]]:
        widths = policy.policy_kwargs.net_arch.qf
        layers = pairwise([state + sum(actions), *widths, 1])
        critics = 1 if policy.share_policy else len(actions)
        count = critics * sum(inputs * units for inputs, units in layers)
        return count, {"net_arch": max(widths, default=0)}


def _stays_central(policy: TeamActorSettings, settings: MADDPGSettings) -> Iterator[Fault]:
    if policy.critic_input == "own":
        yield ("critic_input",), "maddpg's critics read the `state`, or all `observations`"


MADDPG = Record(
    "maddpg",
    "touchline.algorithms.maddpg.maddpg:MADDPG",
    MADDPGSettings,
    TeamActorSettings,
    Traits(teams=True, for_teams=True, replay=True, log_interval=100),
    defaults={"critic_input": "state", "agent_ids": True},
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="MADDPG",
    promise=_stays_central,
)
RECORDS = [MADDPG]

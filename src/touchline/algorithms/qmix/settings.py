"""The settings of IQL, VDN and QMIX, whose defaults follow EPyMARL's, with a GRU."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    Count,
    EpsilonSettings,
    Fault,
    Frequency,
    PolicySettings,
    Positive,
    Proportion,
    Schedule,
    SequenceSettings,
    TeamQSettings,
    setting,
    unused,
)


class IQLSettings(EpsilonSettings, SequenceSettings):
    """The settings of Q-learning from sequences: IQL, VDN and recurrent DQN."""

    learning_rate: Schedule = 5e-4
    buffer_size: Count = 250_000
    tau: Annotated[Proportion, Field(gt=0)] = 1.0
    train_freq: Frequency = 32
    target_update_interval: Count = setting(200, "updates between moves of the target")
    max_grad_norm: Positive | None = setting(10.0, "the limit on the gradient's norm")
    double_q: bool = setting(True, "the network picks the next action, and the target values it")
    td_lambda: Proportion = setting(0.0, "TD(lambda) along a sequence; 0 for one-step targets")

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if self.sequence_length == 1:
            yield from unused(self, ["td_lambda"], "a sequence_length above 1")


class QMIXSettings(IQLSettings):
    """The settings of QMIX."""

    mixing_embed_dim: Count = setting(32, "the width of the mixer's hidden layer")
    hypernet_arch: list[Count] = setting(
        [64], "hidden widths of the networks that give the mixer's weights"
    )

    def joint_weights(
        self, policy: Any, state: int, actions: list[int]
    ) -> tuple[int, dict[str, int]]:
        width = self.mixing_embed_dim
        outputs = (len(actions) * width, width)
        layers = [each for last in outputs for each in pairwise([state, *self.hypernet_arch, last])]
        count = sum(inputs * units for inputs, units in layers) + 2 * state * width
        return count, {
            "mixing_embed_dim": width,
            "hypernet_arch": max(self.hypernet_arch, default=0),
        }


def _promise(name: str, policy: TeamQSettings, settings: IQLSettings) -> Iterator[Fault]:
    """The name says whether the agents' values are mixed, and whether by the global state."""
    if name == "qmix" and policy.critic_input == "own":
        yield ("critic_input",), "the mixer needs a global state. For none, use --algo vdn"
    if name != "qmix" and policy.critic_input != "own":
        yield ("critic_input",), f"{name} reads no global state. Use --algo qmix"
    if name != "iql" and not policy.share_reward:
        yield ("share_reward",), f"{name} learns from one reward. For each its own, use --algo iql"


def _record(name: str, settings: type[IQLSettings], **defaults: Any) -> Record:
    return Record(
        name,
        f"touchline.algorithms.qmix.qmix:{name.upper()}",
        settings,
        TeamQSettings,
        Traits(teams=True, for_teams=True, replay=True, log_interval=100),
        defaults={"agent_ids": True, **defaults},
        presets=Path(__file__).with_name("presets"),
        search_space=Path(__file__).with_name("search.yml"),
        family="Q-learning from sequences",
        promise=partial(_promise, name),
    )


IQL = _record("iql", IQLSettings)
VDN = _record("vdn", IQLSettings, share_reward=True)
QMIX = _record("qmix", QMIXSettings, share_reward=True, critic_input="state")
RECORDS = [IQL, VDN, QMIX]

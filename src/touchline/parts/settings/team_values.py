"""The settings of learning from a replay of sequences, and of the networks that do."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from touchline.base.fields import Count, Fault, Integer, setting
from touchline.parts.settings.learning import unused
from touchline.parts.settings.network import (
    ACTIVATION_MEANING,
    Activation,
    NetworkKwargs,
    widths_for,
)
from touchline.parts.settings.off_policy import ContinuousWidths, QKwargs
from touchline.parts.settings.policy import PolicySettings, TeamSettings
from touchline.parts.settings.replay import BufferSettings

# An update is unrolled over its sequence, in Python or in compiled code.
_LONGEST_SEQUENCE = 10_000


class SequenceSettings(BufferSettings):
    """The settings of an algorithm whose `SequenceReplay` gives more than single steps."""

    batch_size: Count = setting(32, "sequences in a minibatch")
    sequence_length: Annotated[Integer, Field(ge=1, le=_LONGEST_SEQUENCE)] = setting(
        32, "steps in a sequence. An episode of up to this many is learned from whole"
    )
    burn_in: Annotated[Integer, Field(ge=0, le=_LONGEST_SEQUENCE)] = setting(
        0, "steps before a sequence, which bring its stored memory up to date"
    )

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        least = (self.sequence_length + self.burn_in) * n_envs
        if self.buffer_size < least:
            yield ("buffer_size",), f"it must hold a sequence of each env, which is {least:,} steps"

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if not policy.is_recurrent:
            yield from unused(self, ["burn_in"], "a network with memory")


class RecurrentQKwargs(QKwargs):
    """The `policy_kwargs` of a Q-network that may have a GRU."""

    net_arch: list[Count] | None = setting(
        None, "hidden widths. Unset, 64 before a GRU, else 64 and 64; or none after a CNN"
    )
    gru_hidden_size: Count | None = setting(64, "a GRU of this width before the output, or null")
    last_action: bool = setting(False, "the agent's last action is an input too")


class RecurrentQSettings(PolicySettings):
    """The policy settings of a `RecurrentQNetwork`, for one agent."""

    policy_kwargs: RecurrentQKwargs = RecurrentQKwargs()

    @property
    def is_recurrent(self) -> bool:
        return self.policy_kwargs.gru_hidden_size is not None


class TeamQSettings(TeamSettings, RecurrentQSettings):
    """The policy settings of a `RecurrentQNetwork`, for a team."""

    @property
    def team(self) -> TeamSettings:
        return self


class TeamActorKwargs(NetworkKwargs):
    """The `policy_kwargs` of a `TeamActor` and its `JointCritic`."""

    net_arch: Annotated[ContinuousWidths, widths_for("pi", "qf")] = setting(
        ContinuousWidths(pi=[64, 64], qf=[64, 64]),
        "hidden widths: a list, or `dict(pi=[...], qf=[...])`",
    )
    activation_fn: Activation = setting("ReLU", ACTIVATION_MEANING)
    layer_norm: bool = setting(False, "LayerNorm before each activation")


class TeamActorSettings(TeamSettings, PolicySettings):
    """The policy settings of a `TeamActor`."""

    policy_kwargs: TeamActorKwargs = TeamActorKwargs()

    @property
    def team(self) -> TeamSettings:
        return self

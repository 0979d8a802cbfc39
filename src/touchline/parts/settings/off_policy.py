"""The settings of the networks that learn action values: `QNetwork` and `ContinuousControl`."""

from collections.abc import Iterator
from typing import Annotated

from touchline.base.fields import Count, Fault, NonNegative, Number, Settings, setting
from touchline.parts.settings.learning import unused
from touchline.parts.settings.network import (
    ACTIVATION_MEANING,
    Activation,
    NetworkKwargs,
    SdeKwargs,
    widths_for,
)
from touchline.parts.settings.policy import SDE_MEANING, PolicySettings


class QKwargs(NetworkKwargs):
    """The `policy_kwargs` of a Q-network."""

    net_arch: list[Count] | None = setting(
        None, "hidden widths. Unset, 64 and 64, or none after a CNN"
    )
    activation_fn: Activation = setting("ReLU", ACTIVATION_MEANING)
    layer_norm: bool = setting(
        False,
        "LayerNorm before each activation; in a CNN over the channels, with He's initial weights",
    )
    dueling: bool = setting(False, "the last layer gives a value and centred advantages")

    @property
    def quantiles(self) -> int | None:
        """How many quantiles stand for a return, or None for a plain value."""
        return None


class QuantileKwargs(QKwargs):
    """The `policy_kwargs` of a Q-network that gives quantiles."""

    n_quantiles: Count = setting(200, "of each action's return")

    @property
    def quantiles(self) -> int:
        return self.n_quantiles


class QPolicySettings(PolicySettings):
    """The policy settings of DQN and PQN."""

    policy_kwargs: QKwargs = QKwargs()


class QuantilePolicySettings(QPolicySettings):
    """The policy settings of QR-DQN."""

    policy_kwargs: QuantileKwargs = QuantileKwargs()


class ContinuousWidths(Settings):
    pi: list[Count]
    qf: list[Count]


class ContinuousKwargs(NetworkKwargs):
    """The `policy_kwargs` of an actor with an ensemble of critics."""

    net_arch: Annotated[ContinuousWidths | None, widths_for("pi", "qf")] = setting(
        None,
        "hidden widths: a list, or `dict(pi=[...], qf=[...])`. Unset, 256 and 256; for TD3 "
        "without a CNN, 400 and 300",
    )
    activation_fn: Activation = setting("ReLU", ACTIVATION_MEANING)
    n_critics: Count = setting(2, "they run as one batched ensemble")
    share_features_extractor: bool = setting(
        False, "the critics use the actor's encoder, and only the actor trains it"
    )

    @property
    def quantiles(self) -> int | None:
        """How many quantiles each critic gives, or None for a plain value."""
        return None


class SoftKwargs(SdeKwargs, ContinuousKwargs):
    """The `policy_kwargs` of a stochastic actor with an ensemble of critics."""

    log_std_init: Number = setting(-3.0, "the first log deviation of gSDE")
    clip_mean: NonNegative = setting(
        2.0, "with gSDE, the limit on the mean before squashing; 0 for none"
    )


class TruncatedKwargs(SoftKwargs):
    """The `policy_kwargs` of a stochastic actor with critics that give quantiles."""

    n_quantiles: Count = setting(25, "of each critic")

    @property
    def quantiles(self) -> int:
        return self.n_quantiles


class DeterministicPolicySettings(PolicySettings):
    """The policy settings of TD3 and DDPG."""

    policy_kwargs: ContinuousKwargs = ContinuousKwargs()


class SoftPolicySettings(PolicySettings):
    """The policy settings of SAC."""

    policy_kwargs: SoftKwargs = SoftKwargs()
    use_sde: bool = setting(False, SDE_MEANING)

    @property
    def explores_by_state(self) -> bool:
        return self.use_sde

    def idle(self) -> Iterator[Fault]:
        if not self.use_sde:
            keys = [*SdeKwargs.model_fields, "clip_mean", "log_std_init"]
            yield from unused(self.policy_kwargs, keys, "use_sde: true", "policy_kwargs")


class TruncatedPolicySettings(SoftPolicySettings):
    """The policy settings of TQC."""

    policy_kwargs: TruncatedKwargs = TruncatedKwargs()

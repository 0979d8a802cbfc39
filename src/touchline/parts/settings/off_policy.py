"""The settings of the networks that learn action values: `QNetwork` and `ContinuousControl`."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from touchline.base.fields import (
    Count,
    Fault,
    Integer,
    NonNegative,
    Number,
    Positive,
    Settings,
    one_message,
    setting,
)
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


Head = Literal["value", "categorical", "quantile", "implicit"]
"""What a Q-network learns of each action's return."""

Dueling = Annotated[bool | Literal["streams"], one_message("expected true, false or streams")]
"""Whether a value and advantages are learned apart, and whether each has its own layers."""

_USUAL_QUANTILES = {"quantile": 200, "implicit": 8}
_HEADS_THAT_READ = {
    "n_atoms": ["categorical"],
    "v_min": ["categorical"],
    "v_max": ["categorical"],
    "n_quantiles": ["quantile", "implicit"],
    "n_cosines": ["implicit"],
}


class DeepQKwargs(QKwargs):
    """The `policy_kwargs` of a Q-network that may be noisy, and may learn distributions."""

    dueling: Dueling = setting(  # type: ignore[assignment]
        False,
        "the last layer gives a value and centred advantages; with `streams`, each has hidden "
        "layers of its own",
    )
    noisy: bool = setting(False, "the head's layers have learned noise, by which it explores")
    noisy_std: Positive = setting(0.5, "that noise's first deviation, times sqrt(a layer's inputs)")
    head: Head = setting(
        "value",
        "what is learned of a return: its `value`, `categorical` chances, fixed `quantile`s, or "
        "`implicit` ones at any level",
    )
    n_atoms: Annotated[Integer, Field(ge=2)] = setting(51, "the returns of a categorical head")
    v_min: Number = setting(-10.0, "the lowest of them")
    v_max: Number = setting(10.0, "the highest of them")
    n_quantiles: Count | None = setting(
        None, "of each action's return. Unset, 200 fixed ones or 8 implicit ones"
    )
    n_cosines: Count = setting(64, "the cosines that embed an implicit quantile's level")

    @property
    def quantiles(self) -> int | None:
        if self.head not in _USUAL_QUANTILES:
            return None
        return self.n_quantiles or _USUAL_QUANTILES[self.head]

    @property
    def keys_of_other_heads(self) -> list[str]:
        """The keys that this `head` does not read."""
        return [key for key, heads in _HEADS_THAT_READ.items() if self.head not in heads]


class QuantileKwargs(DeepQKwargs):
    """The `policy_kwargs` of a Q-network that gives quantiles."""

    head: Head = "quantile"
    n_quantiles: Count = setting(200, "of each action's return")


class QPolicySettings(PolicySettings):
    """The policy settings of PQN, and of any plain Q-network."""

    policy_kwargs: QKwargs = QKwargs()


class DeepQPolicySettings(QPolicySettings):
    """The policy settings of DQN."""

    policy_kwargs: DeepQKwargs = DeepQKwargs()

    def clashes(self) -> Iterator[Fault]:
        yield from super().clashes()
        network = self.policy_kwargs
        for key in network.keys_of_other_heads:
            heads = " or ".join(_HEADS_THAT_READ[key])
            yield from unused(network, [key], f"head: {heads}", "policy_kwargs")
        if not network.noisy:
            yield from unused(network, ["noisy_std"], "noisy: true", "policy_kwargs")
        if network.v_min >= network.v_max:
            yield ("policy_kwargs", "v_min"), f"it must be less than v_max, {network.v_max:g}"


class QuantilePolicySettings(DeepQPolicySettings):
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

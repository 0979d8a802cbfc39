"""The settings of `ActorCritic`, the network of on-policy algorithms."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator

from touchline.base.fields import Count, Fault, Number, Settings, setting
from touchline.parts.settings.learning import unused
from touchline.parts.settings.network import (
    ACTIVATION_MEANING,
    Activation,
    NetworkKwargs,
    SdeKwargs,
    widths_for,
)
from touchline.parts.settings.policy import SDE_MEANING, PolicyName, PolicySettings, TeamSettings


class ActorCriticWidths(Settings):
    pi: list[Count] = setting([], "the actor's hidden widths")
    vf: list[Count] = setting([], "the critic's")


class ActorCriticKwargs(SdeKwargs, NetworkKwargs):
    """The `policy_kwargs` of an actor-critic."""

    net_arch: Annotated[ActorCriticWidths | None, widths_for("pi", "vf")] = setting(
        None,
        "hidden widths: a list, or `dict(pi=[...], vf=[...])`. Unset, 64 and 64, or none after "
        "a CNN",
    )
    activation_fn: Activation = setting("Tanh", ACTIVATION_MEANING)
    layer_norm: bool = setting(False, "LayerNorm after each activation")
    input_layer_norm: bool = setting(
        False, "LayerNorm before the first layer, if that has four inputs or more"
    )
    gru_hidden_size: Count | None = setting(
        None, "a GRU of this width before the actor's output, and one before the critic's"
    )
    ortho_init: bool = setting(
        True, "orthogonal weights, in your own encoder's unfrozen layers too"
    )
    log_std_init: Number = setting(0.0, "the first log deviation of Box actions")
    squash_output: bool = setting(False, "with gSDE, bound actions with tanh and not by clipping")
    share_features_extractor: bool = setting(True, "one encoder for the actor and the critic")

    @property
    def lstm(self) -> "LstmKwargs | None":
        """The settings of the LSTM, if there is one."""
        return None


class LstmKwargs(ActorCriticKwargs):
    """The `policy_kwargs` of an actor-critic with an LSTM after its encoder."""

    lstm_hidden_size: Count = setting(
        256, "the width of the LSTM between the encoder and `net_arch`"
    )
    n_lstm_layers: Count = setting(1, "its layers")
    enable_critic_lstm: bool = setting(True, "the critic has an LSTM of its own")
    shared_lstm: bool = setting(False, "the critic reads the actor's LSTM, without training it")

    @property
    def lstm(self) -> "LstmKwargs":
        return self


class ActorCriticSettings(TeamSettings, PolicySettings):
    """The policy settings of an actor-critic, for one agent or a team."""

    policy_kwargs: ActorCriticKwargs = ActorCriticKwargs()
    use_sde: bool = setting(False, SDE_MEANING)
    normalize_values: bool = setting(
        False, "the critic predicts returns in units of their running mean and deviation"
    )

    @property
    def team(self) -> TeamSettings:
        return self

    @property
    def is_recurrent(self) -> bool:
        return bool(self.policy_kwargs.lstm or self.policy_kwargs.gru_hidden_size)

    @property
    def scales_values(self) -> bool:
        return self.normalize_values

    @property
    def explores_by_state(self) -> bool:
        return self.use_sde

    def clashes(self) -> Iterator[Fault]:
        if self.policy_kwargs.squash_output and not self.use_sde:
            yield ("policy_kwargs", "squash_output"), "it needs use_sde: true"

    def idle(self) -> Iterator[Fault]:
        if not self.use_sde:
            keys = SdeKwargs.model_fields
            yield from unused(self.policy_kwargs, keys, "use_sde: true", "policy_kwargs")


def _without_lstm(name: Any) -> Any:
    return name.replace("LstmPolicy", "Policy") if isinstance(name, str) else name


class LstmSettings(ActorCriticSettings):
    """The policy settings of an actor-critic with an LSTM."""

    policy: Annotated[PolicyName, BeforeValidator(_without_lstm)] = None
    policy_kwargs: LstmKwargs = LstmKwargs()

    def clashes(self) -> Iterator[Fault]:
        yield from super().clashes()
        network = self.policy_kwargs
        if network.gru_hidden_size:
            fault = "ppo_lstm has an LSTM. For a GRU, use --algo ppo"
            yield ("policy_kwargs", "gru_hidden_size"), fault
        if not network.shared_lstm:
            return
        place = ("policy_kwargs", "shared_lstm")
        if network.enable_critic_lstm or not network.share_features_extractor:
            yield place, "it needs enable_critic_lstm=False, and a shared encoder"
        if self.critic_input != "own":
            yield place, "a central critic cannot share the actor's LSTM"

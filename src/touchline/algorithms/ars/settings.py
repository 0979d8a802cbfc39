"""ARS's settings, with the names and defaults of sb3-contrib."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, Literal

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    ENCODERS,
    Activation,
    AlgorithmSettings,
    Count,
    EncoderKind,
    Fault,
    NetworkKwargs,
    Number,
    PolicySettings,
    Schedule,
    setting,
)


class ARSKwargs(NetworkKwargs):
    """The `policy_kwargs` of ARS."""

    net_arch: list[Count] | None = setting(None, "an `MlpPolicy`'s hidden widths. Unset, 64 and 64")
    activation_fn: Activation = setting("ReLU", "one of torch's activations, other than `PReLU`")
    with_bias: bool | None = setting(
        None, "the layers have biases. Unset, true for `MlpPolicy` and false for `LinearPolicy`"
    )
    squash_output: bool | None = setting(
        None, "bound Box actions with tanh and not by clipping. Unset, as `with_bias` is"
    )


class ARSPolicySettings(PolicySettings):
    """The policy settings of ARS."""

    policy: Literal["MlpPolicy", "LinearPolicy"] = setting(  # type: ignore[assignment]
        "MlpPolicy", "`MlpPolicy`, or `LinearPolicy`, which is one matrix"
    )
    policy_kwargs: ARSKwargs = ARSKwargs()
    zero_policy: bool = setting(True, "start with all weights at zero")

    @property
    def encoder(self) -> EncoderKind:
        return ENCODERS["FlattenExtractor"]

    @property
    def is_linear(self) -> bool:
        """Whether the policy is `LinearPolicy`."""
        return self.policy == "LinearPolicy"

    def clashes(self) -> Iterator[Fault]:
        network = self.policy_kwargs
        if self.is_linear and network.net_arch:
            yield ("policy_kwargs", "net_arch"), "hidden layers need policy: MlpPolicy"
        if network.activation_fn == "PReLU":
            yield ("policy_kwargs", "activation_fn"), "ars does not search PReLU's slopes"
        if network.features_extractor_class not in (None, "FlattenExtractor"):
            fault = "ars has no encoder, and reads the observation's numbers as they are"
            yield ("policy_kwargs", "features_extractor_class"), fault
        if network.optimizer_class != "Adam":
            yield ("policy_kwargs", "optimizer_class"), "ars has no optimiser"
        if network.optimizer_kwargs:
            yield ("policy_kwargs", "optimizer_kwargs"), "ars has no optimiser"

    def idle(self) -> Iterator[Fault]:
        if self.is_linear and self.policy_kwargs.activation_fn != "ReLU":
            yield ("policy_kwargs", "activation_fn"), "it has no effect without policy: MlpPolicy"
        if self.normalize and self.normalize.norm_reward:
            fault = "it has no effect, as ars ranks raw returns. Set it to false"
            yield ("normalize", "norm_reward"), fault


class ARSSettings(AlgorithmSettings):
    """The settings of ARS."""

    gamma: ClassVar[float] = 1.0  # type: ignore[misc]  # no setting: returns are plain sums
    learning_rate: Schedule = 0.02
    n_delta: Count = setting(8, "directions in a round. Each gives two candidates, one either way")
    n_top: Count | None = setting(
        None, "how many of the best directions make the step. Unset, or above `n_delta`, all"
    )
    delta_std: Schedule = setting(
        0.05, "the deviation of a candidate's weights, which may be a schedule"
    )
    n_eval_episodes: Count = setting(1, "episodes that each candidate plays")
    alive_bonus_offset: Number = setting(
        0.0, "added to each step's reward; -1 cancels a bonus of 1 for staying alive"
    )

    @property
    def episodes_in_round(self) -> int:
        """The episodes that all candidates play between two steps of the weights."""
        return 2 * self.n_delta * self.n_eval_episodes

    def weight_copies(self, n_envs: int) -> dict[str, int]:
        return {"n_delta": self.n_delta, "n_envs": n_envs}

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if self.n_top is not None and self.n_top > self.n_delta:
            yield ("n_top",), f"there are only {self.n_delta} directions, so all of them count"


ARS = Record(
    "ars",
    "touchline.algorithms.ars.ars:ARS",
    ARSSettings,
    ARSPolicySettings,
    Traits(exchange=None),
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="ARS",
)
RECORDS = [ARS]

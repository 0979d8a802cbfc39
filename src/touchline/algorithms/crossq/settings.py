"""CrossQ's settings, with the names and defaults of sb3-contrib."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field

from touchline.algorithms.sac.settings import SAC, SACSettings
from touchline.parts.settings import (
    Count,
    Fault,
    Integer,
    PolicySettings,
    Positive,
    Proportion,
    Schedule,
    SoftKwargs,
    SoftPolicySettings,
    setting,
    unused,
)

_OF_THE_NORMS = ("batch_norm_momentum", "batch_norm_eps", "renorm_warmup_steps")
_PAPERS_BETAS = [0.5, 0.999]


class CrossQKwargs(SoftKwargs):
    """The `policy_kwargs` of CrossQ. Unless `net_arch` is set, its critics are 1024 wide."""

    batch_norm: bool = setting(True, "batch renormalisation before each layer")
    batch_norm_momentum: Proportion = setting(
        0.01, "how far the running statistics move towards each batch's"
    )
    batch_norm_eps: Positive = setting(1e-3, "added to the variances")
    renorm_warmup_steps: Annotated[Integer, Field(ge=0)] = setting(
        100_000, "a network's updates with plain batch normalisation, before renormalising"
    )


class CrossQPolicySettings(SoftPolicySettings):
    """The policy settings of CrossQ."""

    policy_kwargs: CrossQKwargs = CrossQKwargs()

    def idle(self) -> Iterator[Fault]:
        yield from super().idle()
        if not self.policy_kwargs.batch_norm:
            yield from unused(self.policy_kwargs, _OF_THE_NORMS, "batch_norm", "policy_kwargs")


class CrossQSettings(SACSettings):
    """The settings of CrossQ."""

    # These two are no settings here, as there is no target network.
    tau: ClassVar[float] = 1.0  # type: ignore[misc]
    target_update_interval: ClassVar[int] = 1  # type: ignore[misc]

    learning_rate: Schedule = 1e-3
    policy_delay: Count = setting(3, "updates of the critics for each of the actor")

    def complete(self, policy: PolicySettings) -> PolicySettings:
        """Return the policy's settings with the paper's Adam, unless they give its arguments."""
        network = policy.policy_kwargs
        if network.optimizer_kwargs is not None or network.optimizer_class not in ("Adam", "AdamW"):
            return policy
        network = network.model_copy(update={"optimizer_kwargs": {"betas": _PAPERS_BETAS}})
        return policy.model_copy(update={"policy_kwargs": network})

    def largest_batch(self, n_envs: int) -> int:
        return 2 * self.batch_size  # the critics see each step beside the one that follows it

    def clashes(self, policy: Any, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if policy.policy_kwargs.batch_norm and self.batch_size == 1:
            yield ("batch_size",), "batch normalisation needs more than one step"


CROSSQ = replace(
    SAC,
    name="crossq",
    source="touchline.algorithms.crossq.crossq:CrossQ",
    settings=CrossQSettings,
    policy=CrossQPolicySettings,
    traits=replace(SAC.traits, curves_name="CrossQ"),
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
)
RECORDS = [CROSSQ]

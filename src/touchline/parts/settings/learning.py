"""The base of every algorithm's settings, and the settings of learning from rollouts."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Annotated, Any, ClassVar

from pydantic import Field

from touchline.base.fields import (
    Count,
    Fault,
    Integer,
    NonNegative,
    Positive,
    Proportion,
    Settings,
    setting,
)
from touchline.parts.settings.policy import PolicySettings
from touchline.parts.settings.schedules import Schedule, Weight, takes_schedules, value_at


def unused(settings: Settings, keys: Iterable[str], needed: str, *place: str) -> Iterator[Fault]:
    """Yield a fault for each of `keys` that is not at its default, yet needs something absent.

    `place` is the path to `settings`, such as "policy_kwargs".
    """
    fields = type(settings).model_fields
    for key in keys:
        if getattr(settings, key) != fields[key].default:
            yield (*place, key), f"it has no effect without {needed}"


@cache
def _scheduled_keys(kind: type[Settings]) -> list[str]:
    """A subclass may narrow a schedule to a plain number, and a loss still expects its value."""
    bases = [base for base in kind.__mro__ if issubclass(base, Settings)]
    fields = [item for base in bases for item in base.model_fields.items()]
    return list(dict.fromkeys(key for key, field in fields if takes_schedules(field)))


class AlgorithmSettings(Settings):
    """The settings of how an algorithm learns. Each field is a key of a settings file."""

    for_box_actions: ClassVar[tuple[str, ...]] = ()  # a run warns of these with other actions

    learning_rate: Schedule = setting(3e-4, "a number or a schedule")
    gamma: Proportion = setting(0.99, "the discount")

    def scheduled(self, progress: float) -> dict[str, float]:
        """Return the value of each `Schedule` that is set, at this share of the run."""
        schedules = ((key, getattr(self, key)) for key in _scheduled_keys(type(self)))
        return {key: value_at(each, progress) for key, each in schedules if each is not None}

    def by_progress(self, progress: float) -> dict[str, float]:
        """Return all that depends on the share of the run, and so jumps if the total is raised."""
        return self.scheduled(progress)

    @property
    def uses_spare_cores(self) -> bool:
        """Whether learning goes on while the envs step, so that the two must share the cores."""
        return False

    def largest_batch(self, n_envs: int) -> int:
        """Return the steps in any pass larger than a minibatch, for the estimate of memory."""
        return 0

    def weight_copies(self, n_envs: int) -> dict[str, int]:
        """For a method without gradients, return the copies of the weights that each key causes.

        The estimate of memory counts these in place of an optimiser.
        """
        return {}

    def joint_weights(
        self, policy: Any, state: int, actions: list[int]
    ) -> tuple[int, dict[str, int]]:
        """Return the least weights outside the groups' networks, and the settings behind them.

        This is for the estimate of memory. `state` counts the numbers of the global state, but for
        images, and `actions` those of each agent's action, with choices one-hot.
        """
        return 0, {}

    def complete(self, policy: PolicySettings) -> PolicySettings:
        """Return the policy's settings, with whatever follows for them from these."""
        return policy

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        """Yield a fault for each setting that cannot go with another. A run is refused for it."""
        yield from ()

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        """Yield a fault for each setting that has no effect. A run warns of it, and goes on."""
        yield from ()


class SdeSettings(AlgorithmSettings):
    """For how long state-dependent exploration holds its noise."""

    sde_sample_freq: Annotated[Integer, Field(ge=-1)] = setting(
        -1, "steps for which gSDE holds its noise; -1 draws it only after each round of learning"
    )

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if not policy.explores_by_state:
            yield from unused(self, ["sde_sample_freq"], "use_sde: true")


class CollectorSettings(SdeSettings):
    """The settings of an actor-critic that learns from rollouts, as a `Collector` gathers them."""

    n_steps: Count = setting(2048, "steps of each env in a rollout")
    gae_lambda: Proportion = setting(0.95, "GAE's lambda")


class RolloutSettings(CollectorSettings):
    """The same for one loss that trains both the actor and the critic."""

    ent_coef: Weight = setting(0.0, "the weight of the entropy, which may be a schedule")
    vf_coef: NonNegative = setting(0.5, "the weight of the value loss")
    max_grad_norm: Positive = setting(0.5, "the limit on the gradient's norm")

"""A2C's settings, with the names and defaults of Stable-Baselines3."""

from collections.abc import Iterator
from pathlib import Path

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    ActorCriticSettings,
    Count,
    Fault,
    PolicySettings,
    Positive,
    Proportion,
    RolloutSettings,
    Schedule,
    setting,
    unused,
)


class A2CSettings(RolloutSettings):
    """The settings of A2C."""

    learning_rate: Schedule = 7e-4
    n_steps: Count = 5
    gae_lambda: Proportion = 1.0
    normalize_advantage: bool = setting(False, "standardise the advantages of each rollout")
    use_rms_prop: bool = setting(True, "RMSprop, unless `policy_kwargs` names an optimiser")
    rms_prop_eps: Positive = setting(1e-5, "its `eps`")

    def complete(self, policy: PolicySettings) -> PolicySettings:
        """Return the policy's settings with the optimiser that `use_rms_prop` stands for."""
        if not self._chooses_the_optimiser(policy):
            return policy
        arguments = {"alpha": 0.99, "eps": self.rms_prop_eps}
        chosen = {"optimizer_class": "RMSprop", "optimizer_kwargs": arguments}
        network = policy.policy_kwargs.model_copy(update=chosen)
        return policy.model_copy(update={"policy_kwargs": network})

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if self._chooses_the_optimiser(policy) and policy.policy_kwargs.optimizer_kwargs:
            fault = "use_rms_prop would replace them. Name an optimizer_class beside them"
            yield ("policy_kwargs", "optimizer_kwargs"), fault
        arguments = self.complete(policy).policy_kwargs.optimizer_kwargs or {}
        if arguments.get("eps") != self.rms_prop_eps:
            needed = "use_rms_prop: true, or beside an optimizer_class"
            yield from unused(self, ["rms_prop_eps"], needed)

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if not self.use_rms_prop and policy.policy_kwargs.optimizer_class.startswith("RMSprop"):
            yield ("use_rms_prop",), "it has no effect, as policy_kwargs names an optimizer_class"

    def _chooses_the_optimiser(self, policy: PolicySettings) -> bool:
        return self.use_rms_prop and "optimizer_class" not in policy.policy_kwargs.model_fields_set


A2C = Record(
    "a2c",
    "touchline.algorithms.a2c.a2c:A2C",
    A2CSettings,
    ActorCriticSettings,
    Traits(teams=True, rollouts=True, log_interval=100, turns=True, exchange="either"),
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="PPO, A2C and teams",
)
RECORDS = [A2C]

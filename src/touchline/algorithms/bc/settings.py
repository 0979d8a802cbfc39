"""The settings of behaviour cloning."""

from collections.abc import Iterator
from pathlib import Path

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    ActorCriticSettings,
    AlgorithmSettings,
    Count,
    Fault,
    NonNegative,
    Number,
    PolicySettings,
    Proportion,
    Schedule,
    Weight,
    setting,
    unused,
)


class BCSettings(AlgorithmSettings):
    """The settings of behaviour cloning. A step of its run is an update."""

    for_box_actions = ("min_log_std",)

    learning_rate: Schedule = setting("lin_3e-3", "a number or a schedule")
    gamma: Proportion = setting(
        0.99, "the discount of the returns that the critic fits. Use that of the run that goes on"
    )
    batch_size: Count = setting(256, "demonstrated steps in an update")
    ent_coef: Weight = setting(0.0, "the weight of the entropy, which may be a schedule")
    vf_coef: NonNegative = setting(
        0.5, "the weight of the value loss, in units of an untrained critic's; 0 fits no critic"
    )
    min_log_std: Number = setting(
        -2.0, "the least log deviation of Box actions, so that a run that goes on still explores"
    )

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if policy.is_recurrent:
            reason = "bc learns from single steps. For a history, use frame_stack"
            yield ("policy_kwargs", "gru_hidden_size"), reason
        if policy.explores_by_state:
            yield ("use_sde",), "bc cannot clone a policy with state-dependent exploration"

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if not self.vf_coef:
            yield from unused(self, ["gamma"], "a vf_coef above 0")


BC = Record(
    "bc",
    "touchline.algorithms.bc.bc:BC",
    BCSettings,
    ActorCriticSettings,
    Traits(offline=True, log_interval=100, exchange=None),
    defaults={"normalize_values": True, "eval_freq": 2_000},
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="Behaviour cloning",
)
RECORDS = [BC]

"""TRPO's settings, with the names and defaults of sb3-contrib."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    ActorCriticSettings,
    CollectorSettings,
    Count,
    Fault,
    NonNegative,
    PolicySettings,
    Positive,
    Schedule,
    setting,
)


class TRPOSettings(CollectorSettings):
    """The settings of TRPO."""

    learning_rate: Schedule = setting(1e-3, "the critic's: a number or a schedule")
    batch_size: Count | None = setting(
        128, "steps in a minibatch of the critic; none is the whole rollout"
    )
    n_critic_updates: Count = setting(10, "the critic's passes over a rollout")
    normalize_advantage: bool = setting(True, "standardise the advantages that the actor sees")
    target_kl: Positive = setting(
        0.01, "the limit on a step's mean KL; for a Box or switches, on that of one number"
    )
    sub_sampling_factor: Count = setting(
        1, "the actor learns from one step in this many, chosen at random"
    )
    cg_max_steps: Count = setting(15, "iterations of conjugate gradients, to find the direction")
    cg_damping: NonNegative = setting(0.1, "added to the diagonal of the Fisher matrix")
    line_search_max_iter: Count = setting(10, "lengths of step tried before the actor stays put")
    line_search_shrinking_factor: Annotated[Positive, Field(lt=1)] = setting(
        0.8, "each length, as a share of the one before"
    )

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if policy.is_recurrent:
            yield ("policy_kwargs", "gru_hidden_size"), "trpo has no memory. Use --algo ppo"
        if self.normalize_advantage and self.n_steps * n_envs <= self.sub_sampling_factor:
            fault = "it leaves the actor one step of a rollout, and normalize_advantage needs more"
            yield ("sub_sampling_factor" if self.sub_sampling_factor > 1 else "n_steps",), fault

    def largest_batch(self, n_envs: int) -> int:
        return self.n_steps * n_envs // self.sub_sampling_factor  # the actor's


TRPO = Record(
    "trpo",
    "touchline.algorithms.trpo.trpo:TRPO",
    TRPOSettings,
    ActorCriticSettings,
    Traits(teams=True, rollouts=True, turns=True, exchange="rollouts"),
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="TRPO",
)
RECORDS = [TRPO]

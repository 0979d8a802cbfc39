"""PPO's settings, with the names and defaults of Stable-Baselines3."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    ActorCriticSettings,
    Count,
    Fault,
    PolicySettings,
    Positive,
    RolloutSettings,
    Schedule,
    Weight,
    one_message,
    setting,
    unused,
)

# True standardises each minibatch, as SB3 does. Where rewards are rare, "rollout" is steadier.
AdvantageScope = Annotated[
    bool | Literal["rollout"], one_message("expected true, false or rollout")
]


class PPOSettings(RolloutSettings):
    """The settings of PPO and its variants."""

    batch_size: Count | None = setting(64, "steps in a minibatch; none is the whole rollout")
    n_epochs: Count = setting(10, "passes over a rollout")
    clip_range: Schedule = setting(
        0.2, "the limit on the probability ratio, which may be a schedule"
    )
    clip_range_vf: Schedule | None = setting(
        None, "the limit on the change of a value, which may be a schedule"
    )
    normalize_advantage: AdvantageScope = setting(
        True, "in each minibatch; or once a `rollout`; or false"
    )
    target_kl: Positive | None = setting(
        None,
        "end the epochs when a minibatch's KL passes 1.5 times this. It costs a forward pass an "
        "update",
    )
    log_barrier_coef: Weight | None = setting(
        None,
        "the weight of a loss that keeps every discrete action possible, which may be a schedule",
    )
    huber_delta: Positive | None = setting(
        None, "MAPPO's value loss: the larger Huber loss, clipped or not"
    )
    critic_learning_rate: Schedule | None = setting(None, "a rate of its own for the critic")
    critic_max_grad_norm: Positive | None = setting(
        None, "clip the critic's gradient by itself, to this"
    )
    chunk_length: Count | None = setting(
        10,
        "with a GRU or an LSTM, the most steps that learning looks back over; none is a "
        "minibatch or a rollout",
    )
    learn_while_collecting: bool = setting(
        False,
        "learn from each rollout in a thread while the next is collected, by a policy that is "
        "one round of updates behind",
    )

    @property
    def uses_spare_cores(self) -> bool:
        return self.learn_while_collecting

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if not policy.is_recurrent:
            yield from unused(self, ["chunk_length"], "a GRU or an LSTM")


PPO = Record(
    "ppo",
    "touchline.algorithms.ppo.ppo:PPO",
    PPOSettings,
    ActorCriticSettings,
    Traits(teams=True, rollouts=True, turns=True, exchange="either"),
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="PPO, A2C and teams",
)
RECORDS = [PPO]

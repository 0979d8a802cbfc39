"""Proximal policy optimisation (Schulman et al., 2017), with the settings and defaults of Stable-Baselines3.

Recurrent PPO, and MAPPO and IPPO (Yu et al., 2022), are the same algorithm under other defaults.
"""

import logging
import math
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Literal

import torch
from torch import Tensor
from torch.nn import functional

from touchline.algorithms.protocol import Plan, mean_figures
from touchline.base.errors import InputError
from touchline.base.fields import Count, Positive, one_message
from touchline.learning.actor_critic import ActorCritic
from touchline.learning.background import Background
from touchline.learning.collector import Collector, RolloutSettings
from touchline.learning.distributions import Categorical
from touchline.learning.feed import Feed
from touchline.learning.optimisers import Part
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.returns import masked_mean, standardised
from touchline.learning.rollout import chunk_shape, minibatches
from touchline.learning.schedules import Schedule, Weight, value_at
from touchline.learning.state import Parts
from touchline.learning.updater import Coefficients
from touchline.learning.view import view_in

logger = logging.getLogger("touchline")

FIGURES = (
    "loss",
    "policy_gradient_loss",
    "value_loss",
    "entropy_loss",
    "approx_kl",
    "clip_fraction",
)
SCHEDULES = (
    "learning_rate",
    "critic_learning_rate",
    "clip_range",
    "clip_range_vf",
    "ent_coef",
    "log_barrier_coef",
)
_LARGEST_IMPORTANCE = 2.0  # so that one unlikely action cannot outweigh its minibatch

# True standardises each minibatch, as SB3 does. Where rewards are rare, "rollout" is steadier.
AdvantageScope = Annotated[
    bool | Literal["rollout"], one_message("expected true, false or rollout")
]


class PPOSettings(RolloutSettings):
    batch_size: Count | None = 64  # steps in a minibatch; none is the whole rollout
    n_epochs: Count = 10  # passes over a rollout
    clip_range: Schedule = 0.2  # the limit on the probability ratio, which may be a schedule
    clip_range_vf: Schedule | None = (
        None  # the limit on the change of a value, which may be a schedule
    )
    normalize_advantage: AdvantageScope = True  # in each minibatch; or once a `rollout`; or false
    # End the epochs when a minibatch's KL passes 1.5 times this. It costs a forward pass an update.
    target_kl: Positive | None = None
    # The weight of a loss that keeps every discrete action possible, which may be a schedule.
    log_barrier_coef: Weight | None = None
    huber_delta: Positive | None = None  # MAPPO's value loss: the larger Huber loss, clipped or not
    critic_learning_rate: Schedule | None = None  # a rate of its own for the critic
    critic_max_grad_norm: Positive | None = None  # clip the critic's gradient by itself, to this
    # With a GRU or an LSTM, the most steps that learning looks back over; none is a minibatch or a rollout.
    chunk_length: Count | None = 10
    # Learn from each rollout in a thread while the next is collected, by a policy that is one round of updates behind.
    learn_while_collecting: bool = False


LSTM_DEFAULTS = {"n_steps": 128, "batch_size": 128, "chunk_length": None}
_TEAM_NETWORK = {
    "activation_fn": "ReLU",
    "layer_norm": True,
    "input_layer_norm": True,
    "share_features_extractor": False,
}
IPPO_DEFAULTS = {
    "learning_rate": 5e-4,
    "n_steps": 200,
    "batch_size": None,
    "n_epochs": 15,
    "normalize_advantage": "rollout",
    "ent_coef": 0.01,
    "vf_coef": 1.0,
    "clip_range_vf": 0.2,
    "huber_delta": 10.0,
    "normalize_values": True,
    "max_grad_norm": 10.0,
    "critic_max_grad_norm": 10.0,
    "policy_kwargs": _TEAM_NETWORK,
}
MAPPO_DEFAULTS = IPPO_DEFAULTS | {"critic_input": "state"}
RMAPPO_DEFAULTS = MAPPO_DEFAULTS | {"policy_kwargs": _TEAM_NETWORK | {"gru_hidden_size": 64}}


def ppo_loss(
    settings: PPOSettings, network: ActorCritic, samples: Tensors, now: Tensors
) -> tuple[Tensor, Tensor]:
    """The loss on a minibatch of columns [sample, row, ...], and the `FIGURES`. `now` holds the schedules' values."""
    batch = {name: column.flatten(0, 1) for name, column in samples.items()}
    mean = partial(masked_mean, counted=batch["present"])

    outputs, values, _ = network(view_in(batch))
    log_probs, entropy = network.distribution.log_prob_and_entropy(outputs, batch["actions"])

    advantages = batch["advantages"]
    if settings.normalize_advantage is True:
        advantages = standardised(advantages, batch["present"])

    log_ratio = log_probs - batch["log_probs"]
    ratio, clip = log_ratio.exp(), now["clip_range"]
    policy_loss = -mean(
        torch.minimum(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip))
    )

    errors = value_errors(
        values, batch["values"], batch["returns"], now.get("clip_range_vf"), settings.huber_delta
    )
    value_loss = masked_mean(errors, batch["valued"])

    entropy_loss = -mean(entropy)
    loss = policy_loss + now["ent_coef"] * entropy_loss + settings.vf_coef * value_loss
    if "log_barrier_coef" in now:
        loss = loss + now["log_barrier_coef"] * mean(network.distribution.log_barrier(outputs))  # type: ignore[operator]
    approx_kl, clipped = mean(ratio - 1 - log_ratio), mean((ratio - 1).abs() > clip)
    return loss, torch.stack([loss, policy_loss, value_loss, entropy_loss, approx_kl, clipped])


def value_errors(
    values: Tensor, old: Tensor, returns: Tensor, clip: Tensor | None, delta: float | None
) -> Tensor:
    """All [row]. SB3's: the clipped value's squared error. MAPPO's: the larger Huber loss, clipped or not."""
    clipped = values if clip is None else old + (values - old).clamp(-clip, clip)
    if delta is None:
        return (clipped - returns).square()
    return torch.maximum(
        *(functional.huber_loss(v, returns, "none", delta) for v in (values, clipped))
    )


@torch.no_grad()
def reanchored(network: ActorCritic, data: Tensors, at_once: int) -> Tensors:
    """Columns [sample, row, ...] that an older policy collected, as if `network` had (Hilton et al., 2022).

    Clipping then limits this round's change alone, of the values too. The advantages carry the importance weights.
    """
    parts, values = [], []
    for start in range(0, len(data["actions"]), at_once):
        batch = {
            name: column[start : start + at_once].flatten(0, 1) for name, column in data.items()
        }
        outputs, predicted, _ = network(view_in(batch))
        parts.append(network.distribution.log_prob_and_entropy(outputs, batch["actions"])[0])
        values.append(predicted)
    log_probs = torch.cat(parts).view_as(data["log_probs"])
    weights = (log_probs - data["log_probs"]).exp().clamp(max=_LARGEST_IMPORTANCE)
    return data | {
        "log_probs": log_probs,
        "values": torch.cat(values).view_as(data["values"]),
        "advantages": data["advantages"] * weights,
    }


class PPO:
    def __init__(self, settings: PPOSettings, policy: Policy, feed: Feed, plan: Plan) -> None:
        assert isinstance(policy.network, ActorCritic)
        self.settings, self.policy = settings, policy
        self._background = (
            Background(policy.network, policy.value_scale)
            if settings.learn_while_collecting
            else None
        )
        self.network = network = self._background.network if self._background else policy.network
        self.collector = Collector(settings, policy, feed, plan.n_envs, plan.seed, plan.acting)
        self.act, self.record = self.collector.act, self.collector.record

        rollout_size = settings.n_steps * plan.n_envs
        self.batch_size = min(settings.batch_size or rollout_size, rollout_size)
        if settings.normalize_advantage is True and self.batch_size * network.team.size == 1:
            raise InputError(
                "normalize_advantage needs a batch_size, and a rollout, of more than one step."
            )
        if settings.log_barrier_coef is not None and not isinstance(
            network.distribution, Categorical
        ):
            raise InputError("log_barrier_coef needs Discrete or MultiDiscrete actions.")
        self._chunk_length = (
            (settings.chunk_length or self.batch_size) if network.is_recurrent else 1
        )
        samples = chunk_shape(settings.n_steps, self._chunk_length)[0] * plan.n_envs
        self._samples_in_batch = math.ceil(samples * self.batch_size / rollout_size)
        rollouts = math.ceil(plan.n_timesteps / rollout_size)
        if rollouts == 1 and value_at(settings.learning_rate, 1.0) == 0:
            logger.warning(
                "This run is one rollout long, and by its end the learning rate is 0: it learns nothing."
            )
        updates = rollouts * settings.n_epochs * math.ceil(samples / self._samples_in_batch)

        loss, parts = partial(ppo_loss, settings), self._parts()
        self.updaters = [
            plan.updater(
                policy,
                network,
                loss,
                parts,
                batch_size=self.batch_size,
                updates=updates,
                adam_eps=1e-5,
            )
        ]
        self.state = Parts(
            collector=self.collector, background=self._background, updater=self.updaters[0]
        )

    @property
    def ready(self) -> bool:
        return self.collector.is_full

    def learn(self, done: float) -> dict[str, float]:
        settings = self.settings
        learner_scale = self._background.next_scale() if self._background else None
        data, report = self.collector.take(
            self._chunk_length, settings.normalize_advantage == "rollout", learner_scale
        )
        schedules = {name: getattr(settings, name) for name in SCHEDULES}
        scheduled = {
            name: value_at(schedule, done)
            for name, schedule in schedules.items()
            if schedule is not None
        }
        order = (
            len(data["actions"]),
            self._samples_in_batch,
            settings.n_epochs,
            self.collector.generator,
        )
        batches = minibatches(*order, self.policy.device)
        if self._background is None:
            return report | self._update(data, batches, scheduled)

        figures = self._background.hand_over()
        drawn = list(batches)  # now, as acting shares the generator

        def lesson() -> dict[str, float]:
            return self._update(
                reanchored(self.network, data, self._samples_in_batch), drawn, scheduled
            )

        # Tracing, CUDA graphs and a user's dropout all use state that the whole process shares.
        is_thread_safe = not (
            self.updaters[0].compiled or self.policy.settings.policy_kwargs.own_encoder
        )
        self._background.begin(lesson, is_thread_safe, learner_scale)
        return report | (self._background.hand_over() if done >= 1 else figures)

    def _update(
        self, data: Tensors, batches: Iterable[Tensor], scheduled: dict[str, float]
    ) -> dict[str, float]:
        (updater,), history, target_kl = self.updaters, [], self.settings.target_kl
        now = Coefficients(scheduled, self.policy.device)
        with updater.training():
            for rows in batches:
                if target_kl is not None:
                    figures = updater.measure(data, rows, now)
                    if figures[FIGURES.index("approx_kl")] > 1.5 * target_kl:
                        history.append(figures)
                        break
                history.append(updater(data, rows, now))
        return mean_figures(FIGURES, history) | self.network.distribution.figures() | scheduled

    def _parts(self) -> list[Part]:
        settings, weights = self.settings, list(self.network.parameters())
        if settings.critic_learning_rate is None and settings.critic_max_grad_norm is None:
            return [Part(weights, "learning_rate", settings.max_grad_norm)]
        critic = self.network.critic_weights()
        rate = "learning_rate" if settings.critic_learning_rate is None else "critic_learning_rate"
        return [
            Part(
                [weight for weight in weights if weight not in set(critic)],
                "learning_rate",
                settings.max_grad_norm,
            ),
            Part(critic, rate, settings.critic_max_grad_norm or settings.max_grad_norm),
        ]

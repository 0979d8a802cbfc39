"""Proximal policy optimisation (Schulman et al., 2017), as Stable-Baselines3 has it."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from touchline.algorithms import Plan, RolloutLearner
from touchline.algorithms.ppo import settings as ppo_settings
from touchline.parts.experience import (
    Feed,
    RolloutBatch,
    Samples,
    chunk_shape,
    current_ranks,
    masked_mean,
    minibatches,
    standardised,
)
from touchline.parts.networks import ActorCritic, Tensors
from touchline.parts.optimise import InTurn, Lagging, Updater, WeightGroup
from touchline.parts.settings import InputError

_LARGEST_IMPORTANCE = 2.0  # so that one unlikely action cannot outweigh its minibatch

logger = logging.getLogger("touchline")


class PPO(RolloutLearner[ActorCritic], record=ppo_settings.PPO):
    """Collects a rollout, and then makes epochs of clipped updates on its minibatches.

    A subclass most often overrides `loss` or `on_rollout`.
    """

    pure = True
    Network = ActorCritic
    settings: ppo_settings.PPOSettings
    _earlier_names = {"background": "turns"}  # noqa: RUF012

    def __init__(self, settings: ppo_settings.PPOSettings, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, feed, plan)
        self.turns = (
            Lagging(self.policy) if settings.learn_while_collecting else InTurn(self.policy)
        )
        self.network = self.turns.network

        self.rollout_size = settings.n_steps * plan.n_envs
        self.batch_size = min(settings.batch_size or self.rollout_size, self.rollout_size)
        self.chunk_length = 1
        if self.network.is_recurrent:
            self.chunk_length = settings.chunk_length or self.batch_size
        samples = chunk_shape(settings.n_steps, self.chunk_length)[0] * plan.n_envs
        rollouts = math.ceil(plan.n_timesteps / self.rollout_size)
        updates_in_epoch = math.ceil(samples / self._samples_in_batch(samples))
        self.planned_updates = rollouts * settings.n_epochs * updates_in_epoch
        self._check(rollouts)
        self.updater = self.make_updater(
            self.loss, self.weight_groups(), name="loss", adam_eps=1e-5
        )
        self.updater.reports_itself = True  # in `update`, which may still be at work in a thread

    def learn(self, progress: float) -> dict[str, float]:
        samples, critic_metrics = self.collector.take(
            self.chunk_length,
            standardise=self.settings.normalize_advantage == "rollout",
            value_scale=self.turns.next_value_scale(),
        )
        size = self._samples_in_batch(len(samples) * current_ranks().shards)
        epochs = self.settings.n_epochs
        order: Any = minibatches(len(samples), size, epochs, self.generator, self.device)
        order = self.collector.trimmed(order, samples)
        if self.turns.lags:
            order = list(order)  # drawn now, as acting goes on with the same generator
        updates = partial(self.update, samples, order, self.coefficients(progress))
        # Tracing, CUDA graphs and a user's dropout all use state that the whole process shares.
        may_use_thread = self.is_pure and not self.updater.compiled
        metrics = self.turns.run(updates, is_last=progress >= 1, may_use_thread=may_use_thread)
        return critic_metrics | metrics

    def update(
        self, samples: Samples, order: Sequence[Tensor], coefficients: Mapping[str, float]
    ) -> dict[str, float]:
        """Make an update for each minibatch's indices in `order`, and return the mean metrics."""
        if self.turns.lags:
            samples = reanchored(self.network, samples, self._samples_in_batch(len(samples)))
        update_within_kl(self.updater, samples, order, coefficients, self.settings.target_kl)
        return self.updater.take_means() | self.network.distribution.metrics() | dict(coefficients)

    def loss(self, batch: RolloutBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the loss on a minibatch, and its metrics. All are 0-d."""
        settings = self.settings
        distribution = self.network.distribution
        mean = partial(masked_mean, counted=batch.present)

        outputs, values = self.outputs_and_values(batch)
        log_probs, entropy = distribution.log_prob_and_entropy(outputs, batch.actions)

        advantages = batch.advantages
        if settings.normalize_advantage is True:
            advantages = standardised(advantages, batch.present)

        policy_loss, ratio_metrics = clipped_loss(
            log_probs - batch.log_probs, advantages, batch.present, coefficients["clip_range"]
        )

        value_clip = coefficients.get("clip_range_vf")
        errors = value_errors(values, batch.values, batch.returns, value_clip, settings.huber_delta)
        value_loss = masked_mean(errors, batch.valued)

        entropy_loss = -mean(entropy)
        loss = policy_loss + coefficients["ent_coef"] * entropy_loss + settings.vf_coef * value_loss
        if "log_barrier_coef" in coefficients:
            loss = loss + coefficients["log_barrier_coef"] * mean(distribution.log_barrier(outputs))
        return loss, {
            "policy_gradient_loss": policy_loss,
            "value_loss": value_loss,
            "entropy_loss": entropy_loss,
            **ratio_metrics,
        }

    def outputs_and_values(self, batch: RolloutBatch) -> tuple[Tensor, Tensor]:
        """Return what the distribution reads, [row, width], and the critic's values."""
        outputs, values, _ = self.network(batch.view)
        return outputs, values

    def weight_groups(self) -> list[WeightGroup]:
        """Return what the loss trains: the whole network, with the critic apart if that is set."""
        settings = self.settings
        weights = list(self.network.parameters())
        if settings.critic_learning_rate is None and settings.critic_max_grad_norm is None:
            return [WeightGroup(weights, "learning_rate", settings.max_grad_norm)]
        critic = self.network.critic_weights()
        others = [weight for weight in weights if weight not in set(critic)]
        rate = "learning_rate" if settings.critic_learning_rate is None else "critic_learning_rate"
        return [
            WeightGroup(others, "learning_rate", settings.max_grad_norm),
            WeightGroup(critic, rate, settings.critic_max_grad_norm or settings.max_grad_norm),
        ]

    def _samples_in_batch(self, samples: int) -> int:
        """A minibatch is the same share of the samples as `batch_size` is of the rollout."""
        return math.ceil(samples * self.batch_size / self.rollout_size)

    def _check(self, rollouts: int) -> None:
        settings = self.settings
        if settings.normalize_advantage is True and self.batch_size * self.network.team.size == 1:
            raise InputError(
                "normalize_advantage needs a batch_size, and a rollout, of more than one step."
            )
        if settings.log_barrier_coef is not None and not self.network.distribution.options:
            raise InputError("log_barrier_coef needs Discrete or MultiDiscrete actions.")
        if rollouts == 1 and settings.scheduled(1.0)["learning_rate"] == 0:
            logger.warning(
                "This run is one rollout long, and by its end the learning rate is 0: it learns "
                "nothing."
            )


def update_within_kl(
    updater: Updater,
    samples: Samples,
    order: Iterable[Tensor],
    coefficients: Mapping[str, float],
    target_kl: float | None,
) -> None:
    """Make an update for each minibatch in `order`, until one's KL passes 1.5 `target_kl`."""
    for rows in order:
        if target_kl is not None:
            metrics = updater.measure(samples, coefficients, rows)
            if metrics["approx_kl"] > 1.5 * target_kl:
                updater.log(metrics)
                break
        updater(samples, coefficients, rows)


def clipped_loss(
    log_ratio: Tensor, advantages: Tensor, present: Tensor, clip: Tensor
) -> tuple[Tensor, Tensors]:
    """Return PPO's policy loss, and how far the policy has moved. All but `clip` are [row]."""
    ratio = log_ratio.exp()
    objective = torch.minimum(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip))
    return -masked_mean(objective, present), {
        "approx_kl": masked_mean(ratio - 1 - log_ratio, present),
        "clip_fraction": masked_mean((ratio - 1).abs() > clip, present),
    }


def value_errors(
    values: Tensor, old: Tensor, returns: Tensor, clip: Tensor | None, huber_delta: float | None
) -> Tensor:
    """Return each value's error. All tensors but the 0-d `clip` are [row].

    SB3's is the clipped value's squared error. MAPPO's is the larger Huber loss, clipped or not.
    """
    clipped = values if clip is None else old + (values - old).clamp(-clip, clip)
    if huber_delta is None:
        return (clipped - returns).square()
    unclipped_error = functional.huber_loss(values, returns, "none", huber_delta)
    clipped_error = functional.huber_loss(clipped, returns, "none", huber_delta)
    return torch.maximum(unclipped_error, clipped_error)


@torch.no_grad()
def reanchored(network: ActorCritic, samples: Samples, at_once: int) -> Samples:
    """Return samples of an older policy as if `network` had collected them (Hilton et al., 2022).

    Clipping then limits this round's change alone, of the values too. The advantages carry the
    importance weights.
    """
    log_probs = []
    values = []
    for rows in samples.all_rows().split(at_once):
        batch = samples.minibatch(rows)
        prediction = network(batch.view)
        chosen, _ = network.distribution.log_prob_and_entropy(prediction.outputs, batch.actions)
        log_probs.append(chosen)
        values.append(prediction.values)
    new_log_probs = torch.cat(log_probs).view_as(samples.log_probs)
    importance = (new_log_probs - samples.log_probs).exp().clamp(max=_LARGEST_IMPORTANCE)
    return Samples(samples.columns).add(
        log_probs=new_log_probs,
        values=torch.cat(values).view_as(samples.values),
        advantages=samples.advantages * importance,
    )

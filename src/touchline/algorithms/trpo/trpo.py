"""Trust region policy optimisation (Schulman et al., 2015), as sb3-contrib has it."""

import math

import torch
from torch import Tensor

from touchline.algorithms import Plan, RolloutLearner
from touchline.algorithms.trpo import settings as trpo_settings
from touchline.algorithms.trpo.trust_region import TrustRegion
from touchline.parts.experience import (
    Feed,
    RolloutBatch,
    Samples,
    current_ranks,
    masked_mean,
    minibatches,
    standardised,
)
from touchline.parts.networks import ActorCritic, Tensors


class TRPO(RolloutLearner[ActorCritic], record=trpo_settings.TRPO):
    """Moves the actor once for each rollout, within a limit on the KL, and then fits the critic.

    A subclass most often overrides `objective`, `critic_loss` or `on_rollout`.
    """

    pure = True
    Network = ActorCritic
    settings: trpo_settings.TRPOSettings

    def __init__(self, settings: trpo_settings.TRPOSettings, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, feed, plan)
        rollout_size = self.rollout_size = settings.n_steps * plan.n_envs
        self.batch_size = min(settings.batch_size or rollout_size, rollout_size)
        updates_in_round = settings.n_critic_updates * math.ceil(rollout_size / self.batch_size)
        self.planned_updates = math.ceil(plan.n_timesteps / rollout_size) * updates_in_round

        self.trust_region = TrustRegion(self.actor_weights(), settings, self.generator)
        self.critic_updater = self.make_updater(
            self.critic_loss, self.critic_weights(), name="value_loss", adam_eps=1e-5
        )

    def learn(self, progress: float) -> dict[str, float]:
        samples, critic_metrics = self.collector.take(
            chunk_length=1, standardise=False, value_scale=self.policy.value_scale
        )
        coefficients = self.coefficients(progress)
        actor_metrics = self.update_actor(self._actors_batch(samples))
        epochs = self.settings.n_critic_updates
        # A turn-based rollout varies in length, and a minibatch stays the same share of it.
        all_samples = len(samples) * current_ranks().shards
        size = math.ceil(all_samples * self.batch_size / self.rollout_size)
        for rows in minibatches(len(samples), size, epochs, self.generator, self.device):
            self.critic_updater(samples, coefficients, rows)
        return actor_metrics | critic_metrics | self.network.distribution.metrics() | coefficients

    def update_actor(self, batch: RolloutBatch) -> dict[str, float]:
        """Make the actor's one step on the whole batch, and return its metrics."""
        if self.settings.normalize_advantage:
            batch.advantages = standardised(batch.advantages, batch.present)
        distribution = self.network.distribution
        view = batch.view
        with torch.no_grad():
            old = distribution.describe(self.network.act(view)[0])

        def measure() -> tuple[Tensor, Tensor]:
            outputs, _ = self.network.act(view)
            # As in sb3-contrib, this is the reverse of the paper's KL, and a mean over a Box.
            divergences = distribution.divergences(distribution.describe(outputs), old).mean(1)
            return self.objective(batch, outputs), masked_mean(divergences, batch.present)

        return self.trust_region.step(measure)

    def objective(self, batch: RolloutBatch, outputs: Tensor) -> Tensor:
        """Return what the actor maximises, 0-d, from its outputs [row, width] for the batch."""
        log_probs, _ = self.network.distribution.log_prob_and_entropy(outputs, batch.actions)
        ratio = (log_probs - batch.log_probs).exp()
        return masked_mean(batch.advantages * ratio, batch.present)

    def critic_loss(self, batch: RolloutBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the critic's loss on a minibatch, and its metrics."""
        values, _ = self.network.value(batch.view)
        return masked_mean((values - batch.returns).square(), batch.valued), {}

    def critic_weights(self) -> list[Tensor]:
        """Return what `critic_loss` trains. It leaves a shared encoder to the trust region."""
        return self.network.critic_weights()

    def actor_weights(self) -> list[Tensor]:
        """Return what the trust region moves: all the rest."""
        critic = set(self.critic_weights())
        return [weight for weight in self.network.parameters() if weight not in critic]

    def _actors_batch(self, samples: Samples) -> RolloutBatch:
        factor = self.settings.sub_sampling_factor
        if factor == 1:
            return samples.minibatch(samples.all_rows())
        rows = torch.tensor(self.generator.permutation(len(samples))[::factor])
        return samples.minibatch(self.policy.moved(rows))

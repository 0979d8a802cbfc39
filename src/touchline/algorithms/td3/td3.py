"""Twin delayed DDPG (Fujimoto et al., 2018), as Stable-Baselines3 has it."""

import torch
from torch import Tensor

from touchline.algorithms import ExplorerLearner, Plan
from touchline.algorithms.td3 import settings as td3_settings
from touchline.parts.experience import Feed, ReplayBatch
from touchline.parts.networks import ContinuousControl, Tensors
from touchline.parts.optimise import Target


class TD3(ExplorerLearner[ContinuousControl], record=td3_settings.TD3):
    """Fits critics to the least of their targets' values, and less often the actor to the first."""

    pure = True
    Network = ContinuousControl
    settings: td3_settings.TD3Settings
    _earlier_names = {"critic": "critic_updater", "actor": "actor_updater"}  # noqa: RUF012

    def __init__(self, settings: td3_settings.TD3Settings, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, feed, plan)
        self.target = Target(self.network)
        self.critic_updater = self.make_updater(
            self.critic_loss, self.critic_weights(), name="critic_loss"
        )
        self.actor_updater = self.make_updater(
            self.actor_loss, self.actor_weights(), name="actor_loss"
        )

    def learn(self, progress: float) -> dict[str, float]:
        coefficients = self.coefficients(progress)
        noise = {"next_noise": self.network.actor.size}
        for data, rows in self.explorer.replay.batches(progress, noise):
            self.critic_updater(data, coefficients, rows)
            if self.critic_updater.count % self.settings.policy_delay == 0:
                self.actor_updater(data, coefficients, rows)
                self.target.follow(self.settings.tau)
        return coefficients

    def critic_loss(self, batch: ReplayBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the critics' loss on a minibatch, and its metrics."""
        with torch.no_grad():
            target = self.target.copy
            next_observations = batch.next_view.observations
            limit = self.settings.target_noise_clip
            smoothing = (self.settings.target_policy_noise * batch.next_noise).clamp(-limit, limit)
            actions = (target.actor(next_observations) + smoothing).clamp(-1, 1)
            next_values = target.critics(next_observations, actions).amin(0)
            targets = batch.rewards[:, None] + batch.discounts[:, None] * next_values
        values = self.network.critics(batch.view.observations, batch.actions)
        return (values - targets).square().mean((1, 2)).sum(), {}

    def actor_loss(self, batch: ReplayBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the actor's loss on a minibatch, and its metrics."""
        observations = batch.view.observations
        actions = self.network.actor(observations)
        return -self.network.critics(observations, actions, first_only=True).mean(), {}

    def critic_weights(self) -> list[Tensor]:
        """Return what `critic_loss` trains."""
        return self.network.critics.own_weights()

    def actor_weights(self) -> list[Tensor]:
        """Return what `actor_loss` trains."""
        return list(self.network.actor.parameters())


class DDPG(TD3, record=td3_settings.DDPG):
    """TD3 with one critic, no delay and no smoothing (Lillicrap et al., 2016)."""

    pure = True

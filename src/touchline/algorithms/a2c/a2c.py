"""Advantage actor-critic (Mnih et al., 2016), as Stable-Baselines3 has it."""

import math

from torch import Tensor

from touchline.algorithms import Plan, RolloutLearner
from touchline.algorithms.a2c import settings as a2c_settings
from touchline.parts.experience import Feed, RolloutBatch, masked_mean
from touchline.parts.networks import ActorCritic, Tensors


class A2C(RolloutLearner[ActorCritic], record=a2c_settings.A2C):
    """Makes one update on each short rollout."""

    pure = True
    Network = ActorCritic
    settings: a2c_settings.A2CSettings

    def __init__(self, settings: a2c_settings.A2CSettings, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, feed, plan)
        self.batch_size = settings.n_steps * plan.n_envs
        self.planned_updates = math.ceil(plan.n_timesteps / self.batch_size)
        self.updater = self.make_updater(
            self.loss, name="loss", max_grad_norm=settings.max_grad_norm, adam_eps=1e-5
        )

    def learn(self, progress: float) -> dict[str, float]:
        samples, critic_metrics = self.collector.take(
            self.settings.n_steps, self.settings.normalize_advantage, self.policy.value_scale
        )
        coefficients = self.coefficients(progress)
        self.updater(samples, coefficients)
        return critic_metrics | self.network.distribution.metrics() | coefficients

    def loss(self, batch: RolloutBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the loss on a whole rollout, and its metrics. All are 0-d."""
        outputs, values, _ = self.network(batch.view)
        log_probs, entropy = self.network.distribution.log_prob_and_entropy(outputs, batch.actions)
        policy_loss = -masked_mean(batch.advantages * log_probs, batch.present)
        value_loss = masked_mean((values - batch.returns).square(), batch.valued)
        entropy_loss = -masked_mean(entropy, batch.present)
        loss = policy_loss + coefficients["ent_coef"] * entropy_loss
        loss = loss + self.settings.vf_coef * value_loss
        return loss, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy_loss": entropy_loss,
        }

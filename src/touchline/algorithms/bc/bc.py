"""Behaviour cloning (Pomerleau, 1989), into an actor-critic from which PPO can go on."""

import torch
from torch import Tensor

from touchline.algorithms import OfflineLearner, OfflinePlan
from touchline.algorithms.bc import settings as bc_settings
from touchline.parts.experience import DemonstrationBatch, Feed
from touchline.parts.networks import ActorCritic, Gaussian, Tensors

_LEAST_VALUE_ERROR = 0.01  # for demonstrations with hardly any reward


class BC(OfflineLearner[ActorCritic], record=bc_settings.BC):
    """Makes the demonstrated actions likely, and fits the critic to the demonstrated returns.

    With an untrained critic, the first advantages of a run that goes on would be mostly its errors.
    """

    pure = True
    Network = ActorCritic
    settings: bc_settings.BCSettings

    def __init__(self, settings: bc_settings.BCSettings, feed: Feed, plan: OfflinePlan) -> None:
        super().__init__(settings, feed, plan)
        self.updater = self.make_updater(self.loss, name="loss")
        if settings.vf_coef:
            self.policy.carried["critic_gamma"] = torch.tensor(settings.gamma, dtype=torch.float64)

    def learn(self, progress: float) -> dict[str, float]:
        coefficients = self.coefficients(progress)
        self.updater(self.demonstrations.sample(self.batch_size), coefficients)
        with torch.no_grad():
            for part in self.network.distribution.modules():
                if isinstance(part, Gaussian):
                    part.log_std.clamp_(min=self.settings.min_log_std)
        return self.network.distribution.metrics() | coefficients

    def loss(self, batch: DemonstrationBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the loss on a minibatch, and its metrics. All are 0-d."""
        outputs, values, _ = self.network(batch.view)
        log_probs, entropy = self.network.distribution.log_prob_and_entropy(outputs, batch.actions)
        policy_loss = -log_probs.mean()
        entropy_loss = -entropy.mean()

        returns = batch.returns
        if self.demonstrations.has_truncations:
            with torch.no_grad():
                last_values, _ = self.network.value(batch.next_view)
            returns = returns + batch.discounts * last_values
        # In these units, the size of the rewards does not decide what a shared encoder learns.
        untrained_error = max(self.demonstrations.mean_square_return, _LEAST_VALUE_ERROR)
        value_loss = (values - returns).square().mean() / untrained_error

        loss = policy_loss + coefficients["ent_coef"] * entropy_loss
        loss = loss + self.settings.vf_coef * value_loss
        return loss, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy_loss": entropy_loss,
        }

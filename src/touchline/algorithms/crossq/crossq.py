"""CrossQ (Bhatt et al., 2024), as sb3-contrib has it."""

import torch
from torch import Tensor

from touchline.algorithms.crossq import settings as crossq_settings
from touchline.algorithms.crossq.network import CrossQNetwork
from touchline.algorithms.sac.sac import SAC
from touchline.parts.experience import Batch, ReplayBatch
from touchline.parts.networks import Tensors, batch_statistics
from touchline.parts.settings import NetworkKwargs


class CrossQ(SAC, record=crossq_settings.CROSSQ):
    """SAC with no target network. Its critics normalise each step together with the next."""

    pure = True
    Network = CrossQNetwork
    settings: crossq_settings.CrossQSettings

    def make_updaters(self) -> None:
        self.critic_updater = self.make_updater(
            self.critic_loss, self.critic_weights(), name="critic_loss"
        )
        self.actor_updater = self.make_updater(
            self.actor_loss, self.actor_weights(), name="actor_loss"
        )
        if self.temperature.log is not None:
            # It has the ordinary Adam, whatever the networks have.
            self.temperature_updater = self.make_updater(
                self.temperature_loss,
                self.temperature,
                name="ent_coef_loss",
                optimiser_settings=NetworkKwargs(),
            )

    def learn(self, progress: float) -> dict[str, float]:
        coefficients = self.coefficients(progress)
        for data, rows in self._batches_with_noise(progress):
            self.critic_updater(data, coefficients, rows)
            if self.critic_updater.count % self.settings.policy_delay == 0:
                metrics = self.actor_updater(data, coefficients, rows)
                if self.temperature.log is not None:
                    chosen = Batch({"log_probs": metrics["log_probs"]})
                    self.temperature_updater(chosen, coefficients)
        return coefficients | self.network.actor.metrics()

    def critic_loss(self, batch: ReplayBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the critics' loss on a minibatch, and its metrics. It moves their statistics."""
        observations = batch.view.observations
        next_observations = batch.next_view.observations
        with torch.no_grad():
            next_actions, log_probs = self.network.actor.sample(next_observations, batch.next_noise)

        # The next steps' rows keep their gradient, which reaches them through the statistics.
        both = {key: torch.cat([now, next_observations[key]]) for key, now in observations.items()}
        with batch_statistics(self.network.critics):
            all_values = self.network.critics(both, torch.cat([batch.actions, next_actions]))
        values, next_values = all_values.chunk(2, 1)

        entropy_term = self.temperature() * log_probs[:, None]
        soft_values = self.value_for_target(next_values.detach()) - entropy_term
        targets = batch.rewards[:, None] + batch.discounts[:, None] * soft_values
        return self.regression_loss(values, targets), {}

    def actor_loss(self, batch: ReplayBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the actor's loss, and its actions' `log_probs` [row]. It moves its statistics."""
        observations = batch.view.observations
        with batch_statistics(self.network.actor):
            actions, log_probs = self.network.actor.sample(observations, batch.noise)
        value = self.value_for_actor(self.network.critics(observations, actions))
        return (self.temperature() * log_probs - value).mean(), {"log_probs": log_probs}

    def temperature_loss(self, batch: Batch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the temperature's loss on the actor's `log_probs` [row], and its metrics."""
        assert self.temperature.log is not None
        loss = -(self.temperature.log * (batch.log_probs + self.target_entropy)).mean()
        return loss, {"ent_coef": self.temperature()[0]}

    def actor_weights(self) -> list[Tensor]:
        return list(self.network.actor.parameters())

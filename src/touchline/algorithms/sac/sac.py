"""Soft actor-critic (Haarnoja et al., 2018), as Stable-Baselines3 has it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from touchline.algorithms import ExplorerLearner, Plan
from touchline.algorithms.sac import settings as sac_settings
from touchline.parts.experience import Feed, ReplayBatch
from touchline.parts.networks import SoftControl, Tensors
from touchline.parts.optimise import Target


class Temperature(nn.Module):
    """The weight of the entropy. `log` is its learned logarithm [1], or None if it is fixed."""

    def __init__(self, ent_coef: float | str) -> None:
        super().__init__()
        self.fixed = None
        self.log = None
        if isinstance(ent_coef, str):
            first = sac_settings.first_temperature(ent_coef)
            self.log = nn.Parameter(torch.tensor([math.log(first)]))
        else:
            self.fixed = ent_coef

    def forward(self) -> Any:
        """Return the temperature, without a gradient: a number, or a tensor [1]."""
        return self.fixed if self.log is None else self.log.detach().exp()


class SAC(ExplorerLearner[SoftControl], record=sac_settings.SAC):
    """Fits critics to the soft value of the actor's actions, and the actor to the critics."""

    pure = True
    Network = SoftControl
    settings: sac_settings.SACSettings
    _earlier_names = {"critic": "critic_updater", "actor": "actor_updater"}  # noqa: RUF012

    def __init__(self, settings: sac_settings.SACSettings, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, feed, plan)
        self.temperature = Temperature(settings.ent_coef).to(self.device)
        if self.temperature.log is not None:
            self.policy.carry("log_temperature", self.temperature.log)
        self.make_updaters()

    def make_updaters(self) -> None:
        """Make the target and the updaters that `learn` uses."""
        self.target = Target(self.network.critics)
        self.critic_updater = self.make_updater(
            self.critic_loss, self.critic_weights(), name="critic_loss"
        )
        self.actor_updater = self.make_updater(
            self.actor_loss, self.actor_weights(), name="actor_loss"
        )

    def learn(self, progress: float) -> dict[str, float]:
        coefficients = self.coefficients(progress)
        for index, (data, rows) in enumerate(self._batches_with_noise(progress)):
            self.critic_updater(data, coefficients, rows)
            self.actor_updater(data, coefficients, rows)
            if index % self.settings.target_update_interval == 0:  # within the round, as in SB3
                self.target.follow(self.settings.tau)
        return coefficients | self.network.actor.metrics()

    def critic_loss(self, batch: ReplayBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the critics' loss on a minibatch, and its metrics."""
        with torch.no_grad():
            next_observations = batch.next_view.observations
            actions, log_probs = self.network.actor.sample(next_observations, batch.next_noise)
            next_values = self.value_for_target(self.target.copy(next_observations, actions))
            soft_values = next_values - self.temperature() * log_probs[:, None]
            targets = batch.rewards[:, None] + batch.discounts[:, None] * soft_values
        values = self.network.critics(batch.view.observations, batch.actions)
        return self.regression_loss(values, targets), {}

    def actor_loss(self, batch: ReplayBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the actor's loss plus the temperature's, which share no weight, and metrics."""
        observations = batch.view.observations
        actions, log_probs = self.network.actor.sample(observations, batch.noise)
        value = self.value_for_actor(self.network.critics(observations, actions))
        loss = (self.temperature() * log_probs - value).mean()
        if self.temperature.log is None:
            return loss, {}
        shortfall = log_probs.detach() + self.target_entropy
        temperature_loss = -(self.temperature.log * shortfall).mean()
        return loss + temperature_loss, {
            "actor_loss": loss,
            "ent_coef_loss": temperature_loss,
            "ent_coef": self.temperature()[0],
        }

    @property
    def target_entropy(self) -> float:
        """The entropy at which a learned temperature aims."""
        wanted = self.settings.target_entropy
        return -self.network.actor.size if wanted == "auto" else wanted

    def value_for_target(self, values: Tensor) -> Tensor:
        """Reduce the target critics' values [critic, row, quantile] to [row, sample]."""
        return values.amin(0)

    def value_for_actor(self, values: Tensor) -> Tensor:
        """Reduce the critics' values [critic, row, quantile] to what the actor maximises, [row]."""
        return values.min(0).values.squeeze(1)

    def regression_loss(self, values: Tensor, targets: Tensor) -> Tensor:
        """Return the 0-d loss between values [critic, row, quantile] and targets [row, sample]."""
        return 0.5 * (values - targets).square().mean((1, 2)).sum()

    def critic_weights(self) -> list[Tensor]:
        """Return what `critic_loss` trains."""
        return self.network.critics.own_weights()

    def actor_weights(self) -> list[Tensor]:
        """Return what `actor_loss` trains."""
        return [*self.network.actor.parameters(), *self.temperature.parameters()]

    def _batches_with_noise(self, progress: float) -> Iterator[tuple[ReplayBatch, Tensor]]:
        actor = self.network.actor
        replay = self.explorer.replay
        if actor.state_noise is None:
            yield from replay.batches(progress, {"noise": actor.size, "next_noise": actor.size})
            return
        for data, rows in replay.batches(progress):  # with gSDE, one function serves an update
            draws = self.generator.standard_normal(actor.state_noise.shape, np.float32)
            noise = self.policy.moved(torch.tensor(draws))
            yield data.with_shared(noise=noise, next_noise=noise), rows

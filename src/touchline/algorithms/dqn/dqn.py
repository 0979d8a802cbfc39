"""Deep Q-learning (Mnih et al., 2015), as Stable-Baselines3 has it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from touchline.algorithms import Learner, Plan
from touchline.algorithms.dqn import settings as dqn_settings
from touchline.parts.experience import Feed, Outcome, ReplayBatch, ReplayBuffer
from touchline.parts.networks import QNetwork, Tensors, epsilon_greedy, legal_values, mean_values
from touchline.parts.optimise import Target
from touchline.parts.settings import InputError


class DQN(Learner[QNetwork], record=dqn_settings.DQN):
    """Acts greedily but for a falling chance, and fits its values to those of a target network."""

    pure = True
    Network = QNetwork
    settings: dqn_settings.DQNSettings

    def __init__(self, settings: dqn_settings.DQNSettings, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, feed, plan)
        self._choices = np.zeros(plan.n_envs, np.int64)
        self._forward = self.acting(self.network.forward)
        self.replay = ReplayBuffer(
            settings, feed, self._choices, self.generator, plan.compute_reward, priorities=settings
        )
        self.target = Target(self.network)
        self._target_period = max(settings.target_update_interval // plan.n_envs, 1)
        self.updater = self.make_updater(
            self.loss, name="loss", max_grad_norm=settings.max_grad_norm, adam_eps=self.adam_eps()
        )

    def act(self) -> None:
        rate = 1.0 if self.replay.is_warming_up else self.exploration_rate()
        if rate < 1:
            with torch.inference_mode():
                values = mean_values(self._forward(self.policy.on_device(self.feed.view)))
        else:
            values = np.zeros((self.plan.n_envs, self.network.space.n))
        self._choices = epsilon_greedy(values, self.feed.raw_masks, rate, self.generator)
        self.feed.submit(self.network.to_env(self._choices))

    def record(self, outcome: Outcome) -> None:
        self.replay.record(self._choices, outcome)
        if self.replay.store.time % self._target_period == 0:
            self.target.follow(self.settings.tau)

    @property
    def ready(self) -> bool:
        return self.replay.ready

    def learn(self, progress: float) -> dict[str, float]:
        coefficients = self.coefficients(progress)
        for data, rows in self.replay.batches(progress):
            metrics = self.updater(data, coefficients, rows)
            if self.settings.prioritized_replay:
                if "errors" not in metrics:
                    raise InputError("Prioritised replay needs the loss's metric 'errors', [row].")
                self.replay.sampler.update(metrics["errors"])
        rate = self.exploration_rate()
        self.network.exploration_rate.fill_(rate)
        return coefficients | {"rollout/exploration_rate": rate}

    def loss(self, batch: ReplayBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the loss on a minibatch, and the sizes of its `errors` [row], for priorities."""
        with torch.no_grad():
            targets = self.targets(batch)
        values = of_actions(self.network(batch.view), batch.actions)
        losses = self.row_losses(values, targets)
        if "weights" in batch:
            losses = losses * batch.weights
        return losses.mean(), {"errors": (values - targets).mean(1).abs()}

    def targets(self, batch: ReplayBatch) -> Tensor:
        """Return what the values of the actions taken should be, [row, quantile]."""
        next_view = batch.next_view
        next_values = self.target.copy(next_view)
        judged = self.network(next_view) if self.settings.double_q else next_values
        best = legal_values(judged.mean(1), next_view.action_masks).argmax(1)
        return batch.rewards[:, None] + batch.discounts[:, None] * of_actions(next_values, best)

    def row_losses(self, values: Tensor, targets: Tensor) -> Tensor:
        """Return the loss [row] between values and targets [row, quantile]."""
        return functional.huber_loss(values, targets, "none").sum(1)

    def adam_eps(self) -> float:
        """Return Adam's `eps`, for when the settings give no `optimizer_kwargs`."""
        return 1e-8

    def exploration_rate(self) -> float:
        """Return the present chance of a random action."""
        return self.settings.exploration_rate(self.replay.steps / self.plan.n_timesteps)


def of_actions(values: Tensor, actions: Tensor) -> Tensor:
    """Pick from values [row, quantile, action] those of `actions` [row], as [row, quantile]."""
    return values.gather(2, actions[:, None, None].expand(-1, values.shape[1], 1)).squeeze(2)

"""Parallelised Q-learning (Gallici et al., 2025)."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from touchline.algorithms import Learner, Plan
from touchline.algorithms.pqn import settings as pqn_settings
from touchline.parts.experience import (
    Batch,
    Feed,
    Outcome,
    Rollout,
    Steps,
    generalised_advantages,
    minibatches,
)
from touchline.parts.networks import QNetwork, Tensors, View, epsilon_greedy, legal_values


class PQN(Learner[QNetwork], record=pqn_settings.PQN):
    """Q(λ) on fresh rollouts, with no replay and no target network. LayerNorm keeps it stable."""

    pure = True
    Network = QNetwork
    settings: pqn_settings.PQNSettings

    def __init__(self, settings: pqn_settings.PQNSettings, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, feed, plan)
        self.rollout = Rollout(feed, settings.n_steps)
        self._forward = self.acting(self.network.forward)
        self.network.exploration_rate.fill_(settings.exploration_rate(0))

        rollout_size = settings.n_steps * plan.n_envs
        self.batch_size = min(settings.batch_size, rollout_size)
        updates_in_round = settings.n_epochs * math.ceil(rollout_size / self.batch_size)
        self.planned_updates = math.ceil(plan.n_timesteps / rollout_size) * updates_in_round
        self.updater = self.make_updater(
            self.loss, name="loss", max_grad_norm=settings.max_grad_norm
        )

    def act(self) -> None:
        view = self.feed.view
        values = self._legal_values(view, self._forward)
        rate = self.network.exploration_rate.item()
        choices = epsilon_greedy(values, self.feed.raw_masks, rate, self.generator)
        self.rollout.add(View(view.observations), choices, best=values.max(1))
        self.feed.submit(self.network.to_env(choices))

    def record(self, outcome: Outcome) -> None:
        last_best = np.zeros_like(outcome.rewards)
        if outcome.last_view is not None:
            last_best[outcome.last_envs] = self._best_values(outcome.last_view)
        self.rollout.record(outcome, last_best=last_best)

    @property
    def ready(self) -> bool:
        return self.rollout.is_full

    def learn(self, progress: float) -> dict[str, float]:
        steps = self.rollout.take()
        data = steps.add(returns=self.returns(steps)).flattened()
        coefficients = self.coefficients(progress)
        epochs = self.settings.n_epochs
        for rows in minibatches(len(data), self.batch_size, epochs, self.generator, self.device):
            self.updater(data, coefficients, rows)
        rate = self.settings.exploration_rate(progress)
        self.network.exploration_rate.fill_(rate)
        return coefficients | {"rollout/exploration_rate": rate}

    def loss(self, batch: Batch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the loss on a minibatch with `actions` and `returns` [row], and its metrics."""
        values = self.network(batch.view)[:, 0].gather(1, batch.actions[:, None]).squeeze(1)
        return 0.5 * (values - batch.returns).square().mean(), {"q_value": values.mean()}

    def returns(self, steps: Steps) -> np.ndarray:
        """Return the targets [time, row].

        Q(λ) without cutting traces is TD(λ) on the best action's value, as seen when acting.
        """
        best = steps.best.numpy(force=True)
        truncated = steps.truncated.numpy(force=True)
        following = np.vstack([best[1:], self._best_values(self.feed.view)])
        next_values = np.where(truncated, steps.last_best.numpy(force=True), following)
        errors = generalised_advantages(
            steps.rewards.numpy(force=True),
            best,
            next_values,
            steps.terminated.numpy(force=True),
            truncated,
            self.settings.gamma,
            self.settings.q_lambda,
        )
        return best + errors

    def _best_values(self, view: View) -> np.ndarray:
        return self._legal_values(view, self.network.forward).max(1)

    @torch.no_grad()
    def _legal_values(self, view: View, forward: Callable[[View], Tensor]) -> np.ndarray:
        """Return the values [row, action] of a view on the CPU."""
        view = self.policy.on_device(view)
        return legal_values(forward(view)[:, 0], view.action_masks).cpu().numpy()

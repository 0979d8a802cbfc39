"""Parallelised Q-learning (Gallici et al., 2025): Q(λ) on fresh rollouts, with no replay and no target network.

LayerNorm is what keeps it stable. The defaults are the paper's for Atari.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from touchline.algorithms.protocol import Plan, mean_figures
from touchline.base.fields import Count, Positive, Proportion
from touchline.learning.exploration import EpsilonSettings
from touchline.learning.feed import Feed, Outcome
from touchline.learning.optimisers import Part
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.q_network import QNetwork, epsilon_greedy, legal_values
from touchline.learning.returns import generalised_advantages
from touchline.learning.rollout import Rollout, minibatches
from touchline.learning.schedules import Schedule, value_at
from touchline.learning.state import Parts
from touchline.learning.updater import Coefficients
from touchline.learning.view import View, view_in

PQN_DEFAULTS = {"policy_kwargs": {"layer_norm": True, "optimizer_class": "RAdam"}}


class PQNSettings(EpsilonSettings):
    learning_rate: Schedule = 2.5e-4  # a number or a schedule
    n_steps: Count = 32  # steps of each env in a rollout
    batch_size: Count = 128  # steps in a minibatch
    n_epochs: Count = 2  # passes over a rollout
    gamma: Proportion = 0.99  # the discount
    q_lambda: Proportion = 0.65  # the lambda of the returns
    max_grad_norm: Positive | None = 10.0  # the limit on the gradient's norm
    exploration_final_eps: Proportion = 0.001


def pqn_loss(network: QNetwork, batch: Tensors, now: Tensors) -> tuple[Tensor, Tensor]:
    values = network(view_in(batch))[:, 0].gather(1, batch["actions"][:, None]).squeeze(1)
    loss = 0.5 * (values - batch["returns"]).square().mean()
    return loss, torch.stack([loss, values.mean()])


class PQN:
    def __init__(self, settings: PQNSettings, policy: Policy, feed: Feed, plan: Plan) -> None:
        assert isinstance(policy.network, QNetwork)
        self.settings, self.policy, self.network = settings, policy, policy.network
        self._feed, self._generator = feed, np.random.default_rng(plan.seed)
        self.rollout, self._forward = Rollout(), plan.acting(policy, self.network.forward)
        self.network.exploration_rate.fill_(settings.exploration_rate(0))

        rollout_size = settings.n_steps * plan.n_envs
        self.batch_size = min(settings.batch_size, rollout_size)
        updates = (
            math.ceil(plan.n_timesteps / rollout_size)
            * settings.n_epochs
            * math.ceil(rollout_size / self.batch_size)
        )
        parts = [Part(list(self.network.parameters()), "learning_rate", settings.max_grad_norm)]
        self.updaters = [
            plan.updater(
                policy, self.network, pqn_loss, parts, batch_size=self.batch_size, updates=updates
            )
        ]
        self.state = Parts(
            rollout=self.rollout, updater=self.updaters[0], generator=self._generator
        )

    def act(self) -> None:
        view, rate = self._feed.view, self.network.exploration_rate.item()
        values = self._values(view, self._forward)
        choices = epsilon_greedy(values, self._feed.raw_masks, rate, self._generator)
        self.rollout.add(
            {**View(view.observations).columns(), "actions": choices, "best": values.max(1)}
        )
        self._feed.submit(self.network.to_env(choices))

    def record(self, outcome: Outcome) -> None:
        rewards, terminated, truncated, last_envs, last_view = outcome
        last_best = np.zeros_like(rewards)
        if last_view is not None:
            last_best[last_envs] = self._values(last_view).max(1)
        self.rollout.add(
            {
                "rewards": rewards,
                "terminated": terminated,
                "truncated": truncated,
                "last_best": last_best,
            }
        )

    @property
    def ready(self) -> bool:
        return self.rollout.length("rewards") == self.settings.n_steps

    def learn(self, done: float) -> dict[str, float]:
        settings, (updater,), device = self.settings, self.updaters, self.policy.device
        data, rate = self._training_data(), value_at(settings.learning_rate, done)
        now = Coefficients({"learning_rate": rate}, device)
        with updater.training():
            batches = minibatches(
                len(data["actions"]), self.batch_size, settings.n_epochs, self._generator, device
            )
            history = [updater(data, rows, now) for rows in batches]
        self.network.exploration_rate.fill_(settings.exploration_rate(done))
        exploration = {"rollout/exploration_rate": settings.exploration_rate(done)}
        return mean_figures(("loss", "q_value"), history) | {"learning_rate": rate} | exploration

    @torch.no_grad()
    def _values(self, view: View, forward: Callable[[View], Tensor] | None = None) -> np.ndarray:
        """[row, action]."""
        view = self.policy.on_device(view)
        return (
            legal_values((forward or self.network.forward)(view)[:, 0], view.action_masks)
            .cpu()
            .numpy()
        )

    def _training_data(self) -> Tensors:
        """Q(λ) without cutting traces is TD(λ) on the best action's value, as it was seen when acting."""
        steps, settings = self.rollout.take(), self.settings
        rewards, terminated, truncated, best, last_best = (
            steps.pop(name).numpy()
            for name in ("rewards", "terminated", "truncated", "best", "last_best")
        )
        following = np.where(
            truncated, last_best, np.vstack([best[1:], self._values(self._feed.view).max(1)])
        )
        errors = generalised_advantages(
            rewards, best, following, terminated, truncated, settings.gamma, settings.q_lambda
        )
        steps["returns"] = torch.from_numpy(best + errors)
        return {name: column.flatten(0, 1).to(self.policy.device) for name, column in steps.items()}

"""Deep Q-learning (Mnih et al., 2015), with the settings and defaults of Stable-Baselines3.

Double Q, duelling heads, n-step returns, priorities and quantiles (QR-DQN) are settings, and combine.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from touchline.algorithms.protocol import Plan, mean_figures
from touchline.base.fields import Count, NonNegative, Positive, Proportion
from touchline.learning.exploration import EpsilonSettings
from touchline.learning.feed import Feed, Outcome
from touchline.learning.optimisers import Part
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.q_network import QNetwork, epsilon_greedy, legal_values, mean_values
from touchline.learning.quantiles import quantile_losses
from touchline.learning.replay.buffer import ReplayBuffer, views_in
from touchline.learning.replay.settings import Frequency, PrioritySettings, ReplaySettings
from touchline.learning.schedules import Schedule, value_at
from touchline.learning.state import Parts
from touchline.learning.target import Target
from touchline.learning.updater import Coefficients


class DQNSettings(PrioritySettings, EpsilonSettings, ReplaySettings):
    learning_rate: Schedule = 1e-4
    batch_size: Count = 32
    tau: Proportion = Field(default=1.0, gt=0)
    train_freq: Frequency = 4
    target_update_interval: Count = 10_000  # steps, summed over envs, between moves of the target
    max_grad_norm: Positive | None = 10.0  # the limit on the gradient's norm
    double_q: bool = False  # the network picks the next action, and the target values it


class QRDQNSettings(DQNSettings):
    learning_rate: Schedule = 5e-5
    max_grad_norm: Positive | None = None
    exploration_fraction: NonNegative = 0.005
    exploration_final_eps: Proportion = 0.01


def dqn_loss(
    settings: DQNSettings, networks: Any, batch: Tensors, now: Tensors
) -> tuple[Tensor, Tensor]:
    """The loss, and a vector of the loss and then the size of each row's error."""
    view, following = views_in(batch)
    with torch.no_grad():
        next_quantiles = networks.target.copy(following)
        judged = networks.online(following) if settings.double_q else next_quantiles
        best = legal_values(judged.mean(1), following.action_masks).argmax(1)
        targets = batch["rewards"][:, None] + batch["discounts"][:, None] * _of(
            next_quantiles, best
        )

    quantiles = _of(networks.online(view), batch["actions"])
    if networks.online.n_quantiles is None:
        losses = functional.huber_loss(quantiles, targets, "none").sum(1)
    else:
        losses = quantile_losses(quantiles, targets).sum(1)
    loss = (losses * batch.get("weights", 1)).mean()
    return loss, torch.cat([loss[None], (quantiles - targets).mean(1).abs()])


def _of(quantiles: Tensor, actions: Tensor) -> Tensor:
    """[row, quantile, action] and [row] -> [row, quantile]."""
    return quantiles.gather(2, actions[:, None, None].expand(-1, quantiles.shape[1], 1)).squeeze(2)


class DQN:
    def __init__(self, settings: DQNSettings, policy: Policy, feed: Feed, plan: Plan) -> None:
        assert isinstance(policy.network, QNetwork)
        self.settings, self.policy, self.network = settings, policy, policy.network
        self.batch_size = settings.batch_size
        self._feed, self._n_timesteps = feed, plan.n_timesteps
        self._generator = np.random.default_rng(plan.seed)
        self._choices = np.zeros(plan.n_envs, np.int64)
        self._forward = plan.acting(policy, self.network.forward)
        self._no_values = np.zeros((plan.n_envs, self.network.space.n))
        self.replay = ReplayBuffer(
            settings, policy, feed, self._choices, self._generator, plan.compute_reward
        )
        self.target = Target(self.network)
        self._target_period = max(settings.target_update_interval // plan.n_envs, 1)

        parts = [Part(list(self.network.parameters()), "learning_rate", settings.max_grad_norm)]
        adam_eps = 1e-8 if self.network.n_quantiles is None else 0.01 / settings.batch_size
        loss, updates = partial(dqn_loss, settings), self.replay.expected_updates(plan.n_timesteps)
        networks = nn.ModuleDict({"online": self.network, "target": self.target})
        self.updaters = [
            plan.updater(
                policy,
                networks,
                loss,
                parts,
                batch_size=self.batch_size,
                updates=updates,
                adam_eps=adam_eps,
            )
        ]
        self.state = Parts(
            replay=self.replay,
            target=self.target,
            updater=self.updaters[0],
            generator=self._generator,
        )

    def act(self) -> None:
        rate = 1.0 if self.replay.is_warming_up else self._exploration_rate()
        with torch.inference_mode():
            values = (
                mean_values(self._forward(self.policy.on_device(self._feed.view)))
                if rate < 1
                else self._no_values
            )
        self._choices = epsilon_greedy(values, self._feed.raw_masks, rate, self._generator)
        self._feed.submit(self.network.to_env(self._choices))

    def record(self, outcome: Outcome) -> None:
        self.replay.record(self._choices, outcome)
        if self.replay.store.time % self._target_period == 0:
            self.target.follow(self.settings.tau)

    @property
    def ready(self) -> bool:
        return self.replay.ready

    def learn(self, done: float) -> dict[str, float]:
        (updater,), rate = self.updaters, value_at(self.settings.learning_rate, done)
        now, history = Coefficients({"learning_rate": rate}, self.policy.device), []
        with updater.training():
            for data, rows in self.replay.batches(done):
                figures = updater(data, rows, now)
                self.replay.reprioritise(figures[1:])
                history.append(figures[:1])
        self.network.exploration_rate.fill_(self._exploration_rate())
        exploration = {"rollout/exploration_rate": self._exploration_rate()}
        return mean_figures(("loss",), history) | {"learning_rate": rate} | exploration

    def _exploration_rate(self) -> float:
        return self.settings.exploration_rate(self.replay.steps / self._n_timesteps)

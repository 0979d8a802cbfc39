"""Deep Q-learning (Mnih et al., 2015), as Stable-Baselines3 has it, and its extensions."""

from enum import IntEnum

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from touchline.algorithms import Learner, Plan
from touchline.algorithms.dqn import settings as dqn_settings
from touchline.parts.experience import Feed, Outcome, ReplayBatch, replay_for
from touchline.parts.networks import (
    QNetwork,
    Tensors,
    View,
    epsilon_greedy,
    legal_values,
    mean_values,
)
from touchline.parts.optimise import (
    Target,
    categorical_losses,
    munchausen_bonus,
    quantile_losses,
    soft_policy,
)
from touchline.parts.settings import InputError


class Pass(IntEnum):
    """The forward passes of an update. Each has noise and levels of its own."""

    LEARNED = 0
    TARGET = 1
    CHOOSING = 2  # the network's on the next step, for double Q


class DQN(Learner[QNetwork], record=dqn_settings.DQN):
    """Acts greedily but for a falling chance, and fits its values to those of a target network."""

    pure = True
    Network = QNetwork
    settings: dqn_settings.DQNSettings

    def __init__(self, settings: dqn_settings.DQNSettings, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, feed, plan)
        self._choices = np.zeros(len(feed.present), np.int64)
        self._forward = self.acting(self.network.forward)
        self.replay = replay_for(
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
            values = mean_values(self._forward.on(self.feed, self._acting_noise()))
        else:
            values = np.zeros((len(self._choices), self.network.space.n))
        self._choices = epsilon_greedy(values, self.feed.raw_masks, rate, self.generator)
        self.feed.submit(self.network.to_env(self._choices))

    def record(self, outcome: Outcome) -> None:
        self.replay.record(self._choices, outcome)
        if self.replay.time % self._target_period == 0:
            self.target.follow(self.settings.tau)

    @property
    def ready(self) -> bool:
        return self.replay.ready

    def learn(self, progress: float) -> dict[str, float]:
        coefficients = self.coefficients(progress)
        for data, rows in self.replay.batches(progress):
            metrics = self.updater(self.with_draws(data, len(rows)), coefficients, rows)
            if self.settings.prioritized_replay:
                if "errors" not in metrics:
                    raise InputError("Prioritised replay needs the loss's metric 'errors', [row].")
                self.replay.sampler.update(metrics["errors"])
        rate = self.exploration_rate()
        models_rate = self.settings.evaluation_eps
        self.network.exploration_rate.fill_(rate if models_rate is None else models_rate)
        return coefficients | {"rollout/exploration_rate": rate}

    def with_draws(self, data: ReplayBatch, rows: int) -> ReplayBatch:
        """Return `data` with the random numbers of one update on that many of its rows.

        Noisy layers get `layer_noise` [pass, size], which all rows share. Implicit quantiles get
        `levels` [pass, row, quantile]. A network with neither gets nothing.
        """
        network = self.network
        draws = {}
        if network.noise_size:
            shape = (len(Pass), network.noise_size)
            draws["layer_noise"] = self.generator.standard_normal(shape, np.float32)
        if network.embedding is not None:
            each_pass = (rows, network.n_quantiles or 1)
            draws["levels"] = self.generator.random((len(Pass), *each_pass), np.float32)
        if not draws:
            return data
        tensors = {name: self.policy.moved(torch.tensor(each)) for name, each in draws.items()}
        return data.with_shared(**tensors)

    def loss(self, batch: ReplayBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the loss on a minibatch, and the sizes of its `errors` [row], for priorities."""
        outputs, targets = self._outputs_and_targets(batch)
        values = of_actions(outputs, batch.actions)
        if self.network.embedding is not None:
            losses = self.row_losses(values, targets, batch["levels"][Pass.LEARNED])
            errors = (targets[:, None] - values[:, :, None]).abs().sum(1).mean(1)
        elif self.network.atoms is not None:
            losses = self.row_losses(values, targets)
            errors = losses.clamp(min=0)  # rounding can take a divergence below 0
        else:
            losses = self.row_losses(values, targets)
            errors = (values - targets).mean(1).abs()
        if "weights" in batch:
            losses = losses * batch.weights
        return losses.mean(), {"errors": errors}

    def targets(self, batch: ReplayBatch) -> Tensor:
        """Return what the actions taken should have: values [row, quantile], or [row, atom]."""
        atoms = self.network.atoms
        next_view = batch.next_view
        next_outputs = self.outputs(batch, next_view, Pass.TARGET)
        judged = next_outputs
        if self.settings.double_q:
            judged = self.outputs(batch, next_view, Pass.CHOOSING)
        next_values = legal_values(self.network.means(judged), next_view.action_masks)
        if atoms is not None:
            next_outputs = next_outputs.exp()

        rewards = batch.rewards
        if self.settings.munchausen:
            policy, log_policy = soft_policy(next_values, self.settings.munchausen_temperature)
            following = (next_outputs * policy[:, None]).sum(2)
            rewards = rewards - batch.discounts * (policy * log_policy).sum(1)
        else:
            following = of_actions(next_outputs, next_values.argmax(1))

        if atoms is None:
            return rewards[:, None] + batch.discounts[:, None] * following
        returns = rewards[:, None] + batch.discounts[:, None] * atoms.returns(rewards.device)
        return atoms.project(returns, following)

    def row_losses(self, values: Tensor, targets: Tensor, levels: Tensor | None = None) -> Tensor:
        """Return the loss [row] between values and targets [row, quantile], or [row, atom].

        `levels` [row, quantile] is passed only for implicit quantiles.
        """
        if self.network.atoms is not None:
            return categorical_losses(values, targets)
        if self.network.n_quantiles is not None:
            return quantile_losses(values, targets, levels).sum(1)
        return functional.huber_loss(values, targets, "none").sum(1)

    def outputs(self, batch: ReplayBatch, view: View, which: Pass) -> Tensor:
        """Return the outputs [row, n, action] of one of an update's passes, with its draws."""
        network = self.target.copy if which is Pass.TARGET else self.network
        if not network.noise_size and network.embedding is None and network.atoms is None:
            return network(view)  # a subclass may have its own `forward`
        noise = batch["layer_noise"][which] if network.noise_size else None
        levels = None if network.embedding is None else batch["levels"][which]
        return network.outputs(view, noise, levels)

    def adam_eps(self) -> float:
        """Return Adam's `eps`, for when the settings give no `optimizer_kwargs`."""
        return 1e-8

    def exploration_rate(self) -> float:
        """Return the present chance of a random action."""
        return self.settings.exploration_rate(self.replay.steps / self.plan.n_timesteps)

    def _outputs_and_targets(self, batch: ReplayBatch) -> tuple[Tensor, Tensor]:
        """Return the outputs [row, n, action] that learn, and the targets [row, n]."""
        settings = self.settings
        view = batch.view
        if not settings.munchausen:
            with torch.no_grad():
                targets = self.targets(batch)
            return self.outputs(batch, view, Pass.LEARNED), targets

        outputs = self.outputs(batch, view, Pass.LEARNED)
        with torch.no_grad():
            is_online = settings.munchausen_network == "online"
            judged = outputs if is_online else self.outputs(batch, view, Pass.TARGET)
            bonus = munchausen_bonus(
                legal_values(self.network.means(judged), view.action_masks),
                batch.actions,
                settings.munchausen_temperature,
                settings.munchausen_scale,
                settings.munchausen_floor,
            )
            rewarded = type(batch)(batch.columns | {"rewards": batch.rewards + bonus})
            return outputs, self.targets(rewarded)

    def _acting_noise(self) -> np.ndarray | None:
        """Return noise [env, size] if the network takes any, so that each env explores apart."""
        if not self.network.noise_size:
            return None
        shape = (len(self._choices), self.network.noise_size)
        return self.generator.standard_normal(shape, np.float32)


def of_actions(values: Tensor, actions: Tensor) -> Tensor:
    """Pick from values [row, quantile, action] those of `actions` [row], as [row, quantile]."""
    return values.gather(2, actions[:, None, None].expand(-1, values.shape[1], 1)).squeeze(2)

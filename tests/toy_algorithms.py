"""Algorithms as users would write them, well and badly."""

from collections import deque

import numpy as np
import torch
from torch import nn

from touchline import parts
from touchline.algorithms import DQN, PPO, SAC, Algorithm, Learner


class Unchanged(PPO):
    pass


class DecaySettings(PPO.Settings):
    decay: parts.Schedule = parts.setting(0.1, "the weight of the actor's squared weights")


class Decaying(PPO):
    Settings = DecaySettings

    def loss(self, batch, coefficients):
        loss, metrics = super().loss(batch, coefficients)
        size = self.network.actor.output.weight.square().sum()
        return loss + coefficients["decay"] * size, metrics | {"size": size}


class HeadSettings(PPO.PolicySettings):
    head_width: parts.Count = 4


class HeadNetwork(parts.ActorCritic):
    def __init__(self, spec):
        super().__init__(spec)
        self.reward_head = parts.Mlp([self.actor_tower.width, spec.settings.head_width, 1])


class WithHead(PPO):
    PolicySettings = HeadSettings
    Network = HeadNetwork

    def loss(self, batch, coefficients):
        loss, metrics = super().loss(batch, coefficients)
        predicted = self.network.reward_head(self.network.actor_tower.hidden(batch.view))[:, 0]
        reward_loss = (predicted - batch.rewards).square().mean()
        return loss + reward_loss, metrics | {"reward_loss": reward_loss}


class Moments:
    """A helper with state and no `state_dict`."""

    def __init__(self):
        self.total = np.zeros(1)
        self.count = 0


class Hoarding(PPO):
    """Keeps state in every usual way, and pays a bonus that depends on all of it."""

    def __init__(self, settings, feed, plan):
        super().__init__(settings, feed, plan)
        self.rounds = 0
        self.total_steps = plan.n_timesteps
        self.recent = deque(maxlen=2)
        self.visits = {}
        self.moments = Moments()
        self.level = torch.zeros(1, device=self.device)
        self.dice = np.random.default_rng(1)
        self.critic = nn.Linear(4, 1)
        self.critic_updater = self.make_updater(self.own_loss, self.critic)
        self.plain = nn.Linear(4, 1).to(self.device)
        self.optimiser = torch.optim.Adam(self.plain.parameters(), 0.1)

    def own_loss(self, batch, coefficients):
        return (self.critic(batch.observations) - 1).square().mean()

    def on_rollout(self, batch):
        rows = batch.flattened()
        self.rounds += 1
        self.recent.append(float(rows.observations.mean()))
        self.visits[self.rounds % 2, "key"] = self.recent[0]
        self.moments.total += self.recent[-1]
        self.moments.count += 1
        self.level += 0.1
        self.critic_updater(rows, self.coefficients(self.progress))
        self.optimiser.zero_grad()
        self.plain(rows.observations).square().mean().backward()
        self.optimiser.step()
        numbers = self.rounds + sum(self.recent) + sum(self.visits.values()) + self.dice.random()
        numbers += float(self.moments.total[0]) / self.moments.count
        heads = self.critic(batch.observations) + self.plain(batch.observations)
        batch.rewards += 0.1 * (heads[..., 0] + self.level) * numbers


class Annealing(PPO):
    """Reads a Python number in its loss, and changes it between rounds."""

    def __init__(self, settings, feed, plan):
        super().__init__(settings, feed, plan)
        self.weight = 0.0

    def loss(self, batch, coefficients):
        loss, metrics = super().loss(batch, coefficients)
        return loss + self.weight * metrics["entropy_loss"], metrics

    def learn(self, progress):
        metrics = super().learn(progress)
        self.weight += 5
        return metrics


class AnnealingWell(PPO):
    def __init__(self, settings, feed, plan):
        super().__init__(settings, feed, plan)
        self.weight = 0.0

    def coefficients(self, progress):
        self.weight += 5
        return super().coefficients(progress) | {"weight": self.weight}

    def loss(self, batch, coefficients):
        loss, metrics = super().loss(batch, coefficients)
        return loss + coefficients["weight"] * metrics["entropy_loss"], metrics


class Unseeded(PPO):
    def on_rollout(self, batch):
        batch.rewards += torch.tensor(np.random.default_rng().random(batch.rewards.shape))


class Forgetful(PPO):
    """Keeps its state in a closure, where nothing can see it."""

    def __init__(self, settings, feed, plan):
        super().__init__(settings, feed, plan)
        seen = []
        self.count = lambda: seen.append(1) or len(seen)

    def on_rollout(self, batch):
        batch.rewards *= self.count()


class Late(PPO):
    """Makes a module after its constructor has ended."""

    def on_rollout(self, batch):
        if not hasattr(self, "bonus"):
            self.bonus = nn.Linear(4, 1)
        batch.rewards += self.bonus(batch.observations)[..., 0]


class Conservative(DQN):
    def loss(self, batch, coefficients):
        loss, metrics = super().loss(batch, coefficients)
        return loss + 0.1 * self.network(batch.view)[:, 0].logsumexp(1).mean(), metrics


class Smooth(SAC):
    def actor_loss(self, batch, coefficients):
        loss, metrics = super().actor_loss(batch, coefficients)
        change = self.network.act(batch.view) - self.network.act(batch.next_view)
        return loss + change.square().mean(), metrics


class SumSettings(parts.AlgorithmSettings):
    learning_rate: parts.Schedule = 0.02
    n_steps: parts.Count = 8


class SummedValues(Algorithm):
    """One loss over all groups: their Q-values add up to the team's reward in a one-step game."""

    Settings = SumSettings
    Network = parts.QNetwork

    def __init__(self, settings, feeds, plan):
        super().__init__(settings, feeds, plan)
        self.rollouts = {
            name: parts.Rollout(feed, settings.n_steps) for name, feed in feeds.items()
        }
        self.updater = self.make_updater(self.loss)

    def act(self):
        for name, feed in self.feeds.items():
            choices = self.generator.integers(self.networks[name].space.n, size=len(feed.present))
            self.rollouts[name].add(feed.view, choices)
            feed.submit(choices)

    def record(self, outcomes):
        for name, outcome in outcomes.items():
            self.rollouts[name].record(outcome)

    @property
    def ready(self):
        return all(rollout.is_full for rollout in self.rollouts.values())

    def learn(self, progress):
        batches = {name: rollout.take().flattened() for name, rollout in self.rollouts.items()}
        self.updater(parts.Batch.joined(batches), self.coefficients(progress))

    def loss(self, batch, coefficients):
        total = 0
        for name, network in self.networks.items():
            own = batch.part(name)
            total = total + network(own.view)[:, 0].gather(1, own.actions[:, None])[:, 0]
        return (total - own.rewards).square().mean()


class Hollow(Learner):
    pass


class Counting(PPO):
    calls = 0

    def loss(self, batch, coefficients):
        self.calls += 1
        loss, metrics = super().loss(batch, coefficients)
        return (-loss, metrics | {"late": loss}) if self.calls > 9 else (loss, metrics)


class Averaging(PPO):
    def __init__(self, settings, feed, plan):
        super().__init__(settings, feed, plan)
        self.level = torch.zeros((), device=self.device)

    def loss(self, batch, coefficients):
        loss, metrics = super().loss(batch, coefficients)
        return loss + self.level.add_(1) * metrics["entropy_loss"], metrics


class Freezing(PPO):
    def on_rollout(self, batch):
        self.network.actor.requires_grad_(self.progress < 0.7)

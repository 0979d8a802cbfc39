"""Heterogeneous-agent PPO (Kuba et al., 2022): agents learn in turn, under one central critic."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from touchline.algorithms import Algorithm, Plan
from touchline.algorithms.happo import settings as happo_settings
from touchline.algorithms.ppo.ppo import clipped_loss, update_within_kl, value_errors
from touchline.parts.experience import (
    Collector,
    Feed,
    Outcome,
    Policy,
    RolloutBatch,
    Samples,
    chunk_shape,
    current_ranks,
    masked_mean,
    minibatches,
    standardised,
)
from touchline.parts.networks import ActorCritic, Tensors
from touchline.parts.optimise import Updater, WeightGroup
from touchline.parts.settings import InputError


class HAPPO(Algorithm, record=happo_settings.HAPPO):
    """Each agent makes all of its epochs of PPO, allowing for what those before it have changed.

    Each group is one agent, so a row is an env step. The critic that learns is in the first
    agent's network. The others hold frozen copies, so that each policy in a model stands alone.

    A subclass most often overrides `actor_loss` or `critic_loss`.
    """

    pure = True
    Network = ActorCritic
    settings: happo_settings.HAPPOSettings
    networks: dict[str, ActorCritic]

    def __init__(
        self, settings: happo_settings.HAPPOSettings, feeds: Mapping[str, Feed], plan: Plan
    ) -> None:
        super().__init__(settings, feeds, plan)
        self.first = next(iter(feeds))
        self.collectors = {
            agent: Collector(settings, feed, self.generator, self.acting)
            for agent, feed in feeds.items()
        }

        rollout_size = settings.n_steps * plan.n_envs
        self.batch_size = min(settings.batch_size or rollout_size, rollout_size)
        self.chunk_length = 1
        if self.networks[self.first].is_recurrent:
            self.chunk_length = settings.chunk_length or self.batch_size
        samples = chunk_shape(settings.n_steps, self.chunk_length)[0] * plan.n_envs
        self.samples_in_batch = math.ceil(samples * self.batch_size / rollout_size)
        rollouts = math.ceil(plan.n_timesteps / rollout_size)
        updates_in_epoch = math.ceil(samples / self.samples_in_batch)
        self.planned_updates = rollouts * settings.n_epochs * updates_in_epoch
        self._check()

        self.actor_updaters = {agent: self._make_actor_updater(agent) for agent in feeds}
        self.critic_updater = self._make_critic_updater()
        self._hand_out_critic()

    def act(self) -> None:
        for collector in self.collectors.values():
            collector.act()

    def record(self, outcomes: Mapping[str, Outcome]) -> None:
        for agent, collector in self.collectors.items():
            collector.record(outcomes[agent])

    @property
    def ready(self) -> bool:
        return self.collectors[self.first].is_full

    def learn(self, progress: float) -> dict[str, float]:
        coefficients = self.coefficients(progress)
        rollouts, metrics = self._take_rollouts()

        factor = torch.ones_like(rollouts[self.first].advantages)
        ranks = current_ranks()
        agents = list(self.feeds)
        order = [agents[place] for place in ranks.of_first(list(map(agents.index, self.order())))]
        for agent in order:
            samples = rollouts[agent].add(factor=factor)
            if not ranks.any(samples.present.any()):
                continue  # Adam's momentum would move its weights even so
            for name, value in self.update_actor(agent, samples, coefficients).items():
                metrics[f"train/{agent}/{name}"] = value
            if agent != order[-1]:
                log_probs = self._log_probs(agent, samples)
                factor = next_factor(factor, log_probs, samples.log_probs, samples.present)

        for rows in self._minibatches(rollouts[self.first]):
            self.critic_updater(rollouts[self.first], coefficients, rows)
        self._hand_out_critic()
        return metrics | coefficients

    def order(self) -> list[str]:
        """Return the agents in the order in which they learn from this rollout."""
        agents = list(self.feeds)
        if self.settings.fixed_order:
            return agents
        return [agents[place] for place in self.generator.permutation(len(agents))]

    def update_actor(
        self, agent: str, samples: Samples, coefficients: Mapping[str, float]
    ) -> dict[str, float]:
        """Make all of one agent's epochs, and return the mean metrics."""
        updater = self.actor_updaters[agent]
        order = self._minibatches(samples)
        update_within_kl(updater, samples, order, coefficients, self.settings.target_kl)
        return updater.take_means() | self.networks[agent].distribution.metrics()

    def actor_loss(
        self, agent: str, batch: RolloutBatch, coefficients: Tensors
    ) -> tuple[Tensor, Tensors]:
        """Return an agent's loss on a minibatch, and its metrics. All are 0-d.

        `batch.factor` [row] is how much likelier the agents before it have made their actions.
        """
        network = self.networks[agent]
        mean = partial(masked_mean, counted=batch.present)

        outputs, _ = network.act(batch.view)
        log_probs, entropy = network.distribution.log_prob_and_entropy(outputs, batch.actions)

        advantages = batch.advantages
        if self.settings.normalize_advantage is True:
            advantages = standardised(advantages, batch.present)
        # The factor is positive, so it may go inside the minimum of the clipped objective.
        policy_loss, ratio_metrics = clipped_loss(
            log_probs - batch.log_probs,
            batch.factor * advantages,
            batch.present,
            coefficients["clip_range"],
        )

        entropy_loss = -mean(entropy)
        loss = policy_loss + coefficients["ent_coef"] * entropy_loss
        if "log_barrier_coef" in coefficients:
            barrier = mean(network.distribution.log_barrier(outputs))
            loss = loss + coefficients["log_barrier_coef"] * barrier
        return loss, {
            "policy_gradient_loss": policy_loss,
            "entropy_loss": entropy_loss,
            "factor": mean(batch.factor),
            **ratio_metrics,
        }

    def critic_loss(self, batch: RolloutBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the critic's loss on a minibatch, and its metrics. All are 0-d."""
        values, _ = self.networks[self.first].value(batch.view)
        clip = coefficients.get("clip_range_vf")
        errors = value_errors(values, batch.values, batch.returns, clip, self.settings.huber_delta)
        value_loss = masked_mean(errors, batch.valued)
        return self.settings.vf_coef * value_loss, {"value_loss": value_loss}

    def _take_rollouts(self) -> tuple[dict[str, Samples], dict[str, float]]:
        """Return each agent's samples, and how well the critic foresaw them.

        Equal critics give all agents the same advantages. Each standardises them over its steps.
        """
        standardise = self.settings.normalize_advantage == "rollout"
        rollouts = {}
        for agent, collector in self.collectors.items():
            value_scale = self.feeds[agent].policy.value_scale
            rollouts[agent], metrics = collector.take(self.chunk_length, standardise, value_scale)
            if not torch.equal(rollouts[agent].rewards, rollouts[self.first].rewards):
                raise InputError(
                    f"happo's critic values one reward for the team, but on_rollout has left "
                    f"{self.first} and {agent} with different rewards."
                )
        return rollouts, metrics

    def _minibatches(self, samples: Samples) -> Iterator[Tensor]:
        epochs = self.settings.n_epochs
        return minibatches(len(samples), self.samples_in_batch, epochs, self.generator, self.device)

    @torch.no_grad()
    def _log_probs(self, agent: str, samples: Samples) -> Tensor:
        """Return the log-probabilities [sample, row] that the agent gives its actions by now."""
        network = self.networks[agent]
        log_probs = []
        for rows in samples.all_rows().split(self.samples_in_batch):
            batch = samples.minibatch(rows)
            outputs, _ = network.act(batch.view)
            chosen, _ = network.distribution.log_prob_and_entropy(outputs, batch.actions)
            log_probs.append(chosen)
        return torch.cat(log_probs).view_as(samples.log_probs)

    @torch.no_grad()
    def _hand_out_critic(self) -> None:
        """Copy the critic, with the statistics of its inputs and units, to the other policies."""
        source, *others = (feed.policy for feed in self.feeds.values())
        for policy in others:
            pairs = zip(_critic_tensors(policy), _critic_tensors(source), strict=True)
            for copy, original in pairs:
                copy.requires_grad_(False).copy_(original)

    def _make_actor_updater(self, agent: str) -> Updater:
        network = self.networks[agent]
        critic = set(network.critic_weights())
        weights = [weight for weight in network.parameters() if weight not in critic]
        updater = self.make_updater(
            partial(self.actor_loss, agent),
            weights,
            name=f"{agent}_loss",
            max_grad_norm=self.settings.max_grad_norm,
            adam_eps=1e-5,
        )
        updater.reports_itself = True  # under its agent's name
        return updater

    def _make_critic_updater(self) -> Updater:
        settings = self.settings
        rate = "learning_rate" if settings.critic_learning_rate is None else "critic_learning_rate"
        max_norm = settings.critic_max_grad_norm or settings.max_grad_norm
        group = WeightGroup(self.networks[self.first].critic_weights(), rate, max_norm)
        return self.make_updater(self.critic_loss, [group], adam_eps=1e-5)

    def _check(self) -> None:
        settings = self.settings
        if len({feed.reward_sharers for feed in self.feeds.values()}) > 1:
            raise InputError(
                "happo has one critic for one team, and share_reward makes several teams here. "
                "Use share_reward: all if the agents cooperate. If sides are opposed, name each "
                "in per_team, which gives it a happo of its own."
            )
        if settings.normalize_advantage is True and self.batch_size == 1:
            raise InputError(
                "normalize_advantage needs a batch_size, and a rollout, of more than one step."
            )
        have_choices = all(network.distribution.options for network in self.networks.values())
        if settings.log_barrier_coef is not None and not have_choices:
            raise InputError("log_barrier_coef needs Discrete or MultiDiscrete actions.")


def next_factor(factor: Tensor, after: Tensor, before: Tensor, present: Tensor) -> Tensor:
    """Multiply the factor by the ratio of an agent's policy after its epochs to that before them.

    `after` and `before` are log-probabilities of the actions taken. The ratio is not clipped, and
    is 1 where the agent was not `present`. All tensors have one shape.
    """
    return factor * (after - before).where(present > 0, 0).exp()


def _critic_tensors(policy: Policy) -> list[Tensor]:
    """Return the critic's weights, and the running statistics that give them their meaning."""
    network: Any = policy.network
    tensors = network.critic_weights()
    for statistics in (policy.value_scale, policy.state_pipeline):
        if statistics is not None:
            tensors += statistics.buffers()
    return tensors

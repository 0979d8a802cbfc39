"""Multi-agent DDPG (Lowe et al., 2017)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from touchline.algorithms import Algorithm, Plan
from touchline.algorithms.maddpg import settings as maddpg_settings
from touchline.parts.experience import Feed, Outcome, SequenceBatch, SequenceReplay, masked_mean
from touchline.parts.networks import JointCritic, TeamActor, Tensors
from touchline.parts.optimise import Target, WeightGroup
from touchline.parts.settings import InputError, value_at


class MADDPG(Algorithm, record=maddpg_settings.MADDPG):
    """Each group's actor climbs a critic that sees the global state and every agent's action.

    Actions are vectors [step, agent, width], as `TeamActor` describes them. An absent agent's is
    zeros. Lists, and these attributes, have an entry for each group in the order of `networks`.

    Attributes:
        critics: each group's.
        critic_targets: theirs.
        actor_targets: the actors', or none if the settings do without.
    """

    pure = True
    Network = TeamActor
    settings: maddpg_settings.MADDPGSettings

    def __init__(
        self, settings: maddpg_settings.MADDPGSettings, feeds: Mapping[str, Feed], plan: Plan
    ) -> None:
        super().__init__(settings, feeds, plan)
        actors = list(self.networks.values())
        if actors[0].team.state is None:
            raise InputError("MADDPG trains a team, and this env has one agent. Use ddpg or td3.")
        self._forwards = {name: self.acting(each.forward) for name, each in self.networks.items()}
        self._actions = {name: self._random_actions(feed) for name, feed in feeds.items()}
        self.replay = SequenceReplay(settings, feeds, self._actions, self.generator)

        self._widths = [actor.team.size * actor.width for actor in actors]
        self.critics = nn.ModuleList(JointCritic(each.spec, sum(self._widths)) for each in actors)
        self.keep_in_model("critics", self.critics)
        self.critic_targets: Any = nn.ModuleList(map(Target, self.critics))
        followed = actors if settings.target_actors else []
        self.actor_targets: Any = nn.ModuleList(map(Target, followed))

        def apart(modules: list[nn.Module], rate: str) -> list[WeightGroup]:
            limit = settings.max_grad_norm
            return [WeightGroup(list(each.parameters()), rate, limit) for each in modules]

        has_own_rate = settings.critic_learning_rate is not None
        critic_rate = "critic_learning_rate" if has_own_rate else "learning_rate"
        self.critic_updater = self.make_updater(
            self.critic_loss, apart(list(self.critics), critic_rate), name="critic_loss"
        )
        self.actor_updater = self.make_updater(
            self.actor_loss, apart(actors, "learning_rate"), name="actor_loss"
        )

    def act(self) -> None:
        deviation = value_at(self.settings.noise_std, self.replay.steps / self.plan.n_timesteps)
        for name, feed in self.feeds.items():
            actor = self.networks[name]
            if self.replay.is_warming_up:
                actions = self._random_actions(feed)
            else:
                outputs = self._forwards[name].on(feed)
                actions = actor.explore(outputs, feed.raw_masks, deviation, self.generator)
            self._actions[name][:] = actions
            feed.submit(actor.to_env(actions))

    def record(self, outcomes: Mapping[str, Outcome]) -> None:
        self.replay.record(self._actions, outcomes)

    @property
    def ready(self) -> bool:
        return self.replay.ready

    def learn(self, progress: float) -> dict[str, float]:
        coefficients = self.coefficients(progress)
        has_choices = any(actor.distribution is not None for actor in self.networks.values())
        for data, rows in self.replay.batches():
            if has_choices and "gumbel" not in data:
                data.add(gumbel=self.generator.gumbel(size=(len(data), sum(self._widths))))
            self.critic_updater(data, coefficients, rows)
            self.actor_updater(data, coefficients, rows)
            for target in (*self.critic_targets, *self.actor_targets):
                target.follow(self.settings.tau)
        return coefficients

    def critic_loss(self, batch: SequenceBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the sum of the critics' mean squared errors, and its metrics."""
        steps = [batch.part(name).frames(0, 1) for name in self.networks]
        following = [batch.part(name).frames(1, 2) for name in self.networks]
        with torch.no_grad():
            next_actions = self.next_actions(following)
            remaining = list(map(of_present, next_actions, following))
        actions = joined(self.replayed_actions(steps))

        losses = []
        means = []
        for group, (feed, step) in enumerate(zip(self.feeds.values(), steps, strict=True)):
            values = self.critics[group](step.view, actions)
            own = (slice(None), 0, slice(values.shape[1]))  # a shared reward has one value
            with torch.no_grad():
                joint = joined(remaining)
                if not feed.reward_sharers:
                    # An agent that is cut off before the others is valued as if it had gone on.
                    joint = with_each_replaced(remaining, group, next_actions[group])
                next_values = self.critic_targets[group].copy(following[group].view, joint)
                returns = step.rewards[own] + step.discounts[own] * next_values
            losses.append(masked_mean((values - returns).square(), step.counted[own]))
            means.append(masked_mean(values, step.counted[own]))
        return torch.stack(losses).sum(), {"mean_value": torch.stack(means).mean()}

    def actor_loss(self, batch: SequenceBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return minus the value of each agent's new action among the others', over all groups."""
        steps = [batch.part(name).frames(0, 1) for name in self.networks]
        noises = batch.gumbel.split(self._widths, 1) if "gumbel" in batch else [None] * len(steps)
        outputs = []
        fresh = []
        for actor, step, noise in zip(self.networks.values(), steps, noises, strict=True):
            view = step.view
            outputs.append(actor(view))
            gumbel = None if noise is None else noise.reshape(-1, actor.width)
            vectors = actor.vectors(outputs[-1], view.action_masks, gumbel)
            fresh.append(of_present(vectors, step))
        are_current = self.settings.other_actions == "current"
        others = [each.detach() for each in fresh] if are_current else self.replayed_actions(steps)

        losses = []
        for group, (actor, step) in enumerate(zip(self.networks.values(), steps, strict=True)):
            present = step.present[:, 0]
            if are_current and actor.team.has_one_value:
                # One pass then gives each agent the gradient that a pass of its own would.
                actions = joined([*others[:group], fresh[group], *others[group + 1 :]])
                values = self.critics[group](step.view, actions)
                value = (values[:, 0] * present.amax(1)).sum() / present.sum().clamp(min=1)
            else:
                actions = with_each_replaced(others, group, fresh[group])
                value = masked_mean(self.critics[group](step.view, actions), present)
            penalty = masked_mean(outputs[group].square().mean(1), present.flatten())
            losses.append(self.settings.output_penalty * penalty - value)
        return torch.stack(losses).sum(), {}

    def replayed_actions(self, steps: list[SequenceBatch]) -> list[Tensor]:
        """Return the actions that each group took at its one frame."""
        return [
            of_present(actor.recorded_vectors(step.actions.flatten(0, 2)), step)
            for actor, step in zip(self.networks.values(), steps, strict=True)
        ]

    def next_actions(self, following: list[SequenceBatch]) -> list[Tensor]:
        """Return the action of every agent, present or not, at each group's one frame."""
        actors = [target.copy for target in self.actor_targets] or self.networks.values()
        actions = []
        for actor, frame in zip(actors, following, strict=True):
            view = frame.view
            vectors = actor.vectors(actor(view), view.action_masks)
            actions.append(vectors.view(len(frame), -1, actor.width))
        return actions

    def _random_actions(self, feed: Feed) -> np.ndarray:
        actor = self.networks[feed.name]
        shape = (len(feed.present), actor.width)
        if actor.distribution is None:
            return self.generator.uniform(-1, 1, shape).astype(np.float32)
        return actor.explore(np.zeros(shape), feed.raw_masks, 0, self.generator)


def of_present(vectors: Tensor, frame: SequenceBatch) -> Tensor:
    """Return a group's actions at its one `frame` as [step, agent, width], zero for the absent."""
    return vectors.view(len(frame), -1, vectors.shape[-1]) * frame.present[:, 0, :, None]


def joined(actions: list[Tensor]) -> Tensor:
    """Put all groups' actions end to end, as [step, 1, joint width]."""
    return torch.cat([each.flatten(1) for each in actions], 1)[:, None]


def with_each_replaced(actions: list[Tensor], group: int, fresh: Tensor) -> Tensor:
    """Return a joint action for each agent of a `group`, in which its own is the `fresh` one.

    The result is [step, agent, joint width].
    """
    agents = fresh.shape[1]
    is_own = torch.eye(agents, device=fresh.device)[..., None] > 0
    pieces = [each.flatten(1)[:, None].expand(-1, agents, -1) for each in actions]
    pieces[group] = torch.where(is_own, fresh[:, None], actions[group][:, None]).flatten(2)
    return torch.cat(pieces, 2)

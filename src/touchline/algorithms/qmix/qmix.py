"""Independent Q-learning, VDN (Sunehag et al., 2018) and QMIX (Rashid et al., 2018)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from touchline.algorithms import Algorithm, Plan
from touchline.algorithms.qmix import settings as qmix_settings
from touchline.algorithms.qmix.mixer import Mixer
from touchline.parts.experience import (
    Feed,
    Outcome,
    SequenceBatch,
    SequenceReplay,
    lambda_returns,
    masked_mean,
)
from touchline.parts.networks import (
    RecurrentQNetwork,
    Tensors,
    epsilon_greedy,
    legal_values,
    make_state_encoder,
)
from touchline.parts.optimise import Target
from touchline.parts.settings import InputError


class IQL(Algorithm, record=qmix_settings.IQL):
    """Each agent fits its own values, on sequences, as if the others were part of the env.

    Attributes:
        mixer: a module that is trained with the networks, or None.
        targets: each group's target network, in the order of `networks`.
        mixer_target: the mixer's, or None.
    """

    pure = True
    Network = RecurrentQNetwork
    settings: qmix_settings.IQLSettings

    def __init__(
        self, settings: qmix_settings.IQLSettings, feeds: Mapping[str, Feed], plan: Plan
    ) -> None:
        super().__init__(settings, feeds, plan)
        self._choices = {
            name: np.zeros(len(each.present), np.int64) for name, each in feeds.items()
        }
        self._steps = {name: self.acting(each.step) for name, each in self.networks.items()}
        self.replay = SequenceReplay(
            settings,
            feeds,
            self._choices,
            self.generator,
            settings.sequence_length,
            settings.burn_in,
        )
        self.batch_size = settings.batch_size * self.replay.frames_in_a_sequence

        trained = nn.ModuleList(self.networks.values())
        self.targets: Any = nn.ModuleList(Target(network) for network in trained)
        self.mixer = self.make_mixer()
        self.mixer_target = None
        if self.mixer is not None:
            self.keep_in_model("mixer", self.mixer)
            self.mixer_target = Target(self.mixer)
            trained.append(self.mixer)
        self.updater = self.make_updater(
            self.loss, trained, name="loss", max_grad_norm=settings.max_grad_norm
        )

    def act(self) -> None:
        rate = 1.0 if self.replay.is_warming_up else self.exploration_rate()
        for name, feed in self.feeds.items():
            network = self.networks[name]
            values, recalled = self._steps[name].on(feed)
            choices = epsilon_greedy(values, feed.raw_masks, rate, self.generator)
            self._choices[name][:] = choices
            memory = {key: torch.tensor(array) for key, array in recalled.items()}
            feed.submit(network.to_env(choices), network.remembering(memory, choices))

    def record(self, outcomes: Mapping[str, Outcome]) -> None:
        self.replay.record(self._choices, outcomes)

    @property
    def ready(self) -> bool:
        return self.replay.ready

    def learn(self, progress: float) -> dict[str, float]:
        coefficients = self.coefficients(progress)
        for data, sequences in self.replay.batches():
            self.updater(data, coefficients, sequences)
            if self.updater.count % self.settings.target_update_interval == 0:
                for target in (*self.targets, self.mixer_target):
                    if isinstance(target, Target):
                        target.follow(self.settings.tau)
        rate = self.exploration_rate()
        for network in self.networks.values():
            network.exploration_rate.fill_(rate)
        return coefficients | {"rollout/exploration_rate": rate}

    def loss(self, batch: SequenceBatch, coefficients: Tensors) -> tuple[Tensor, Tensors]:
        """Return the mean squared error against the lambda-returns, and its metrics."""
        parts = [batch.part(name) for name in self.networks]
        steps = [part.frames(None, -1) for part in parts]
        following = [part.frames(1, None) for part in parts]
        groups = zip(parts, self.networks.values(), self.targets, strict=True)
        pairs = [self.agents_values(part, network, target.copy) for part, network, target in groups]

        values = self.mixed(torch.cat([taken for taken, _ in pairs], 2), steps, self.mixer)
        width = values.shape[2]  # agents whose values are mixed all have the same rewards
        counted = of_all_agents(steps, "counted")[..., :width]
        with torch.no_grad():
            best = torch.cat([next_best for _, next_best in pairs], 2)
            target_mixer = None if self.mixer_target is None else self.mixer_target.copy
            returns = lambda_returns(
                of_all_agents(steps, "rewards")[..., :width],
                of_all_agents(steps, "discounts")[..., :width],
                self.mixed(best, following, target_mixer),
                counted,
                self.settings.td_lambda,
            )
        loss = masked_mean((values - returns).square(), counted)
        return loss, {"mean_value": masked_mean(values, counted)}

    def agents_values(
        self, part: SequenceBatch, network: RecurrentQNetwork, target: RecurrentQNetwork
    ) -> tuple[Tensor, Tensor]:
        """Return the values of a group's actions, and the target's of the best next actions.

        Both are [sequence, step, agent], with one step fewer than `part` has frames.
        """
        steps = part.frames(None, -1)
        following = part.frames(1, None)
        view = part.view
        seen = part if self.settings.double_q else steps
        values = network.unrolled(seen.view, seen.actions)
        taken = values[:, : steps.actions.shape[1]].gather(3, steps.actions[..., None])
        with torch.no_grad():
            if view.memory:
                next_values = target.unrolled(view, part.actions)[:, 1:]
            else:
                next_values = target.unrolled(following.view, following.actions)
            judged = values[:, 1:] if self.settings.double_q else next_values
            best = legal_values(judged, following.columns.get("action_masks")).argmax(3, True)
            next_best = next_values.gather(3, best)
        return taken[..., 0], next_best[..., 0]

    def make_mixer(self) -> nn.Module | None:
        """Build the module that `mixed` gets, if it needs one."""
        return None

    def mixed(self, values: Tensor, parts: list[SequenceBatch], mixer: nn.Module | None) -> Tensor:
        """Turn the agents' values [sequence, step, agent] into those that are fitted to returns.

        These are the agents' own, or a team's as [sequence, step, 1]. `parts` are the groups'
        frames that the values belong to, and `mixer` is `self.mixer` or its target.
        """
        return values

    def exploration_rate(self) -> float:
        """Return the present chance of a random action."""
        return self.settings.exploration_rate(self.replay.steps / self.plan.n_timesteps)


class VDN(IQL, record=qmix_settings.VDN):
    """Fits the sum of the present agents' values to the team's return."""

    pure = True

    def __init__(
        self, settings: qmix_settings.IQLSettings, feeds: Mapping[str, Feed], plan: Plan
    ) -> None:
        agents = [agent for feed in feeds.values() for agent in feed.policy.group.agents]
        sharers = next(iter(feeds.values())).reward_sharers
        name = type(self).__name__
        if not sharers:
            raise InputError(f"{name} trains a team, and this env has one agent. Use drqn or dqn.")
        if others := [agent for agent in agents if agent not in sharers]:
            raise InputError(
                f"{name} learns from one reward, and {others[0]} does not share that of "
                f"{agents[0]}. Say share_reward: all if they cooperate. If they are opposed, give "
                "each side its algorithm with per_team, or use iql."
            )
        super().__init__(settings, feeds, plan)

    def mixed(self, values: Tensor, parts: list[SequenceBatch], mixer: nn.Module | None) -> Tensor:
        return (values * of_all_agents(parts, "present")).sum(2, keepdim=True)


class QMIX(VDN, record=qmix_settings.QMIX):
    """Fits a monotonic mix of the agents' values, which depends on the state, to the return."""

    pure = True
    settings: qmix_settings.QMIXSettings

    def make_mixer(self) -> nn.Module:
        policy = next(iter(self.feeds.values())).policy
        state = policy.network.team.state
        assert state is not None  # the settings ask for one, which every team has
        return Mixer(
            make_state_encoder(state, policy.settings.policy_kwargs.normalize_images),
            sum(network.team.size for network in self.networks.values()),
            self.settings.mixing_embed_dim,
            self.settings.hypernet_arch,
        )

    def mixed(self, values: Tensor, parts: list[SequenceBatch], mixer: nn.Module | None) -> Tensor:
        assert mixer is not None
        present_values = (values * of_all_agents(parts, "present")).flatten(0, 1)
        return mixer(present_values, parts[0].view.state).view(*values.shape[:2], 1)


def of_all_agents(parts: list[SequenceBatch], column: str) -> Tensor:
    """Join the groups' columns of this name, as [sequence, frame, agent]."""
    return torch.cat([part[column] for part in parts], 2)

"""Twin delayed DDPG (Fujimoto et al., 2018), with the settings and defaults of Stable-Baselines3.

With one critic, no delay and no smoothing it is DDPG (Lillicrap et al., 2016).
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from touchline.algorithms.protocol import Plan, mean_figures
from touchline.base.fields import Count, NonNegative
from touchline.learning.actor_and_critics import ActorAndCritics
from touchline.learning.feed import Feed
from touchline.learning.optimisers import Part
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.replay.buffer import views_in
from touchline.learning.replay.explorer import Explorer, ExplorerSettings
from touchline.learning.schedules import Schedule, value_at
from touchline.learning.state import Parts
from touchline.learning.target import Target
from touchline.learning.updater import Coefficients

DDPG_DEFAULTS = {"policy_delay": 1, "target_policy_noise": 0.0, "policy_kwargs": {"n_critics": 1}}


class TD3Settings(ExplorerSettings):
    learning_rate: Schedule = 1e-3
    policy_delay: Count = 2  # updates of the critics for each of the actor and the targets
    target_policy_noise: NonNegative = (
        0.2  # the deviation of the noise that smooths the target's actions
    )
    target_noise_clip: NonNegative = 0.5  # the limit on that noise


def critic_loss(
    settings: TD3Settings, networks: Any, batch: Tensors, now: Tensors
) -> tuple[Tensor, Tensor]:
    view, following = views_in(batch)
    with torch.no_grad():
        target, limit = networks.target.copy, settings.target_noise_clip
        smoothing = (settings.target_policy_noise * batch["noise"]).clamp(-limit, limit)
        actions = (target.actor(following.observations) + smoothing).clamp(-1, 1)
        futures = target.critics(following.observations, actions).amin(0)
        targets = batch["rewards"][:, None] + batch["discounts"][:, None] * futures
    loss = (
        (networks.online.critics(view.observations, batch["actions"]) - targets)
        .square()
        .mean((1, 2))
        .sum()
    )
    return loss, loss[None]


def actor_loss(
    settings: TD3Settings, networks: Any, batch: Tensors, now: Tensors
) -> tuple[Tensor, Tensor]:
    observations, network = views_in(batch)[0].observations, networks.online
    loss = -network.critics(observations, network.actor(observations), first_only=True).mean()
    return loss, loss[None]


class TD3:
    def __init__(self, settings: TD3Settings, policy: Policy, feed: Feed, plan: Plan) -> None:
        assert isinstance(policy.network, ActorAndCritics)
        self.settings, self.policy, self.network = settings, policy, policy.network
        self.batch_size = settings.batch_size
        explorer = Explorer(settings, policy, feed, plan.seed, plan.compute_reward, plan.acting)
        self.replay, self.act, self.record = explorer.replay, explorer.act, explorer.record
        self.target = Target(self.network)

        networks = nn.ModuleDict({"online": self.network, "target": self.target})
        actor_weights = list(self.network.actor.parameters())
        updates = self.replay.expected_updates(plan.n_timesteps)
        train = partial(plan.updater, policy, networks, batch_size=self.batch_size, updates=updates)
        critic = train(
            partial(critic_loss, settings),
            [Part(self.network.critics.own_weights(), "learning_rate", None)],
        )
        actor = train(partial(actor_loss, settings), [Part(actor_weights, "learning_rate", None)])
        self.updaters = [critic, actor]
        self.state = Parts(explorer=explorer, target=self.target, critic=critic, actor=actor)

    @property
    def ready(self) -> bool:
        return self.replay.ready

    def learn(self, done: float) -> dict[str, float]:
        settings, (update_critics, update_actor) = self.settings, self.updaters
        rate, critic_history, actor_history = value_at(settings.learning_rate, done), [], []
        now = Coefficients({"learning_rate": rate}, self.policy.device)
        with update_critics.training():
            for data, rows in self.replay.batches(done, {"noise": self.network.actor.size}):
                critic_history.append(update_critics(data, rows, now))
                if update_critics.count % settings.policy_delay == 0:
                    actor_history.append(update_actor(data, rows, now))
                    self.target.follow(settings.tau)
        losses = mean_figures(("critic_loss",), critic_history) | mean_figures(
            ("actor_loss",), actor_history
        )
        return losses | {"learning_rate": rate}

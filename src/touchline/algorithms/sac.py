"""Soft actor-critic (Haarnoja et al., 2018), with the settings and defaults of Stable-Baselines3.

With quantiles in its critics it is TQC (Kuznetsov et al., 2020).
"""

import math
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import BeforeValidator, Field
from torch import Tensor, nn

from touchline.algorithms.protocol import Plan, mean_figures
from touchline.base.fields import Count, Integer, NonNegative, Number, one_message
from touchline.learning.actor_and_critics import ActorAndCritics
from touchline.learning.actors import SdeActor
from touchline.learning.feed import Feed
from touchline.learning.optimisers import Part
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.quantiles import quantile_losses
from touchline.learning.replay.buffer import views_in
from touchline.learning.replay.explorer import Explorer, SdeExplorerSettings
from touchline.learning.schedules import value_at
from touchline.learning.state import Parts
from touchline.learning.target import Target
from touchline.learning.updater import Coefficients

_NOISES = ("noise", "following noise")


def _first_temperature(setting: str) -> float:
    return 1.0 if setting == "auto" else float(setting.removeprefix("auto_"))


def _require_auto(value: Any) -> str:
    if not (
        isinstance(value, str)
        and value.startswith("auto")
        and 0 < _first_temperature(value) < math.inf
    ):
        raise ValueError
    return str(value)


Learned = Annotated[str, BeforeValidator(_require_auto)]


class SACSettings(SdeExplorerSettings):
    # The temperature: a number, or with `auto` learned from 1, or with `auto_0.1` from 0.1.
    ent_coef: Annotated[
        NonNegative | Learned, one_message("expected a number, auto, or a start as in auto_0.1")
    ] = "auto"
    # For a learned temperature; `auto` is minus the action's size.
    target_entropy: Annotated[
        Number | Literal["auto"], one_message("expected a number or auto")
    ] = "auto"
    target_update_interval: Count = (
        1  # updates between moves of the targets, counted within a round
    )


class TQCSettings(SACSettings):
    top_quantiles_to_drop_per_net: Annotated[Integer, Field(ge=0)] = (
        2  # how many of each critic's the target omits
    )


class Temperature(nn.Module):
    """The weight of the entropy, which may be learned."""

    def __init__(self, setting: float | str) -> None:
        super().__init__()
        self.fixed = None if isinstance(setting, str) else setting
        self.log = (
            nn.Parameter(torch.tensor([math.log(_first_temperature(setting))]))
            if isinstance(setting, str)
            else None
        )

    def forward(self) -> Any:
        return self.fixed if self.log is None else self.log.detach().exp()


def critic_loss(
    settings: SACSettings, networks: Any, batch: Tensors, now: Tensors
) -> tuple[Tensor, Tensor]:
    view, following = views_in(batch)
    with torch.no_grad():
        actions, log_probs = networks.online.actor.sample(
            following.observations, (batch | now)["following noise"]
        )
        futures = networks.target.copy(following.observations, actions)
        if isinstance(settings, TQCSettings):
            kept = len(futures) * (futures.shape[2] - settings.top_quantiles_to_drop_per_net)
            futures = futures.transpose(0, 1).flatten(1).sort(1).values[:, :kept]
        else:
            futures = futures.amin(0)
        futures = futures - networks.temperature() * log_probs[:, None]
        targets = batch["rewards"][:, None] + batch["discounts"][:, None] * futures

    values = networks.online.critics(view.observations, batch["actions"])
    if isinstance(settings, TQCSettings):
        loss = quantile_losses(values, targets).mean()
    else:
        loss = 0.5 * (values - targets).square().mean((1, 2)).sum()
    return loss, loss[None]


def actor_loss(
    settings: SACSettings, networks: Any, batch: Tensors, now: Tensors
) -> tuple[Tensor, Tensor]:
    """With the temperature's loss, which shares no weight with it. The figures are the two and the temperature."""
    observations, actor, temperature = (
        views_in(batch)[0].observations,
        networks.online.actor,
        networks.temperature,
    )
    actions, log_probs = actor.sample(observations, (batch | now)["noise"])
    values = networks.online.critics(observations, actions)
    value = (
        values.mean((0, 2))
        if isinstance(settings, TQCSettings)
        else values.min(0).values.squeeze(1)
    )
    loss = (temperature() * log_probs - value).mean()
    if temperature.log is None:
        return loss, loss[None]
    wanted_entropy = -actor.size if settings.target_entropy == "auto" else settings.target_entropy
    temperature_loss = -(temperature.log * (log_probs.detach() + wanted_entropy)).mean()
    return loss + temperature_loss, torch.stack([loss, temperature_loss, temperature()[0]])


class SAC:
    def __init__(self, settings: SACSettings, policy: Policy, feed: Feed, plan: Plan) -> None:
        assert isinstance(policy.network, ActorAndCritics)
        self.settings, self.policy, self.network = settings, policy, policy.network
        self.batch_size = settings.batch_size
        explorer = Explorer(settings, policy, feed, plan.seed, plan.compute_reward, plan.acting)
        self.replay, self.act, self.record = explorer.replay, explorer.act, explorer.record
        self.target, self.temperature = (
            Target(self.network.critics),
            Temperature(settings.ent_coef).to(policy.device),
        )
        self._generator = explorer.generator
        if self.temperature.log is not None:
            policy.carry("log_temperature", self.temperature.log)

        networks = nn.ModuleDict(
            {"online": self.network, "target": self.target, "temperature": self.temperature}
        )
        actor_weights = [*self.network.actor.parameters(), *self.temperature.parameters()]
        updates = self.replay.expected_updates(plan.n_timesteps)
        train = partial(plan.updater, policy, networks, batch_size=self.batch_size, updates=updates)
        critic = train(
            partial(critic_loss, settings),
            [Part(self.network.critics.own_weights(), "learning_rate", None)],
        )
        actor = train(partial(actor_loss, settings), [Part(actor_weights, "learning_rate", None)])
        self.updaters = [critic, actor]
        self.state = Parts(
            explorer=explorer,
            target=self.target,
            temperature=self.temperature,
            critic=critic,
            actor=actor,
        )

    @property
    def ready(self) -> bool:
        return self.replay.ready

    def learn(self, done: float) -> dict[str, float]:
        settings, (update_critics, update_actor) = self.settings, self.updaters
        rate, history = value_at(settings.learning_rate, done), []
        now = Coefficients({"learning_rate": rate}, self.policy.device)
        actor = self.network.actor
        noise = {} if isinstance(actor, SdeActor) else dict.fromkeys(_NOISES, actor.size)
        with update_critics.training():
            for index, (data, rows) in enumerate(self.replay.batches(done, noise)):
                if isinstance(actor, SdeActor):  # one noise function serves a whole update
                    draws = self._generator.standard_normal(actor.draws_shape, np.float32)
                    now.update(dict.fromkeys(_NOISES, self.policy.moved(torch.tensor(draws))))
                history.append(
                    torch.cat([update_critics(data, rows, now), update_actor(data, rows, now)])
                )
                if (
                    index % settings.target_update_interval == 0
                ):  # counted within the call, as in SB3
                    self.target.follow(settings.tau)
        learned = ("ent_coef_loss", "ent_coef") if self.temperature.fixed is None else ()
        spread = {"std": actor.noise.scales().mean().item()} if isinstance(actor, SdeActor) else {}
        return (
            mean_figures(("critic_loss", "actor_loss", *learned), history)
            | {"learning_rate": rate}
            | spread
        )

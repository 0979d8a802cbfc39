"""Collects experience with Box actions: uniform ones at first, then the actor's, and noise on top of either."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from touchline.learning.actor_and_critics import ActorAndCritics
from touchline.learning.actors import SdeActor
from touchline.learning.exploration import ActionNoise, NoiseSettings
from touchline.learning.feed import Feed, Outcome
from touchline.learning.policy import Policy
from touchline.learning.replay.buffer import ReplayBuffer
from touchline.learning.replay.settings import ReplaySettings
from touchline.learning.sde import HeldDraws, SdeSettings
from touchline.learning.state import Parts


class ExplorerSettings(NoiseSettings, ReplaySettings):
    pass


class SdeExplorerSettings(SdeSettings, ExplorerSettings):
    use_sde_at_warmup: bool = False  # explore with gSDE, not uniformly, before `learning_starts`


class Explorer(Parts):
    def __init__(
        self,
        settings: ExplorerSettings,
        policy: Policy,
        feed: Feed,
        seed: int,
        compute_reward: Callable[..., Any] | None,
        acting: Callable[..., Any],
    ) -> None:
        """`acting` may speed up the function that it is given, with the policy."""
        assert isinstance(policy.network, ActorAndCritics)
        self._policy, self._network, self._feed = policy, policy.network, feed
        self._forward = acting(policy, policy.network.inner_actions)
        self.generator = np.random.default_rng(seed)
        self._actions = np.zeros((len(feed.present), self._network.actor.size), np.float32)
        self._noise = ActionNoise(settings, *self._actions.shape)
        self._draws, self._starts_uniformly = None, True
        if isinstance(settings, SdeExplorerSettings) and isinstance(self._network.actor, SdeActor):
            self._draws = HeldDraws(
                self._network.actor.noise, len(self._actions), settings.sde_sample_freq
            )
            self._starts_uniformly = not settings.use_sde_at_warmup
        self.replay = ReplayBuffer(
            settings, policy, feed, self._actions, self.generator, compute_reward
        )
        super().__init__(
            replay=self.replay, noise=self._noise, draws=self._draws, generator=self.generator
        )

    @torch.inference_mode()
    def act(self) -> None:
        if self._starts_uniformly and self.replay.is_warming_up:
            actions = self.generator.uniform(-1, 1, self._actions.shape)
        else:
            draws = None if self._draws is None else self._draws(self.generator)
            view = self._network.with_draws(
                self._policy.on_device(self._feed.view), self.generator, draws
            )
            actions = self._forward(view).cpu().numpy()
        self._actions[:] = self._noise(actions, self.generator)
        self._feed.submit(self._network.to_env(self._actions))

    def record(self, outcome: Outcome) -> None:
        self.replay.record(self._actions, outcome)
        self._noise.restart(outcome.terminated | outcome.truncated)
        if self._draws is not None and self.replay.ready:
            self._draws.release()

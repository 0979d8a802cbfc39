"""Collects experience with Box actions: uniform at first, then the actor's, with noise on top."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from touchline.parts.experience.exploration import ActionNoise, HeldDraws
from touchline.parts.experience.feed import Feed, Outcome
from touchline.parts.experience.replay.buffer import ReplayBuffer
from touchline.parts.networks.network import stands_for
from touchline.parts.networks.view import Tensors
from touchline.parts.settings.replay import ExplorerSettings
from touchline.parts.state import Composite


class Explorer(Composite):
    """Does the acting and recording of SAC and TD3, for a feed with a `ContinuousControl` network.

    Args:
        settings: the algorithm's. An actor with gSDE needs `SdeExplorerSettings`.
        feed: whose view is acted on.
        generator: draws the exploration, and the replay's samples.
        acting: the algorithm's method of that name, which may speed up a forward pass.
        compute_reward: a goal env's, which hindsight replay needs; `plan.compute_reward`.

    Attributes:
        replay: the buffer that it fills.
    """

    def __init__(
        self,
        settings: ExplorerSettings,
        feed: Feed,
        generator: np.random.Generator,
        acting: Callable[[Any], Any],
        compute_reward: Callable[..., Any] | None = None,
    ) -> None:
        network: Any = feed.policy.network
        self._network = network
        self._feed = feed
        self._generator = generator
        self._forward = acting(network.act)
        self._forward_for_env = self._forward.followed_by(self._with_actions_for_env)
        self._has_noise = settings.noise_std is not None
        self._is_traceable = not self._has_noise and stands_for(network, "traced_to_env", "to_env")
        self._actions = np.zeros((feed.n_envs, network.actor.size), np.float32)
        self._noise = ActionNoise(settings, feed.n_envs, network.actor.size)

        self._draws_shape = network.actor.draws_shape
        self._draws = None
        self._starts_uniformly = True
        if (state_noise := network.actor.state_noise) is not None:
            with_sde: Any = settings
            self._draws = HeldDraws(state_noise, feed.n_envs, with_sde.sde_sample_freq)
            self._starts_uniformly = not with_sde.use_sde_at_warmup
        self.replay = ReplayBuffer(settings, feed, self._actions, generator, compute_reward)
        super().__init__(
            replay=self.replay, noise=self._noise, draws=self._draws, generator=generator
        )

    def act(self) -> None:
        """Choose an action for each env, and submit them."""
        actions: Any
        if self._starts_uniformly and self.replay.is_warming_up:
            actions = self._generator.uniform(-1, 1, self._actions.shape)
        elif self._feed.is_native and self._is_traceable:
            decided = self._forward_for_env.on(self._feed, self._draw())
            self._actions[:] = decided["actions"]
            self._feed.submit(decided["for_env"])
            return
        else:
            actions = self._forward.on(self._feed, self._draw())
        self._actions[:] = self._noise(actions, self._generator)
        self._feed.submit(self._network.to_env(self._actions))

    def record(self, outcome: Outcome) -> None:
        """Store the step in the replay."""
        self.replay.record(self._actions, outcome)
        if self._has_noise:
            self._noise.restart(outcome.terminated | outcome.truncated)
        if self._draws is not None and self.replay.ready:
            self._draws.release()

    def _draw(self) -> np.ndarray | None:
        """Return the actor's random numbers [env, ...] for this step, if it takes any."""
        if self._draws is not None:
            return self._draws(self._generator).numpy()
        if self._draws_shape is None:
            return None
        return self._generator.standard_normal((len(self._actions), *self._draws_shape), np.float32)

    def _with_actions_for_env(self, actions: Tensor) -> Tensors:
        return {"actions": actions, "for_env": self._network.traced_to_env(actions)}

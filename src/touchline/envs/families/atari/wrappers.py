"""The wrappers that change how a game is played, after Mnih et al. (2015). Each works alone."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from touchline.base.errors import InputError

NOOP = 0

Reset = tuple[Any, dict[str, Any]]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


def require_at_least(least: int, **values: int) -> None:
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def opening_actions(env: gym.Env) -> list[int]:
    """FIRE, then action 2, which some games wait for instead. Empty for a game without FIRE."""
    meanings = env.get_wrapper_attr("get_action_meanings")()
    if "FIRE" not in meanings:
        return []
    return [meanings.index("FIRE"), 2] if len(meanings) > 2 else [meanings.index("FIRE")]


def lost_a_life(before: int, after: int) -> bool:
    # Some games show no lives for a few frames before they end; that is left to the end of the game.
    return 0 < after < before


def _play_opening(env: gym.Env, start: Reset, actions: list[int]) -> Reset:
    observation, info = start
    for action in actions:
        observation, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            observation, info = env.reset()
    return observation, info


class NoopResetEnv(gym.Wrapper):
    """Starts each game with 1 to `noop_max` no-ops, so that games start differently."""

    def __init__(self, env: gym.Env, noop_max: int = 30) -> None:
        super().__init__(env)
        require_at_least(1, noop_max=noop_max)
        self.noop_max = noop_max

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        start = self.env.reset(seed=seed, options=options)
        return _play_opening(
            self.env, start, [NOOP] * int(self.np_random.integers(1, self.noop_max + 1))
        )


class MaxAndSkipEnv(gym.Wrapper):
    """Repeats an action `skip` times, sums the rewards, and shows the maximum of the last two frames.

    If the game ends before the last frame of a skip, its final frame is shown alone.
    """

    def __init__(self, env: gym.Env, skip: int = 4) -> None:
        super().__init__(env)
        require_at_least(1, skip=skip)
        self.skip = skip

    def step(self, action: Any) -> Step:
        total, earlier = 0.0, None
        for remaining in reversed(range(self.skip)):
            frame, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
            if remaining == 1:
                earlier = np.array(
                    frame
                )  # a copy, as the env may draw the next frame into the same array
        return (
            frame if earlier is None else np.maximum(earlier, frame),
            total,
            terminated,
            truncated,
            info,
        )


class EpisodicLifeEnv(gym.Wrapper):
    """Ends an episode at each lost life. The reset after that plays on; any other reset starts a new game."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._lives = 0
        self._between_lives = False

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        before, self._lives = self._lives, self._count_lives()
        self._between_lives = lost_a_life(before, self._lives) and not (terminated or truncated)
        return observation, reward, terminated or lost_a_life(before, self._lives), truncated, info

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        if self._between_lives and seed is None:
            start = _play_opening(self.env, (None, {}), [NOOP])
        else:
            start = self.env.reset(seed=seed, options=options)
        self._lives, self._between_lives = self._count_lives(), False
        return start

    def _count_lives(self) -> int:
        return self.env.get_wrapper_attr("ale").lives()


class FireResetEnv(gym.Wrapper):
    """Presses FIRE after each reset, for games that wait for it. It leaves a game without FIRE alone."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._actions = opening_actions(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        return _play_opening(self.env, self.env.reset(seed=seed, options=options), self._actions)


class ClipRewardEnv(gym.RewardWrapper):
    """Gives the sign of the reward: -1, 0 or 1."""

    serves_learning = True  # so scores are counted beneath it

    def reward(self, reward: SupportsFloat) -> float:
        return float(np.sign(float(reward)))


class StickyActions(gym.Wrapper):
    """The emulator's own rule (Machado et al., 2018), drawn from the env's generator so that it can be saved."""

    def __init__(self, env: gym.Env, probability: float) -> None:
        super().__init__(env)
        self._probability = probability
        self._held = NOOP

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        self._held = NOOP
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        if self.np_random.random() >= self._probability:
            self._held = action
        return self.env.step(self._held)

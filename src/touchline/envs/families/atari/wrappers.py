"""The wrappers that change how a game is played, after Mnih et al. (2015). Each works alone."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from touchline.envs.wrappers.common import Reset, Step, require_at_least

NOOP = 0


def opening_actions(env: gym.Env) -> list[int]:
    """List FIRE and then action 2, which some games wait for instead; nothing without FIRE."""
    meanings = env.get_wrapper_attr("get_action_meanings")()
    if "FIRE" not in meanings:
        return []
    fire = meanings.index("FIRE")
    return [fire, 2] if len(meanings) > 2 else [fire]


def lost_a_life(before: int, after: int) -> bool:
    """Say, from the lives before and after a step, whether it cost one that was not the last.

    Some games show no lives for a few frames before they end, so that is left to the game's end.
    """
    return 0 < after < before


def _play_opening(env: gym.Env, start: Reset, actions: list[int]) -> Reset:
    """Play some actions before the agent takes over, and reset if the game ends meanwhile."""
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
        """Start a game, and play its no-ops."""
        start = self.env.reset(seed=seed, options=options)
        n_noops = int(self.np_random.integers(1, self.noop_max + 1))
        return _play_opening(self.env, start, [NOOP] * n_noops)


class MaxAndSkipEnv(gym.Wrapper):
    """Repeats an action `skip` times, sums the rewards, and shows the last two frames' maximum.

    If the game ends before the last frame of a skip, its final frame is shown alone.
    """

    def __init__(self, env: gym.Env, skip: int = 4) -> None:
        super().__init__(env)
        require_at_least(1, skip=skip)
        self.skip = skip

    def step(self, action: Any) -> Step:
        """Repeat the action, but not past the game's end."""
        total_reward = 0.0
        earlier_frame = None
        for remaining in reversed(range(self.skip)):
            frame, reward, terminated, truncated, info = self.env.step(action)
            total_reward += float(reward)
            if terminated or truncated:
                break
            if remaining == 1:
                # This copies, as the env may draw the next frame into the same array.
                earlier_frame = np.array(frame)
        if earlier_frame is not None:
            frame = np.maximum(earlier_frame, frame)
        return frame, total_reward, terminated, truncated, info


class EpisodicLifeEnv(gym.Wrapper):
    """Ends an episode at each lost life, though the game goes on."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._lives = 0
        self._between_lives = False

    def step(self, action: Any) -> Step:
        """Step the game, and report a lost life as a termination."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        lives = self._count_lives()
        life_lost = lost_a_life(self._lives, lives)
        self._lives = lives
        self._between_lives = life_lost and not (terminated or truncated)
        return observation, reward, terminated or life_lost, truncated, info

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        """Play on after a lost life. At any other time, or with a seed, start a new game."""
        if self._between_lives and seed is None:
            start = _play_opening(self.env, (None, {}), [NOOP])
        else:
            start = self.env.reset(seed=seed, options=options)
        self._lives = self._count_lives()
        self._between_lives = False
        return start

    def _count_lives(self) -> int:
        return self.env.get_wrapper_attr("ale").lives()


class FireResetEnv(gym.Wrapper):
    """Presses FIRE after each reset, for games that wait for it."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._actions = opening_actions(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        """Reset, and play FIRE and then action 2. A game without FIRE is only reset."""
        start = self.env.reset(seed=seed, options=options)
        return _play_opening(self.env, start, self._actions)


class ClipRewardEnv(gym.RewardWrapper):
    """Clips each reward to its sign."""

    serves_learning = True  # so scores are counted beneath it

    def reward(self, reward: SupportsFloat) -> float:
        """Return the sign of the reward: -1, 0 or 1."""
        return float(np.sign(float(reward)))


class StickyActions(gym.Wrapper):
    """Repeats the previous action by chance, as the emulator does (Machado et al., 2018).

    It draws from the env's generator, whose state can be saved.
    """

    def __init__(self, env: gym.Env, probability: float) -> None:
        super().__init__(env)
        self._probability = probability
        self._held_action = NOOP

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        """Start a game with nothing held."""
        self._held_action = NOOP
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        """Play one frame with the action, or with the one before it."""
        if self.np_random.random() >= self._probability:
            self._held_action = action
        return self.env.step(self._held_action)

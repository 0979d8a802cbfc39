"""The whole wrapper chain as one step on the emulator. Tests hold it to the chain's bytes."""

from typing import Any

import gymnasium as gym
import numpy as np

from touchline.base.errors import InputError
from touchline.envs.adapters.scoring import Scorecard, wrappers_of
from touchline.envs.families.atari.emulator import take_over_emulator
from touchline.envs.families.atari.frames import frame_space
from touchline.envs.families.atari.options import AtariOptions
from touchline.envs.families.atari.screen_warper import ScreenWarper
from touchline.envs.families.atari.wrappers import NOOP, lost_a_life, opening_actions
from touchline.envs.wrappers.common import Reset, Step

_FRAMES_PER_SECOND = 60
_ADDED_BY_MAKE = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.TimeLimit,
)


class AtariWrapper(gym.Wrapper):
    """Does all of Atari's preprocessing, and gives uint8 frames, [height, width, 1 or 3].

    It equals `make_atari_env(..., frame_stack=None)`, and is faster because it reads only the
    frames that the agent sees. It drives the emulator itself, so it must be the first wrapper.
    `docs/atari.md` lists the options.
    """

    saves_its_env = True

    def __init__(self, env: gym.Env, **options: Any) -> None:
        super().__init__(env)
        self.options = AtariOptions(**options)
        self._stickiness = take_over_emulator(env, self.options)
        _require_unwrapped(env)
        game: Any = env.unwrapped
        self._game = game
        self._ale = game.ale
        self._action_set = game._action_set
        self._opening = opening_actions(env) if self.options.fire_reset else []

        if self.options.reads_grey_screen:
            self._read_screen = self._ale.getScreenGrayscale
            screen_shape = tuple(self._ale.getScreenDims())
        else:
            self._read_screen = self._ale.getScreenRGB
            screen_shape = (*self._ale.getScreenDims(), 3)
        self._screen = np.zeros(screen_shape, np.uint8)
        self._earlier_screen = np.zeros(screen_shape, np.uint8)
        self._warp = ScreenWarper(screen_shape, *self.options.size, self.options.grayscale)

        self._held_action = NOOP
        self._lives = 0
        self._between_lives = False
        self.scorecard = Scorecard()
        self.observation_space = frame_space(*self.options.size, self.options.grayscale)
        self.metadata = {**env.metadata, "render_fps": _FRAMES_PER_SECOND / self.options.frame_skip}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        """Play on after a lost life. At any other time, or with a seed, start a new game."""
        self._start_life(seed)
        for action in self._opening:
            _, terminated, truncated = self._advance(action)
            if terminated or truncated:
                self._start_life(None)
        return self._warp(self._screen), self._game._get_info()

    def step(self, action: Any) -> Step:
        """Hold the action for `frame_skip` frames."""
        reward, terminated, truncated = self._advance(action)
        if self.options.clip_reward:
            reward = (reward > 0) - (reward < 0)  # the sign
        observation = self._warp(self._screen)
        return observation, float(reward), terminated, truncated, self._game._get_info()

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the emulator and of the preprocessing."""
        snapshot = self._ale.cloneState(include_rng=True).serialize()
        return {
            "emulator": np.frombuffer(snapshot, np.uint8),
            "generator": self.np_random.bit_generator.state,
            "held": int(self._held_action),
            "lives": self._lives,
            "between_lives": self._between_lives,
            "score": [self.scorecard.reward, self.scorecard.length],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        from ale_py import ALEState

        self._ale.restoreState(ALEState(state["emulator"].tobytes()))
        self.np_random.bit_generator.state = state["generator"]
        self._held_action = state["held"]
        self._lives = state["lives"]
        self._between_lives = state["between_lives"]
        self.scorecard.reward, self.scorecard.length = state["score"]

    def _advance(self, action: int) -> tuple[int, bool, bool]:
        """Play one of the agent's steps, and return the raw reward, terminated and truncated."""
        reward = self._play(action, self.options.frame_skip)
        game_over = self._ale.game_over(with_truncation=False)
        truncated = self._ale.game_truncated()
        lives = self._ale.lives()
        life_lost = self.options.terminal_on_life_loss and lost_a_life(self._lives, lives)
        self._lives = lives
        self._between_lives = life_lost and not (game_over or truncated)
        return reward, game_over or life_lost, truncated

    def _play(self, action: int, n_frames: int) -> int:
        """Hold an action for some frames or until the game ends, and return the raw reward.

        What the agent sees is left in `_screen`.
        """
        ale = self._ale
        reward = 0
        played = 0
        has_earlier_screen = False
        while played < n_frames:
            if not self._stickiness or self._game.np_random.random() >= self._stickiness:
                self._held_action = action
            reward += ale.act(self._action_set[self._held_action])
            played += 1
            if ale.game_over():
                break
            if played == n_frames - 1:
                self._read_screen(self._earlier_screen)
                has_earlier_screen = True
        self._read_screen(self._screen)
        if has_earlier_screen:
            np.maximum(self._screen, self._earlier_screen, out=self._screen)
        self.scorecard.reward += reward
        self.scorecard.length += played
        return reward

    def _start_life(self, seed: int | None) -> None:
        plays_on = self._between_lives and seed is None
        if plays_on:
            self._play(NOOP, self.options.frame_skip)
        if not plays_on or self._ale.game_over():
            self._start_game(seed)
        self._lives = self._ale.lives()
        self._between_lives = False

    def _start_game(self, seed: int | None) -> None:
        self._reset_emulator(seed)
        if not self.options.noop_max:
            return
        n_noops = self.np_random.integers(1, self.options.noop_max + 1)
        for _ in range(n_noops):
            self._play(NOOP, 1)
            if self._ale.game_over():
                self._reset_emulator(None)

    def _reset_emulator(self, seed: int | None) -> None:
        self.scorecard.start_episode()
        self.env.reset(seed=seed)
        self._held_action = NOOP
        self._read_screen(self._screen)


def _require_unwrapped(env: gym.Env) -> None:
    """Refuse any wrapper but those of `gymnasium.make`, since its step would never be called."""
    for wrapper in wrappers_of(env):
        if not isinstance(wrapper, _ADDED_BY_MAKE):
            raise InputError(
                f"AtariWrapper must be the first wrapper: it would bypass {type(wrapper).__name__}."
            )

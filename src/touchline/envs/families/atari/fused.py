"""The whole wrapper chain as one step on the emulator. Tests hold it to the chain, byte for byte."""

from typing import Any

import gymnasium as gym
import numpy as np

from touchline.base.errors import InputError
from touchline.envs.adapters.scoring import Scorecard, wrappers_of
from touchline.envs.families.atari.frames import frame_space
from touchline.envs.families.atari.options import AtariOptions, take_over_emulator
from touchline.envs.families.atari.screen_warper import ScreenWarper
from touchline.envs.families.atari.wrappers import NOOP, Reset, Step, lost_a_life, opening_actions

_FRAMES_PER_SECOND = 60
_ADDED_BY_MAKE = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.TimeLimit,
)


class AtariWrapper(gym.Wrapper):
    """What `make_atari_env(..., frame_stack=None)` does, faster: it reads only the frames that the agent sees.

    It drives the emulator itself, so it must be the first wrapper. `docs/atari.md` lists the options.
    """

    saves_its_env = True

    def __init__(self, env: gym.Env, **options: Any) -> None:
        super().__init__(env)
        self.options = AtariOptions(**options)
        self._stickiness = take_over_emulator(env, self.options)
        for wrapper in wrappers_of(env):
            if not isinstance(wrapper, _ADDED_BY_MAKE):
                raise InputError(
                    f"AtariWrapper must be the first wrapper: it would bypass {type(wrapper).__name__}."
                )
        game: Any = env.unwrapped
        self._game, self._ale, self._joystick = game, game.ale, game._action_set
        self._opening = opening_actions(env) if self.options.fire_reset else []
        grey = self.options.reads_grey_screen
        self._read_screen = self._ale.getScreenGrayscale if grey else self._ale.getScreenRGB
        self._screen, self._earlier = np.zeros(
            (2, *self._ale.getScreenDims(), *(() if grey else (3,))), np.uint8
        )
        self._warp = ScreenWarper(self._screen.shape, *self.options.size, self.options.grayscale)
        self._held = NOOP
        self._lives = 0
        self._between_lives = False
        self.scorecard = Scorecard()
        self.observation_space = frame_space(*self.options.size, self.options.grayscale)
        self.metadata = {**env.metadata, "render_fps": _FRAMES_PER_SECOND / self.options.frame_skip}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        self._start_life(seed)
        for action in self._opening:
            _, terminated, truncated = self._advance(action)
            if terminated or truncated:
                self._start_life(None)
        return self._warp(self._screen), self._game._get_info()

    def step(self, action: Any) -> Step:
        reward, terminated, truncated = self._advance(action)
        if self.options.clip_reward:
            reward = (reward > 0) - (reward < 0)
        return (
            self._warp(self._screen),
            float(reward),
            terminated,
            truncated,
            self._game._get_info(),
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "emulator": np.frombuffer(self._ale.cloneState(include_rng=True).serialize(), np.uint8),
            "generator": self.np_random.bit_generator.state,
            "held": int(self._held),
            "lives": self._lives,
            "between_lives": self._between_lives,
            "score": [self.scorecard.reward, self.scorecard.length],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        from ale_py import ALEState

        self._ale.restoreState(ALEState(state["emulator"].tobytes()))
        self.np_random.bit_generator.state = state["generator"]
        self._held, self._lives, self._between_lives = (
            state["held"],
            state["lives"],
            state["between_lives"],
        )
        self.scorecard.reward, self.scorecard.length = state["score"]

    def _play(self, action: int, frames: int) -> int:
        """Hold an action for some frames or until the game ends, leaving what the agent sees in `_screen`."""
        ale, reward, pooled, played = self._ale, 0, False, 0
        while played < frames:
            if not self._stickiness or self._game.np_random.random() >= self._stickiness:
                self._held = action
            reward += ale.act(self._joystick[self._held])
            played += 1
            if ale.game_over():
                break
            if played == frames - 1:
                self._read_screen(self._earlier)
                pooled = True
        self._read_screen(self._screen)
        if pooled:
            np.maximum(self._screen, self._earlier, out=self._screen)
        self.scorecard.reward += reward
        self.scorecard.length += played
        return reward

    def _advance(self, action: int) -> tuple[int, bool, bool]:
        """One agent step: the raw reward, terminated, truncated."""
        reward = self._play(action, self.options.frame_skip)
        game_over, truncated = (
            self._ale.game_over(with_truncation=False),
            self._ale.game_truncated(),
        )
        before, self._lives = self._lives, self._ale.lives()
        life_lost = self.options.terminal_on_life_loss and lost_a_life(before, self._lives)
        self._between_lives = life_lost and not (game_over or truncated)
        return reward, game_over or life_lost, truncated

    def _start_life(self, seed: int | None) -> None:
        plays_on = self._between_lives and seed is None
        if plays_on:
            self._play(NOOP, self.options.frame_skip)
        if not plays_on or self._ale.game_over():
            self._start_game(seed)
        self._lives, self._between_lives = self._ale.lives(), False

    def _start_game(self, seed: int | None) -> None:
        self._reset_emulator(seed)
        for _ in range(
            self.np_random.integers(1, self.options.noop_max + 1) if self.options.noop_max else 0
        ):
            self._play(NOOP, 1)
            if self._ale.game_over():
                self._reset_emulator(None)

    def _reset_emulator(self, seed: int | None) -> None:
        self.scorecard.start_episode()
        self.env.reset(seed=seed)
        self._held = NOOP
        self._read_screen(self._screen)

"""A MinAtar game as a Gymnasium env that can be resumed.

The package's own env has a generator that Gymnasium cannot see, and carries a sticky action from
one episode into the next, so none of its episodes could be played again.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from touchline.base.errors import InputError

_PIXELS_IN_A_CELL = 32
# The background's, and then one for each channel.
_COLOURS = np.array(
    [
        *[(0, 0, 0), (80, 160, 255), (255, 255, 255), (130, 130, 130), (255, 170, 40)],
        *[(90, 210, 110), (235, 80, 80), (190, 120, 240), (250, 235, 90), (70, 220, 220)],
        (250, 150, 200),
    ],
    np.uint8,
)


class MinAtarEnv(gym.Env):
    """Shows a grid [10, 10, channel] of bools, with a channel for each kind of object.

    Args:
        game: the package's name for it.
        minimal_actions: offer only the actions that the game uses.
        sticky_action_prob: the chance that the previous action is taken in place of the new one.
        difficulty_ramping: the game gets harder as it goes on.
        max_episode_steps: a time limit, since good play can go on for ever.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(
        self,
        game: str,
        minimal_actions: bool,
        /,
        sticky_action_prob: float = 0.1,
        difficulty_ramping: bool = True,
        max_episode_steps: int = 27_000,
        render_mode: str | None = None,
    ) -> None:
        from minatar import Environment

        if not (isinstance(sticky_action_prob, int | float) and 0 <= sticky_action_prob <= 1):
            raise InputError(f"sticky_action_prob must be from 0 to 1, not {sticky_action_prob!r}.")
        if not (isinstance(max_episode_steps, int | float) and max_episode_steps >= 1):
            raise InputError(f"max_episode_steps must be 1 or more, not {max_episode_steps!r}.")
        self._game = Environment(game, sticky_action_prob, difficulty_ramping)
        self._actions = range(self._game.num_actions())
        if minimal_actions:
            self._actions = self._game.minimal_action_set()
        self._most_steps = max_episode_steps
        self._steps = 0
        self.action_space = gym.spaces.Discrete(len(self._actions))
        self.observation_space = gym.spaces.Box(0, 1, self._game.state_shape(), np.bool_)
        self.render_mode = render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        game = self._game
        game.random = game.env.random = np.random.RandomState(self.np_random.bit_generator)
        game.last_action = 0
        game.reset()
        self._steps = 0
        return game.state(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward, terminated = self._game.act(self._actions[action])
        self._steps += 1
        truncated = not terminated and self._steps >= self._most_steps
        return self._game.state(), float(reward), bool(terminated), truncated, {}

    def render(self) -> Any:
        """Return a picture [320, 320, 3], in which a cell has the colour of its last channel."""
        grid = self._game.state()
        cells = _COLOURS[(grid * np.arange(1, grid.shape[2] + 1)).max(2)]
        return cells.repeat(_PIXELS_IN_A_CELL, 0).repeat(_PIXELS_IN_A_CELL, 1)

"""The choices in Atari preprocessing, which the wrapper chain and the fused step share."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from touchline.base.errors import InputError
from touchline.envs.adapters.scoring import is_atari
from touchline.envs.families.atari.wrappers import require_at_least


@dataclass(frozen=True, kw_only=True)
class AtariOptions:
    """The first six have the names and defaults of Stable-Baselines3's `AtariWrapper`."""

    noop_max: int = 30
    frame_skip: int = 4
    screen_size: int | tuple[int, int] = 84  # one side, or (width, height)
    terminal_on_life_loss: bool = True
    clip_reward: bool = True
    action_repeat_probability: float | None = None  # None keeps the env id's own sticky actions
    fire_reset: bool = True
    grayscale: bool = True
    grayscale_before_max: bool = (
        True  # False is SB3's order, which is slower and differs on some frames
    )

    def __post_init__(self) -> None:
        require_at_least(0, noop_max=self.noop_max)
        require_at_least(1, frame_skip=self.frame_skip, width=self.size[0], height=self.size[1])
        if not 0 <= (self.action_repeat_probability or 0) < 1:
            raise InputError(
                f"action_repeat_probability must be in [0, 1), not {self.action_repeat_probability}."
            )

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return (
            self.screen_size
            if isinstance(self.screen_size, tuple | list)
            else (self.screen_size,) * 2
        )

    @property
    def reads_grey_screen(self) -> bool:
        return self.grayscale and self.grayscale_before_max


def take_over_emulator(env: gym.Env, options: AtariOptions) -> float:
    """Make a freshly made Atari env play single frames without stickiness, and return the stickiness to apply.

    An id's own frame skip would multiply with ours, and the emulator's sticky actions are left out of its
    snapshots. A time limit becomes a frame cap, so that it counts the whole game.
    """
    if not is_atari(env):
        raise InputError(f"Atari preprocessing needs an Atari env, and {env.unwrapped} is none.")
    game: Any = env.unwrapped
    if game.continuous or game.sound_obs or game._obs_type == "ram":
        raise InputError("Atari preprocessing works on the screen alone, with discrete actions.")
    own_skip = game._frameskip
    if (
        options.frame_skip == 1 and own_skip != 1
    ):  # with SB3's wrapper, this means the id's own skip
        raise InputError(
            f"frame_skip: 1 is ambiguous on an env that skips {own_skip} itself. Set frame_skip to the frames you want "
            "in a step; for single frames, also set the env's frameskip to 1."
        )
    if env.spec is not None:
        registered = gym.registry.get(env.spec.id, env.spec).kwargs.get("frameskip", own_skip)
        if own_skip not in (1, registered, options.frame_skip):
            raise InputError(
                f"frameskip={own_skip} clashes with the preprocessing: set its frame_skip instead."
            )
        if env.spec.max_episode_steps is not None:
            if not isinstance(own_skip, int):
                raise InputError(
                    "With a random frame skip, give max_num_frames_per_episode, not max_episode_steps."
                )
            game.ale.setInt("max_num_frames_per_episode", env.spec.max_episode_steps * own_skip)
    own_stickiness = game.ale.getFloat("repeat_action_probability")
    game._frameskip = 1
    game.ale.setFloat("repeat_action_probability", 0.0)
    if own_stickiness or (env.spec and env.spec.max_episode_steps):
        game.load_game()  # the emulator reads its settings only then
    return (
        own_stickiness
        if options.action_repeat_probability is None
        else options.action_repeat_probability
    )

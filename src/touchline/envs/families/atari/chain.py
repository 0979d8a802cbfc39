"""The Atari wrappers, chained in the usual order."""

from dataclasses import fields
from typing import Any

import gymnasium as gym

from touchline.base.errors import InputError
from touchline.envs.families.atari.emulator import take_over_emulator
from touchline.envs.families.atari.family import Atari
from touchline.envs.families.atari.frames import FrameStack, WarpFrame
from touchline.envs.families.atari.options import AtariOptions
from touchline.envs.families.atari.wrappers import (
    ClipRewardEnv,
    EpisodicLifeEnv,
    FireResetEnv,
    MaxAndSkipEnv,
    NoopResetEnv,
    StickyActions,
)


def make_atari_env(env_id: str, *, frame_stack: int | None = 4, **settings: Any) -> gym.Env:
    """Make an Atari game with the standard preprocessing.

    By default an observation is a stack of four grey frames, [4, 84, 84]. With `frame_stack=None`
    it is one frame, [height, width, channels], as `AtariWrapper` gives it. `settings` are the
    options of `AtariWrapper`; any others, such as `render_mode`, go to the game.
    """
    option_names = {option.name for option in fields(AtariOptions)}
    options = AtariOptions(**{key: settings[key] for key in settings if key in option_names})
    game_kwargs = {key: settings[key] for key in settings if key not in option_names}
    game = _make_game(env_id, options, game_kwargs)
    stickiness = take_over_emulator(game, options)

    env = game.unwrapped
    if stickiness:
        env = StickyActions(env, stickiness)
    if options.noop_max:
        env = NoopResetEnv(env, options.noop_max)
    env = MaxAndSkipEnv(env, options.frame_skip)
    if options.terminal_on_life_loss:
        env = EpisodicLifeEnv(env)
    if options.fire_reset:
        env = FireResetEnv(env)
    env = WarpFrame(env, *options.size, grayscale=options.grayscale)
    if options.clip_reward:
        env = ClipRewardEnv(env)
    if frame_stack is not None:
        env = FrameStack(env, frame_stack)
    return env


def _make_game(env_id: str, options: AtariOptions, kwargs: dict[str, Any]) -> gym.Env:
    family = Atari()
    spec = family.find(env_id)
    if not family.takes(env_id):
        raise InputError(f"{env_id} is not an Atari game.")
    if "obs_type" in kwargs:
        raise InputError("Choose between grey and colour with grayscale=, not obs_type=.")
    obs_type = "grayscale" if options.reads_grey_screen else "rgb"
    return family.make(spec, {"obs_type": obs_type, **kwargs})

"""The Atari wrappers, chained in the usual order."""

from dataclasses import fields
from typing import Any

import gymnasium as gym

from touchline.base.errors import InputError
from touchline.envs.families.atari.frames import FrameStack, WarpFrame
from touchline.envs.families.atari.options import AtariOptions, take_over_emulator
from touchline.envs.families.atari.wrappers import (
    ClipRewardEnv,
    EpisodicLifeEnv,
    FireResetEnv,
    MaxAndSkipEnv,
    NoopResetEnv,
    StickyActions,
)
from touchline.envs.registry import find_spec, is_atari_spec, make_registered


def make_atari_env(env_id: str, *, frame_stack: int | None = 4, **settings: Any) -> gym.Env:
    """An Atari game with the standard preprocessing: by default, stacks of four 84x84 grey frames, [4, 84, 84].

    `settings` are the options of `AtariWrapper`; any others, such as `render_mode`, go to the game. With
    `frame_stack=None` an observation is one frame, [height, width, channels], as `AtariWrapper` gives it.
    """
    options = AtariOptions(
        **{f.name: settings.pop(f.name) for f in fields(AtariOptions) if f.name in settings}
    )
    spec = find_spec(env_id)
    if not is_atari_spec(spec):
        raise InputError(f"{env_id} is not an Atari game.")
    if "obs_type" in settings:
        raise InputError("Choose between grey and colour with grayscale=, not obs_type=.")
    made = make_registered(
        spec, obs_type="grayscale" if options.reads_grey_screen else "rgb", **settings
    )
    stickiness = take_over_emulator(made, options)
    env = made.unwrapped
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
    return env if frame_stack is None else FrameStack(env, frame_stack)

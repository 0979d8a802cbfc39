"""Sets the emulator up for preprocessing, which skips frames and draws sticky actions itself."""

from typing import Any

import gymnasium as gym

from touchline.base.errors import InputError
from touchline.envs.adapters.scoring import is_atari
from touchline.envs.families.atari.options import AtariOptions


def take_over_emulator(env: gym.Env, options: AtariOptions) -> float:
    """Make a fresh Atari env play single frames without sticky actions.

    An id's own frame skip would multiply with ours, and the emulator leaves its sticky actions out
    of its snapshots. A time limit becomes a cap on frames, so that it counts the whole game.

    Return the probability with which the caller is to repeat the previous action.
    """
    if not is_atari(env):
        raise InputError(f"Atari preprocessing needs an Atari env, and {env.unwrapped} is none.")
    game: Any = env.unwrapped
    if game.continuous or game.sound_obs or game._obs_type == "ram":
        raise InputError("Atari preprocessing works on the screen alone, with discrete actions.")
    own_skip = game._frameskip
    _require_clear_frame_skip(env, own_skip, options.frame_skip)

    time_limit = env.spec.max_episode_steps if env.spec else None
    if time_limit is not None:
        if not isinstance(own_skip, int):
            raise InputError(
                "With a random frame skip, give max_num_frames_per_episode, not max_episode_steps."
            )
        game.ale.setInt("max_num_frames_per_episode", time_limit * own_skip)

    own_stickiness = game.ale.getFloat("repeat_action_probability")
    game._frameskip = 1
    game.ale.setFloat("repeat_action_probability", 0.0)
    if own_stickiness or time_limit:
        game.load_game()  # the emulator reads its settings only then

    if options.action_repeat_probability is None:
        return own_stickiness
    return options.action_repeat_probability


def _require_clear_frame_skip(env: gym.Env, own_skip: Any, frame_skip: int) -> None:
    """Refuse settings that leave in doubt how many frames the user wants in a step."""
    if frame_skip == 1 and own_skip != 1:  # with SB3's wrapper, this means the id's own skip
        raise InputError(
            f"frame_skip: 1 is ambiguous on an env that skips {own_skip} itself. "
            "Set frame_skip to the frames you want in a step; for single frames, "
            "also set the env's frameskip to 1."
        )
    if env.spec is None:
        return
    registered = gym.registry.get(env.spec.id, env.spec)
    registered_skip = registered.kwargs.get("frameskip", own_skip)
    if own_skip not in (1, registered_skip, frame_skip):
        raise InputError(
            f"frameskip={own_skip} clashes with the preprocessing: set its frame_skip instead."
        )

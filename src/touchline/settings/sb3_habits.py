"""What a user of Stable-Baselines3 types first, read where it is clear and else corrected.

SB3's classes are known by their modules' names, as it is never imported.
"""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import torch
from pettingzoo import AECEnv, ParallelEnv

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError
from touchline.settings.zoo_names import SB3_PACKAGES, our_callback

CALL = 'as in train("ppo", "CartPole-v1", policy="MlpPolicy", n_timesteps=10_000)'

_ALGORITHMS = {"recurrentppo": "ppo_lstm", "maskableppo": "ppo"}
_RENAMED = {
    "total_timesteps": "n_timesteps",
    "n_eval_episodes": "eval_episodes",
    "progress_bar": "progress",
}
_INSTEAD = {
    "action_noise": "Give noise_type ('normal' or 'ornstein-uhlenbeck') and noise_std, in sac, tqc, td3 or ddpg.",
    "best_model_save_path": "The best model goes in the run's folder, under log_folder.",
    "eval_env": "Evaluation makes its own envs; give them eval_env_kwargs.",
    "eval_log_path": "Evaluations go in the run's folder, under log_folder.",
    "monitor_dir": "The monitor files go in the run's folder, under log_folder.",
    "render_mode": "Put it in env_kwargs, or watch the model with `touchline enjoy`.",
    "reset_num_timesteps": "To go on with a run, use resume(path, n_timesteps=...); trained_agent starts a new one.",
    "tb_log_name": "Label a run with name, and choose its curves' folder with tensorboard_log.",
    "total_timesteps": "Write n_timesteps.",
    "n_eval_episodes": "Write eval_episodes.",
    "callbacks": "A setting names them under callback; objects go in the argument callbacks=.",
    "vec_env_cls": "The option is vec_env: 'dummy' or 'subproc'.",
    "wrapper_class": "Write env_wrapper.",
    "wrapper_kwargs": "They go beneath the wrapper's path in env_wrapper.",
}
_NOT_SETTINGS = ("device", "log_interval", "seed", "tensorboard_log", "verbose")
_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf")


def advice_on(key: str) -> str:
    """What to do with one of SB3's arguments that is no setting, with a leading space; or empty."""
    if key in _NOT_SETTINGS:
        return f" It is an option of the run: pass --{key.replace('_', '-')}, or in Python {key}=."
    return f" {_INSTEAD[key]}" if key in _INSTEAD else ""


def algorithm_name(algo: Any) -> str:
    """Takes a name in any capitals, or the class of one of SB3's own algorithms."""
    if isinstance(algo, type) and _is_sb3s(algo):
        algo = algo.__name__
    if not isinstance(algo, str):
        kind = algo if isinstance(algo, type) else type(algo)
        is_model = kind is not algo and _sb3_base(kind, "BaseAlgorithm")
        hint = (
            " To start from an SB3 model, save it and pass the zip as trained_agent=."
            if is_model
            else ""
        )
        raise InputError(
            f"The first argument is an algorithm's name, {CALL}, not a {kind.__name__}.{hint}"
        )
    if algo.endswith("Policy"):
        raise InputError(f"'{algo}' is a policy. The algorithm and the env come first, {CALL}.")
    name = _ALGORITHMS.get(algo.lower(), algo.lower())
    find_algorithm(name)
    return name


def check_env(env: Any) -> None:
    """A run makes its own envs, for its workers, its evaluations and its resumes."""
    is_named_policy = (
        isinstance(env, str)
        and env.isidentifier()
        and env.endswith("Policy")
        and env not in gym.registry
    )
    if is_named_policy or (isinstance(env, type) and _sb3_base(env, "BasePolicy")):
        raise InputError(f"The env comes second, and the policy is a setting, {CALL}.")
    if isinstance(env, str) or callable(env):
        return
    hint = ""
    if isinstance(env, gym.vector.VectorEnv | list | tuple) or _sb3_base(type(env), "VecEnv"):
        hint = " Give it for one env, and set n_envs=, with normalize=True and frame_stack= for SB3's wrappers."
    elif isinstance(env, gym.Env | ParallelEnv | AECEnv):
        spec = getattr(env.unwrapped, "spec", None)
        spelling = f'"{spec.id}"' if spec else f"lambda: {type(env.unwrapped).__name__}(...)"
        hint = f" Write {spelling}, with any arguments in env_kwargs= and wrappers in env_wrapper=."
    raise InputError(
        f"env must be an id, or a function that makes a new env each time, not a {type(env).__name__}.{hint}"
    )


def respelt(arguments: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments under Touchline's names and in its types."""
    ours = dict(arguments)
    for theirs in _RENAMED.keys() & arguments.keys():
        if ours.get(_RENAMED[theirs]) is not None:
            raise InputError(
                f"{theirs} is another name for {_RENAMED[theirs]}. Give only one of them."
            )
        ours[_RENAMED[theirs]] = ours.pop(theirs)
    if isinstance(ours.get("verbose"), bool):
        ours["verbose"] = int(ours["verbose"])
    if isinstance(ours.get("device"), torch.device):
        ours["device"] = str(ours["device"])
    if _sb3_base(type(ours.get("trained_agent")), "BaseAlgorithm"):
        raise InputError("trained_agent is a path. Save the SB3 model, and give its zip.")
    return ours


def listed(callbacks: Any) -> list[Any]:
    return (
        []
        if callbacks is None
        else list(callbacks)
        if isinstance(callbacks, list | tuple)
        else [callbacks]
    )


def is_named(callback: Any) -> bool:
    """Whether it is given as a setting gives it: as a path, a path with arguments, or a class."""
    return isinstance(callback, str | dict | type)


def check_callback_object(callback: Any) -> None:
    kind = type(callback)
    if isinstance(callback, str | dict):
        raise InputError(
            f"callbacks takes objects. A path such as {callback!r} goes in the setting callback."
        )
    if kind.__name__ == "CallbackList" and _is_sb3s(kind):
        raise InputError(
            "SB3's CallbackList is not supported. Give a plain list of Touchline's callbacks."
        )
    if _is_sb3s(kind):
        try:
            ours = our_callback(f"{kind.__module__}.{kind.__name__}")
        except ValueError as error:
            raise InputError(f"{error}.") from None
        raise InputError(
            f"This {kind.__name__} is SB3's. Use {ours}, which takes the same arguments."
        )


def check_schedules(settings: dict[str, Any]) -> None:
    """Refuses a function, and names the schedule that it seems to be. Samples cannot prove that."""
    for key in _SCHEDULES:
        if callable(settings.get(key)) and (schedule := _schedule_like(settings[key])):
            raise InputError(
                f"{key}: a function cannot be stored with the run. Write {key}={schedule!r}."
            )


def _schedule_like(function: Callable[[float], float]) -> float | str | None:
    shares_left = [step / 100 for step in range(101)]  # SB3 counts from 1 down to 0
    try:
        values = [float(function(left)) for left in shares_left]
    except Exception:
        return None  # the setting's own check refuses it
    end, start = values[0], values[-1]
    on_the_line = [end + (start - end) * left for left in shares_left]
    if end > start or not all(map(math.isclose, values, on_the_line)):
        return None
    if start == end:
        return start
    return f"lin_{start:.12g}_{end:.12g}" if end else f"lin_{start:.12g}"


def _is_sb3s(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in SB3_PACKAGES


def _sb3_base(kind: type, name: str) -> bool:
    return any(base.__name__ == name and _is_sb3s(base) for base in kind.__mro__)

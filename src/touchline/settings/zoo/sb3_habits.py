"""What a user of Stable-Baselines3 types first, read where it is clear and else corrected.

The classes of SB3 and torch are known by their modules' names, as neither is imported here.
"""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from touchline.algorithms import admit
from touchline.base.errors import InputError
from touchline.settings.zoo.names import SB3_PACKAGES, our_callback

CALL = 'as in train("ppo", "CartPole-v1", policy="MlpPolicy", n_timesteps=10_000)'
"""The end of a message that shows how a run is started."""

_ALGORITHMS = {"recurrentppo": "ppo_lstm", "maskableppo": "ppo"}
_RENAMED = {
    "total_timesteps": "n_timesteps",
    "n_eval_episodes": "eval_episodes",
    "progress_bar": "progress",
}
_INSTEAD = {
    "action_noise": (
        "Give noise_type ('normal' or 'ornstein-uhlenbeck') and noise_std, "
        "in sac, tqc, crossq, td3 or ddpg."
    ),
    "best_model_save_path": "The best model goes in the run's folder, under log_folder.",
    "eval_log_path": "Evaluations go in the run's folder, under log_folder.",
    "monitor_dir": "The monitor files go in the run's folder, under log_folder.",
    "render_mode": "Put it in env_kwargs, or watch the model with `touchline enjoy`.",
    "reset_num_timesteps": (
        "To go on with a run, use resume(path, n_timesteps=...); trained_agent starts a new one."
    ),
    "tb_log_name": "Label a run with name, and choose its curves' folder with tensorboard_log.",
    "total_timesteps": "Write n_timesteps.",
    "n_eval_episodes": "Write eval_episodes.",
    "callbacks": "A setting names them under callback; objects go in the argument callbacks=.",
    "vec_env_cls": "The option is vec_env: 'dummy' or 'subproc'.",
    "wrapper_class": "Write env_wrapper.",
    "wrapper_kwargs": "They go beneath the wrapper's path in env_wrapper.",
}
_OPTIONS = ("device", "eval_env", "log_interval", "seed", "tensorboard_log", "verbose")
_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")


def advice_on(key: str) -> str:
    """Say, after a space, what to do with one of SB3's arguments that is no setting here.

    For any other key it returns nothing.
    """
    if key in _OPTIONS:
        return f" It is an option of the run: pass --{key.replace('_', '-')}, or in Python {key}=."
    return f" {_INSTEAD[key]}" if key in _INSTEAD else ""


def algorithm_name(algo: Any) -> str:
    """Admit the algorithm that the user gave, and return its name.

    Besides what `admit` takes, it may be a built-in name in any capitals, or one of SB3's classes.
    """
    if isinstance(algo, type):
        if _is_sb3s(algo):
            return algorithm_name(algo.__name__)
        if _derives_from_sb3s(algo, "BaseAlgorithm"):
            raise InputError(
                f"{algo.__name__} derives from a class of SB3's, which Touchline cannot run. Give "
                "an algorithm's name, or derive it from one of touchline.algorithms."
            )
        return admit(algo)
    if not isinstance(algo, str):
        kind = type(algo)
        message = f"The first argument is an algorithm's name, {CALL}, not a {kind.__name__}."
        if _derives_from_sb3s(kind, "BaseAlgorithm"):
            message += " To start from an SB3 model, save it and pass the zip as trained_agent=."
        raise InputError(message)
    if ":" in algo or "." in algo:  # the user's own, in which capitals matter
        return admit(algo)
    if algo.endswith("Policy"):
        raise InputError(f"'{algo}' is a policy. The algorithm and the env come first, {CALL}.")
    return admit(_ALGORITHMS.get(algo.lower(), algo.lower()))


def check_env(env: Any, argument: str = "env") -> None:
    """Refuse all but an id or a function.

    A run makes its own envs, for its workers, its evaluations and its resumes.
    """
    if _is_policy(env):
        raise InputError(f"The env comes second, and the policy is a setting, {CALL}.")
    if not (isinstance(env, str) or callable(env)):
        raise InputError(
            f"{argument} must be an id, or a function that makes a new env each time, "
            f"not a {type(env).__name__}.{_advice_on_env(env)}"
        )


def respelt(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return keyword arguments under Touchline's names and in its types."""
    ours = dict(arguments)
    for old, new in _RENAMED.items():
        if old not in ours:
            continue
        if ours.get(new) is not None:
            raise InputError(f"{old} is another name for {new}. Give only one of them.")
        ours[new] = ours.pop(old)
    if isinstance(ours.get("verbose"), bool):
        ours["verbose"] = int(ours["verbose"])
    if type(ours.get("device")).__module__ == "torch":
        ours["device"] = str(ours["device"])
    if _derives_from_sb3s(type(ours.get("trained_agent")), "BaseAlgorithm"):
        raise InputError(
            "trained_agent is a path, or a model of Touchline's. "
            "Save the SB3 model, and give its zip."
        )
    return ours


def is_named(callback: Any) -> bool:
    """Tell whether a callback is given as a setting gives it: by its path or its class."""
    return isinstance(callback, str | dict | type)


def check_callback_object(callback: Any) -> None:
    """Refuse a path or one of SB3's callbacks in the place of an object, and name the fix."""
    if isinstance(callback, str | dict):
        raise InputError(
            f"callbacks takes objects. A path such as {callback!r} goes in the setting callback."
        )
    kind = type(callback)
    if not _is_sb3s(kind):
        return
    if kind.__name__ == "CallbackList":
        raise InputError(
            "SB3's CallbackList is not supported. Give a plain list of Touchline's callbacks."
        )
    try:
        ours = our_callback(f"{kind.__module__}.{kind.__name__}")
    except ValueError as error:
        raise InputError(f"{error}.") from None
    raise InputError(f"This {kind.__name__} is SB3's. Use {ours}, which takes the same arguments.")


def check_schedules(settings: dict[str, Any]) -> None:
    """Refuse a function that looks like a line, and spell the schedule for it.

    It is not taken as that schedule, as samples cannot prove that it is one.
    """
    for key in _SCHEDULES:
        function = settings.get(key)
        schedule = _as_line(function) if callable(function) else None
        if schedule:
            raise InputError(
                f"{key}: a function cannot be stored with the run. Write {key}={schedule!r}."
            )


def _as_line(function: Callable[[float], float]) -> float | str | None:
    shares_left = [step / 100 for step in range(101)]  # SB3 counts from 1 down to 0
    try:
        values = [float(function(left)) for left in shares_left]
    except Exception:
        return None  # the setting's own check refuses it
    start = values[-1]
    end = values[0]
    on_the_line = [end + (start - end) * left for left in shares_left]
    if not all(map(math.isclose, values, on_the_line)):
        return None
    if start == end:
        return start
    return f"lin_{start:.12g}_{end:.12g}" if end else f"lin_{start:.12g}"


def _is_policy(env: Any) -> bool:
    if isinstance(env, str):
        return env.isidentifier() and env.endswith("Policy") and env not in gym.registry
    return isinstance(env, type) and _derives_from_sb3s(env, "BasePolicy")


def _advice_on_env(env: Any) -> str:
    from pettingzoo import AECEnv, ParallelEnv  # it is slow to import

    is_several = isinstance(env, gym.vector.VectorEnv | list | tuple)
    if is_several or _derives_from_sb3s(type(env), "VecEnv"):
        return (
            " Give it for one env, and set n_envs=, "
            "with normalize=True and frame_stack= for SB3's wrappers."
        )
    if isinstance(env, gym.Env | ParallelEnv | AECEnv):
        spec = getattr(env.unwrapped, "spec", None)
        spelling = f'"{spec.id}"' if spec else f"lambda: {type(env.unwrapped).__name__}(...)"
        return f" Write {spelling}, with any arguments in env_kwargs= and wrappers in env_wrapper=."
    return ""


def _is_sb3s(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in SB3_PACKAGES


def _derives_from_sb3s(kind: type, base_name: str) -> bool:
    return any(base.__name__ == base_name and _is_sb3s(base) for base in kind.__mro__)

"""Errors in users' envs, told so that they name the env and, for the usual mistakes, the fix."""

import re
import traceback
from types import FrameType
from typing import Any

import gymnasium as gym

from touchline.base.errors import InputError, RunError
from touchline.envs.format.misfit import OLD_GYM_FIX, Misfit, descends_from, require_gymnasium_space

# An env that calls sys.exit() has failed like any other, whatever status it chose.
ENV_FAILURES = (Exception, SystemExit)

STEP_FIX = (
    "step() must return five values: observation, reward, terminated, truncated and an info dict. "
    "In place of Gym's `done`, set truncated at a time limit and terminated otherwise."
)
RESET_FIX = "reset() must return two values, the observation and an info dict: `return obs, {}`."
RENDER_FIX = (
    "An env that draws takes `render_mode` in its constructor and lists the modes in "
    "metadata['render_modes']. Its render() takes no arguments, and for 'rgb_array' returns an "
    "array [height, width, 3]."
)
_SEED_FIX = (
    "Write `def reset(self, *, seed=None, options=None)`, and begin it with "
    "`super().reset(seed=seed)`; a wrapper passes both on to its env."
)
_WRAPPER_MODULES = ("gymnasium.core", "gymnasium.wrappers.", "touchline.envs.")
_CHECKER_MODULE = "gymnasium.utils.passive_env_checker"
_CHECKER_FIXES = {
    "env_step_passive_checker": STEP_FIX,
    "env_reset_passive_checker": RESET_FIX,
    "env_render_passive_checker": RENDER_FIX,
}


def blame(row: int | str, error: BaseException, steps: int = 0) -> Exception:
    """Make the error to raise for one that env `row` raised, `steps` steps into its episode.

    It carries the traceback as text, so that it reads the same from a worker.
    """
    if isinstance(error, Misfit):
        when = f"in step {steps} of its episode" if steps else "at a reset"
        return Misfit(error.fault, f"Env {row}", when)
    if isinstance(error, InputError):
        return InputError(str(error))
    fix = _fix_for_old_api(error)
    if fix is not None:
        return Misfit(f"{fix}\n{_format_traceback(error, limit=-1)}", f"Env {row}")
    if isinstance(error, SystemExit):
        return RunError(f"Env {row} called sys.exit({error.code!r}):\n{_format_traceback(error)}")
    return RunError(f"Env {row} raised {error!r}:\n{_format_traceback(error)}")


def cannot_make(name: str, error: BaseException) -> InputError:
    """Make the error for one that a constructor raised.

    It has a traceback only if the fault arose in the env's own code.
    """
    if isinstance(error, TypeError) and isinstance(error.__cause__, TypeError):
        error = error.__cause__  # gymnasium.make raises it again, without the env's frames
    frames = _frames_of(error)
    for frame in frames:
        if isinstance(frame.f_locals.get("self"), gym.wrappers.PassiveEnvChecker):
            try:
                require_spaces(frame.f_locals.get("env"))
            except InputError as mistake:
                return InputError(f"Cannot make {name}: {mistake}")
    if "unexpected keyword argument 'render_mode'" in str(error):
        return InputError(f"Cannot make {name}: {error}. {RENDER_FIX}")
    is_in_the_call = len(frames) == 1 or frames[-1].f_globals["__name__"] == gym.make.__module__
    if str(error) and (is_in_the_call or isinstance(error, gym.error.Error)):
        return InputError(f"Cannot make {name}: {error}")
    summary = traceback.format_exception_only(error)[0].strip()
    return InputError(f"Cannot make {name}: {summary}\n{_format_traceback(error)}")


def not_an_env(made: Any) -> InputError:
    """Make the error for what a factory returned in place of a Gymnasium or PettingZoo env."""
    fix = ""
    if descends_from(made, "gym"):
        fix = f" It is an env of the old Gym. {OLD_GYM_FIX} Its {STEP_FIX} Its {RESET_FIX}"
    elif descends_from(made, "stable_baselines3"):
        fix = " Return one env, not a vector of them, and set n_envs."
    elif isinstance(made, gym.vector.VectorEnv):
        fix = " Return one env and set n_envs, or let the factory take num_envs, to make a batch."
    elif isinstance(made, type):
        fix = f" Return {made.__name__}(), not the class."
    return InputError(
        f"The env factory returned {type(made).__name__}, "
        f"not a gymnasium.Env or a PettingZoo ParallelEnv or AECEnv.{fix}"
    )


def require_spaces(env: Any) -> None:
    """Raise `InputError` unless the env has both of its spaces, and they are Gymnasium's."""
    for name in ("observation_space", "action_space"):
        space = getattr(env, name, None)
        if space is None:
            raise InputError(
                f"The env has no {name}. "
                f"Set self.{name} in its constructor, to one of gymnasium.spaces."
            )
        require_gymnasium_space(space, f"The env's {name}")


def _fix_for_old_api(error: BaseException) -> str | None:
    """Return the fix, if the error shows that the env is written for Gym's older API.

    That API fails in whichever wrapper meets it first. It is told from that error and not looked
    for beforehand, since a wrapper may make up for it.
    """
    frame = _frames_of(error)[-1]
    module = frame.f_globals.get("__name__", "")
    method = frame.f_code.co_name
    line = traceback.extract_tb(error.__traceback__)[-1].line or ""
    message = str(error)

    if _passes_on(line, "reset") and re.search("argument.*'(seed|options)'", message):
        return _SEED_FIX
    lacks_render = frame.f_code is gym.Env.render.__code__
    if lacks_render or re.search(r"render\(\) missing .*'mode'", message):
        return RENDER_FIX
    if module == _CHECKER_MODULE and isinstance(error, AssertionError | gym.error.Error):
        return _CHECKER_FIXES.get(method, "Its observation does not fit its observation_space.")
    is_in_a_wrapper = module.startswith(_WRAPPER_MODULES) or _passes_on(line, method)
    if "unpack" in message and method in ("step", "reset") and is_in_a_wrapper:
        return STEP_FIX if method == "step" else RESET_FIX
    return None


def _passes_on(line: str, method: str) -> bool:
    """Say whether a line of source calls `method` of an inner env or of a base class."""
    return re.search(rf"(env|super\(\))\.{re.escape(method)}\(", line) is not None


def _frames_of(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def _format_traceback(error: BaseException, limit: int | None = None) -> str:
    return "".join(traceback.format_exception(error, limit=limit)).rstrip()

"""Errors in users' envs, told so that they name the env and, for the usual mistakes, the fix."""

import re
import traceback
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
_WRAPPING_MODULES = ("gymnasium.core", "gymnasium.wrappers.", "touchline.envs.")
_CHECKER = "gymnasium.utils.passive_env_checker"
_CHECKER_FIXES = {
    "env_step_passive_checker": STEP_FIX,
    "env_reset_passive_checker": RESET_FIX,
    "env_render_passive_checker": RENDER_FIX,
}


def blame(row: int, error: BaseException, steps: int = 0) -> Exception:
    """The error to raise for one of env `row`, whose episode has had `steps` steps.

    It carries the traceback as text, so that it reads the same from a worker.
    """
    if isinstance(error, Misfit):
        when = f"in step {steps} of its episode" if steps else "at a reset"
        return Misfit(error.fault, f"Env {row}", when)
    if isinstance(error, InputError):
        return InputError(str(error))
    if fix := _fix_for(error):
        return Misfit(f"{fix}\n{_with_traceback(error, last=1)}", f"Env {row}")
    what = (
        f"called sys.exit({error.code!r})" if isinstance(error, SystemExit) else f"raised {error!r}"
    )
    return RunError(f"Env {row} {what}:\n{_with_traceback(error)}")


def cannot_make(name: str, error: BaseException) -> InputError:
    """For an error that a constructor raised, with a traceback if it arose in the env's own code."""
    if isinstance(error, TypeError) and isinstance(error.__cause__, TypeError):
        error = error.__cause__  # gymnasium.make raises it again, without the env's frames
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in frames:
        if isinstance(frame.f_locals.get("self"), gym.wrappers.PassiveEnvChecker):
            try:
                require_spaces(frame.f_locals.get("env"))
            except InputError as mistake:
                return InputError(f"Cannot make {name}: {mistake}")
    if "unexpected keyword argument 'render_mode'" in str(error):
        return InputError(f"Cannot make {name}: {error}. {RENDER_FIX}")
    in_the_call = len(frames) == 1 or frames[-1].f_globals["__name__"] == gym.make.__module__
    if str(error) and (in_the_call or isinstance(error, gym.error.Error)):
        return InputError(f"Cannot make {name}: {error}")
    summary = traceback.format_exception_only(error)[0].strip()
    return InputError(f"Cannot make {name}: {summary}\n{_with_traceback(error)}")


def not_an_env(made: Any) -> InputError:
    """For what a factory returned in place of a Gymnasium or PettingZoo env."""
    fix = ""
    if descends_from(made, "gym"):
        fix = f" It is an env of the old Gym. {OLD_GYM_FIX} Its {STEP_FIX} Its {RESET_FIX}"
    elif descends_from(made, "stable_baselines3") or isinstance(made, gym.vector.VectorEnv):
        fix = " Return one env, not a vector of them, and set n_envs."
    elif isinstance(made, type):
        fix = f" Return {made.__name__}(), not the class."
    return InputError(
        f"The env factory returned {type(made).__name__}, not a gymnasium.Env or a PettingZoo ParallelEnv.{fix}"
    )


def require_spaces(env: Any) -> None:
    for name in ("observation_space", "action_space"):
        space = getattr(env, name, None)
        if space is None:
            raise InputError(
                f"The env has no {name}. Set self.{name} in its constructor, to one of gymnasium.spaces."
            )
        require_gymnasium_space(space, f"The env's {name}")


def _fix_for(error: BaseException) -> str | None:
    """The older API shows as an error in whichever wrapper meets it first.

    It is told from that error and not looked for beforehand, since a wrapper may make up for it.
    """
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    module, method = frame.f_globals.get("__name__", ""), frame.f_code.co_name
    text, line = str(error), traceback.extract_tb(error.__traceback__)[-1].line or ""

    def calls(name: str) -> bool:
        """Whether the line that failed passes that method on to an env."""
        return re.search(rf"(env|super\(\))\.{re.escape(name)}\(", line) is not None

    if calls("reset") and re.search("argument.*'(seed|options)'", text):
        return _SEED_FIX
    if frame.f_code is gym.Env.render.__code__ or re.search(r"render\(\) missing .*'mode'", text):
        return RENDER_FIX
    if module == _CHECKER and isinstance(error, AssertionError | gym.error.Error):
        return _CHECKER_FIXES.get(method, "Its observation does not fit its observation_space.")
    is_wrapping = module.startswith(_WRAPPING_MODULES) or calls(method)
    if "unpack" in text and method in ("step", "reset") and is_wrapping:
        return STEP_FIX if method == "step" else RESET_FIX
    return None


def _with_traceback(error: BaseException, last: int | None = None) -> str:
    return "".join(traceback.format_exception(error, limit=last and -last)).rstrip()

"""The settings of a run that belong to no algorithm and no network."""

from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, TypeAdapter

from touchline.base.errors import did_you_mean
from touchline.base.fields import Arguments, Count, Integer, Settings
from touchline.base.references import path_of
from touchline.envs.families.atari.options import AtariOptions
from touchline.envs.recipe import Wrappers
from touchline.envs.wrappers.entries import name_wrapper
from touchline.settings.zoo_names import ATARI_WRAPPER, our_callback, our_wrapper


def _named(entry: Any) -> tuple[str, Any]:
    """Any spelling of one wrapper or callback as its path and its arguments."""
    if isinstance(entry, dict) and len(entry) != 1:
        raise ValueError("each is a path, or a path with its arguments indented beneath it")
    name, arguments = next(iter(entry.items())) if isinstance(entry, dict) else (entry, None)
    path = path_of(name) if isinstance(name, type) else name
    if not isinstance(path, str) or "." not in path:
        raise ValueError(
            "expected module.YourClass, or a class defined at the top level of an importable module"
        )
    return str(path), {} if arguments is None else arguments


def _named_wrapper(entry: Any) -> tuple[str, Any]:
    """A wrapper may also be a function, or a partial that brings arguments of its own."""
    is_pair = isinstance(entry, dict) and len(entry) == 1
    wrapper, arguments = next(iter(entry.items())) if is_pair else (entry, None)
    if not callable(wrapper):
        return _named(entry)
    path, bound = name_wrapper(wrapper)
    return path, bound | (arguments or {}) if isinstance(arguments, dict | None) else arguments


def _entries(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _atari_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Every option spelt out, so that a stored model does not depend on today's defaults."""
    known = [option.name for option in fields(AtariOptions)]
    for key in arguments.keys() - known:
        raise ValueError(f"AtariWrapper has no option '{key}'.{did_you_mean(key, known)}")
    adapter = TypeAdapter(AtariOptions)
    return adapter.dump_python(adapter.validate_python(arguments), mode="json")


def _wrapper_list(value: Any) -> list[dict[str, Any]]:
    pairs = (
        (our_wrapper(path), arguments) for path, arguments in map(_named_wrapper, _entries(value))
    )
    return [
        {
            path: _atari_options(arguments)
            if path == ATARI_WRAPPER and isinstance(arguments, dict)
            else arguments
        }
        for path, arguments in pairs
    ]


def _callback_list(value: Any) -> list[dict[str, Any]]:
    return [{our_callback(path): arguments} for path, arguments in map(_named, _entries(value))]


class MonitorKwargs(Settings):
    info_keywords: tuple[
        str, ...
    ] = ()  # entries of an episode's last info that get a column in the monitor files


class RunSettings(Settings):
    n_timesteps: Count  # steps, summed over envs. A run ends with the first update that reaches it
    n_envs: Count = 1  # envs stepped together
    # A wrapper class or function by import path, or a list of paths and `{path: arguments}`, innermost first.
    env_wrapper: Annotated[list[dict[str, Arguments]], BeforeValidator(_wrapper_list)] = []  # noqa: RUF012
    # Arguments for the env, in evaluation too. Plain data only.
    env_kwargs: Arguments = {}  # noqa: RUF012
    eval_env_kwargs: Arguments | None = (
        None  # replaces them in training's evaluations, but not in `touchline eval`
    )
    # Callbacks, named as wrappers are.
    callback: Annotated[list[dict[str, Arguments]], BeforeValidator(_callback_list)] = []  # noqa: RUF012
    monitor_kwargs: MonitorKwargs | None = None  # options for the monitor files
    action_masks: bool = True  # use the env's action masks, if it has any
    training_time_limit: Count | None = (
        None  # truncate training episodes at this many steps. Evaluation plays them out
    )
    eval_freq: Integer = 25_000  # steps between evaluations; 0 for none
    eval_episodes: Count = 5  # episodes in an evaluation
    n_eval_envs: Count = 1  # envs that play them
    # The arithmetic of built-in CNNs in training. `auto` is bf16 where the hardware has it. Models are always fp32.
    precision: Literal["fp32", "bf16", "auto"] = "fp32"
    stats_window_size: Count = 100  # training episodes in the logged means

    @property
    def wrappers(self) -> Wrappers:
        return tuple(pair for entry in self.env_wrapper for pair in entry.items())

    @property
    def info_keys(self) -> tuple[str, ...]:
        return self.monitor_kwargs.info_keywords if self.monitor_kwargs else ()

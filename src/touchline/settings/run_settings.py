"""The settings of a run that belong to no algorithm and no network."""

from dataclasses import fields
from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter

from touchline.envs.atari.options import AtariOptions
from touchline.envs.recipe import Wrappers
from touchline.errors import did_you_mean
from touchline.learning.fields import Arguments, Count, Integer, Settings
from touchline.references import path_of

ATARI_WRAPPER = "touchline.envs.AtariWrapper"
_ATARI_SPELLINGS = (
    ATARI_WRAPPER,
    "touchline.envs.atari.fused.AtariWrapper",
    "stable_baselines3.common.atari_wrappers.AtariWrapper",
)


def _wrapper(entry: Any) -> dict[str, Any]:
    """Any spelling of one wrapper as {path: arguments}."""
    if isinstance(entry, dict) and len(entry) != 1:
        raise ValueError("each wrapper is a path, or a path with its arguments indented beneath it")
    name, arguments = next(iter(entry.items())) if isinstance(entry, dict) else (entry, None)
    path = path_of(name) if isinstance(name, type) else name
    if not isinstance(path, str) or "." not in path:
        raise ValueError("expected module.YourWrapper, or a class defined at the top level of an importable module")
    arguments = {} if arguments is None else arguments
    if path in _ATARI_SPELLINGS and isinstance(arguments, dict):
        return {ATARI_WRAPPER: _atari_options(arguments)}
    return {str(path): arguments}


def _atari_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Every option spelt out, so that a stored model does not depend on today's defaults."""
    known = [option.name for option in fields(AtariOptions)]
    for key in arguments.keys() - known:
        raise ValueError(f"AtariWrapper has no option '{key}'.{did_you_mean(key, known)}")
    adapter = TypeAdapter(AtariOptions)
    return adapter.dump_python(adapter.validate_python(arguments), mode="json")


def _wrapper_list(value: Any) -> list[dict[str, Any]]:
    entries = [] if value is None else value if isinstance(value, list | tuple) else [value]
    return [_wrapper(entry) for entry in entries]


class RunSettings(Settings):
    n_timesteps: Count
    n_envs: Count = 1
    env_wrapper: Annotated[list[dict[str, Arguments]], BeforeValidator(_wrapper_list)] = []  # noqa: RUF012
    env_kwargs: Arguments = {}  # noqa: RUF012
    eval_env_kwargs: Arguments | None = None
    action_masks: bool = True
    training_time_limit: Count | None = None
    eval_freq: Integer = 25_000
    eval_episodes: Count = 5
    n_eval_envs: Count = 1
    stats_window_size: Count = 100

    @property
    def wrappers(self) -> Wrappers:
        return tuple(pair for entry in self.env_wrapper for pair in entry.items())

"""What makes runs the same work, but for their seeds. Sweeps, studies and reports all go by this."""

import inspect
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, NamedTuple, Self

from gymnasium.envs.registration import EnvSpec

from touchline.base.errors import InputError
from touchline.envs.registry import find_source
from touchline.runs.identity.fingerprint import captured, fingerprint, globals_read
from touchline.runs.observers.callback_list import RunHandle
from touchline.runs.spec import RunSpec
from touchline.runs.storage.checkpoints import checkpoints_in
from touchline.runs.storage.state_file import peek

FORMAT_VERSION = 1  # of `objects_of`. Another way of taking digests needs another version
NOTE = "objects"  # where a run's notes, and a study's facts, keep that
_LONGEST_ARGUMENTS = 60
_ENV_ID = re.compile(r"[\w.:/-]+-v\d+")


class Mark(NamedTuple):
    """An env or a callback object: a label for people, and a digest unless none was recorded."""

    label: str
    digest: str | None = None

    def contradicts(self, other: "Mark") -> bool:
        return None not in (self.digest, other.digest) and self.digest != other.digest


@dataclass(frozen=True)
class Identity:
    algo: str
    env: Mark
    settings: dict[
        str, Any
    ]  # with every default spelt out. They hold the env's arguments and wrappers
    source: dict[str, str | None] = field(
        default_factory=dict
    )  # the env's `id`, or its `factory` by path
    callbacks: tuple[Mark, ...] = ()  # those given as objects. The settings hold the others
    name: str | None = None
    trained_agent: str | None = None

    @classmethod
    def of(cls, spec: RunSpec, callbacks: Sequence[Any] = ()) -> Self:
        return cls.from_data(
            spec.identity(), spec.settings.to_data(), spec.options.name, objects_of(spec, callbacks)
        )

    @classmethod
    def recorded(cls, folder: Path, record: dict[str, Any], settings: dict[str, Any]) -> Self:
        """Of the run in `folder`, from its record and its `settings` spelt out."""
        objects = record.get("notes", {}).get(NOTE)
        objects = objects or {"callbacks": [[name] for name in _callbacks_saved(folder, record)]}
        return cls.from_data(record, settings, record["options"].get("name"), objects)

    @classmethod
    def from_data(
        cls,
        facts: dict[str, Any],
        settings: dict[str, Any],
        name: str | None,
        objects: dict[str, Any],
    ) -> Self:
        """`facts` are those of `RunSpec.identity`, and `objects` those of `objects_of`, if they were recorded."""
        if (version := objects.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise InputError(
                f"its identity is in format {version}, and this version reads {FORMAT_VERSION}"
            )
        source = facts["env"]
        label = (
            source["id"].rpartition(":")[2]
            if source["id"]
            else (source["factory"] or "env").rpartition(".")[2]
        )
        env = Mark(*objects.get("env", [label]))
        callbacks = tuple(Mark(*callback) for callback in objects.get("callbacks", ()))
        return cls(facts["algo"], env, settings, source, callbacks, name, facts["trained_agent"])

    @property
    def key(self) -> str:
        """Equal for the same work. The env's digest is left to `Mark.contradicts`, as not every run has one."""
        parts = (
            self.algo,
            self.source,
            self.env.label,
            self.settings,
            self.callbacks,
            self.name,
            self.trained_agent,
        )
        return json.dumps(parts, sort_keys=True)

    @property
    def env_is_known(self) -> bool:
        """A lambda or a local function has no id and no path, so it is known only by its digest."""
        return bool(self.env.digest or any(self.source.values()))


def objects_of(spec: RunSpec, callbacks: Sequence[Any] = ()) -> dict[str, Any]:
    """The marks of what a run is given as Python objects, which its settings cannot hold."""
    marks = [
        Mark(type(callback).__name__, fingerprint(callback, ignored=(RunHandle,)))
        for callback in callbacks
    ]
    return {
        "format_version": FORMAT_VERSION,
        "env": list(_env_mark(spec)),
        "callbacks": list(map(list, marks)),
    }


def _env_mark(spec: RunSpec) -> Mark:
    if not isinstance(spec.env, str):
        arguments = ", ".join(dict.fromkeys(_plain_arguments(spec.env)))
        if len(arguments) > _LONGEST_ARGUMENTS:
            arguments = f"{arguments[:_LONGEST_ARGUMENTS]}…"
        name = _name_of(spec.env)
        return Mark(f"{name}({arguments})" if arguments else name, fingerprint(spec.env))
    registered = find_source(spec.env, spec.options.gym_packages)
    if not isinstance(registered, EnvSpec):
        return Mark(spec.recipe().name)
    # Any module may register any id. The code behind it is left out, as an id has a version for that.
    entry: Any = registered.entry_point
    if callable(entry):
        entry = getattr(entry, "__module__", None), _name_of(entry), list(_plain_arguments(entry))
    parts = (
        entry,
        sorted(registered.kwargs.items()),
        registered.max_episode_steps,
        registered.additional_wrappers,
    )
    return Mark(spec.recipe().name, fingerprint(parts))


def _name_of(factory: Any) -> str:
    if isinstance(factory, partial):
        return _name_of(factory.func)
    return str(getattr(factory, "__name__", type(factory).__name__)).strip("<>")


def _plain_arguments(factory: Any) -> Iterator[str]:
    """The names, text and numbers that tell a partial, a lambda or a closure from its like."""
    values: list[tuple[str, Any]] = []
    if isinstance(factory, partial):
        values = [("", value) for value in factory.args]
        values += [(f"{key}=", value) for key, value in sorted(factory.keywords.items())]
    elif isinstance(factory, FunctionType) and "<" in factory.__qualname__:
        found = [*(factory.__defaults__ or ()), *captured(factory)]
        if factory.__name__ == "<lambda>":
            yield from (
                name for name in factory.__code__.co_names if re.match("[A-Z][a-z]", name)
            )  # classes
            found = [*factory.__code__.co_consts, *found, *globals_read(factory).values()]
        values = [("", value) for value in found]
    elif not (inspect.isroutine(factory) or isinstance(factory, type)) or isinstance(
        factory, MethodType
    ):
        state = getattr(getattr(factory, "__self__", factory), "__dict__", {})
        values = [(f"{key}=", value) for key, value in state.items() if not key.startswith("_")]
    for key, value in values:
        if isinstance(value, type | FunctionType) and not str(value.__module__).startswith(
            "gymnasium"
        ):
            yield f"{key}{_name_of(value)}"
        elif isinstance(value, int | float) or (
            isinstance(value, str) and _ENV_ID.fullmatch(value)
        ):
            yield f"{key}{value}"
        elif isinstance(value, str):  # it may be a password, and reports are passed around
            yield f"{key}#{fingerprint(value)[:4]}"


def _callbacks_saved(folder: Path, record: dict[str, Any]) -> list[str]:
    """For a record without marks. A checkpoint lists the classes: first the settings', and then the objects'."""
    for checkpoint in reversed(checkpoints_in(folder).values()):
        with suppress(InputError, LookupError):
            names = peek(checkpoint)["!run"]["observers"]["callbacks"]["names"]
            return list(names[len(record["settings"].get("callback") or ()) :])
    return []

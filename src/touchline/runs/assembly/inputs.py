"""What a run needs that its folder cannot hold: the user's own objects and definitions.

A job's process never imports the user's script, which may have no main guard, and cannot import a
notebook. So whatever those define goes along with the job, pickled by value.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from touchline.algorithms import admit, find_algorithm
from touchline.base.errors import InputError
from touchline.envs.registry import find_source
from touchline.runs.spec import RunSpec

_MAIN = "__main__"


@dataclass(frozen=True)
class Inputs:
    """The objects of one run.

    Attributes:
        algorithms: users' classes by their names, for the run and for any of its sides.
        trust: the modules that the user has just named, or has trusted.
        definitions: the script's classes and functions that the run names by import path.
        registrations: the run's env ids, and those that the script defines, as they are registered.
    """

    algo: str
    algorithms: dict[str, type]
    env: Any
    eval_env: Any
    trained_model: Any
    callbacks: Sequence[Any]
    trust: tuple[str, ...]
    gym_packages: tuple[str, ...]
    definitions: dict[str, Any]
    registrations: list[EnvSpec]

    @classmethod
    def of(cls, spec: RunSpec, callbacks: Sequence[Any] = ()) -> Self:
        """Gather the inputs of a run, in the process where the user asked for it."""
        records = map(find_algorithm, spec.algos)
        registrations = _registrations(spec)
        entry_points = [registration.entry_point for registration in registrations]
        names = _names_in_main([spec.settings.to_data(), spec.identity(), entry_points])
        main = vars(sys.modules[_MAIN])
        return cls(
            algo=spec.algo,
            algorithms={each.name: each.algorithm for each in records if not each.is_built_in},
            env=spec.env,
            eval_env=spec.eval_env,
            trained_model=spec.trained_model,
            callbacks=callbacks,
            trust=(*spec.options.trust, *spec.modules),
            gym_packages=spec.options.gym_packages,
            definitions={name: main[name] for name in names if name in main},
            registrations=registrations,
        )

    def for_reopening(self) -> dict[str, Any]:
        """Return what `reopen` takes in place of all that a run's record cannot name."""
        return {
            "env": self.env,
            "eval_env": self.eval_env,
            "trained_model": self.trained_model,
            "trust": self.trust,
            "callbacks": self.callbacks,
        }

    def require_sendable(self) -> None:
        """Refuse inputs that cannot be pickled, and say which."""
        parts = {
            "the algorithm": self.algorithms,
            "the env": [self.env, self.registrations],
            "eval_env": self.eval_env,
            "trained_agent": self.trained_model,
            **{f"the callback {type(each).__name__}": each for each in self.callbacks},
            **self.definitions,
        }
        for label, part in parts.items():
            try:
                cloudpickle.dumps(part)
            except Exception as error:  # each kind of object refuses in its own way
                raise InputError(
                    f"Each run has a process of its own, and {label} cannot be sent there: "
                    f"{error}. Open files, locks and connections when they are first used."
                ) from error

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Let a job's process find by name all that the user's process found."""
        own_main = sys.modules[_MAIN]
        sys.modules[_MAIN] = ModuleType(_MAIN)
        vars(sys.modules[_MAIN]).update(self.definitions)
        try:
            for name, algorithm in self.algorithms.items():
                admit(algorithm, name=name)
            self._register_envs()
            yield
        finally:
            sys.modules[_MAIN] = own_main

    def _register_envs(self) -> None:
        # Packages register their ids first, as the user's script may have replaced one.
        for env_id in _ids(self.env, self.eval_env):
            with suppress(InputError):
                find_source(env_id, self.gym_packages)
        for registration in self.registrations:
            gym.registry[registration.id] = registration


def _ids(*envs: Any) -> list[str]:
    return [env for env in envs if isinstance(env, str)]


def _registrations(spec: RunSpec) -> list[EnvSpec]:
    packages = spec.options.gym_packages
    sources = [find_source(env_id, packages) for env_id in _ids(spec.env, spec.eval_env)]
    named = [source for source in sources if isinstance(source, EnvSpec)]
    return named + [each for each in gym.registry.values() if _is_in_main(each.entry_point)]


def _is_in_main(entry_point: Any) -> bool:
    if isinstance(entry_point, str):
        return entry_point.startswith(f"{_MAIN}:")
    return getattr(entry_point, "__module__", None) == _MAIN


def _names_in_main(data: Any) -> Iterator[str]:
    """Yield NAME for each `__main__.NAME` or `__main__:NAME` in nested plain data."""
    if isinstance(data, dict):
        yield from _names_in_main(list(data.items()))
    elif isinstance(data, list | tuple):
        for item in data:
            yield from _names_in_main(item)
    elif isinstance(data, str) and data.startswith((f"{_MAIN}.", f"{_MAIN}:")):
        yield data[len(_MAIN) + 1 :]

"""Finds an algorithm's record by the name that `--algo` takes and that files store."""

import sys
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from touchline.algorithms.protocol.record import Record, script_name
from touchline.base.errors import InputError, did_you_mean
from touchline.base.references import import_package, require_trust

# The Zoo's older names, each with its nearest equivalent.
_NEAREST = {
    "her": "sac, tqc, td3 or dqn, with replay_buffer_class: HerReplayBuffer",
}

# Users' algorithms that this process has been given, by name.
_admitted: dict[str, Record] = {}


@cache
def built_in_records() -> dict[str, Record]:
    """Return the records of all folders beside this file, by name."""
    records: dict[str, Record] = {}
    for file in sorted(Path(__file__).parent.glob("*/settings.py")):
        module = import_module(f"touchline.algorithms.{file.parent.name}.settings")
        records |= {record.name: record for record in module.RECORDS}
    return records


def find_algorithm(name: str) -> Record:
    """Return the record of a built-in algorithm, or of a user's that has been admitted.

    It imports nothing of a user's, so `name` may come from anywhere.
    """
    built_in = built_in_records()
    if name in built_in:
        return built_in[name]
    if name in _admitted:
        return _admitted[name]
    if ":" in name:
        require_trust([name.partition(":")[0]], trusted=())
    if name in _NEAREST:
        raise InputError(
            f"The algorithm '{name}' is not supported. The nearest is {_NEAREST[name]}."
        )
    hint = did_you_mean(name, built_in)
    if "." in name:
        module, _, class_name = name.rpartition(".")
        hint = f" Did you mean '{module}:{class_name}'?"
    raise InputError(
        f"The algorithm '{name}' is not supported. Touchline has: {', '.join(built_in)}. "
        f"Your own is named module:Class.{hint}"
    )


def admit(algo: str | type, name: str | None = None) -> str:
    """Take an algorithm that the user has named or passed, and return the name to store it under.

    `algo` is a built-in name, "module:Class" or a class. A user's module is imported, and the
    class is checked against the protocol. `name` is for a class that another process has named.
    """
    if isinstance(algo, str) and (":" not in algo or algo in _admitted):
        return find_algorithm(algo).name
    kind: Any = _imported(algo) if isinstance(algo, str) else algo
    if not _is_algorithm(kind):
        raise InputError(
            f"{getattr(kind, '__name__', algo)} is not an algorithm. Derive it from one of "
            "touchline.algorithms, such as PPO, or else from Learner or Algorithm."
        )
    for record in built_in_records().values():
        if record is vars(kind).get("record_of_name"):
            return record.name
    name = name or (algo if isinstance(algo, str) else f"{kind.defined_in}:{kind.__qualname__}")
    _admitted[name] = kind.make_record(name)
    return name


def admit_stored(name: str, trust: Iterable[str]) -> str:
    """Do what `admit` does for a name that a file holds, whose module must be trusted."""
    if ":" in name and name not in _admitted:
        require_trust([name.partition(":")[0]], trust)
    return admit(name)


def _is_algorithm(kind: Any) -> bool:
    return isinstance(kind, type) and hasattr(kind, "make_record")


def _imported(name: str) -> Any:
    module_name, _, class_name = name.partition(":")
    if "<locals>" in class_name:
        raise InputError(
            f"{name} was defined inside a function, and cannot be imported. In Python, pass the "
            "class as algo=."
        )
    if module_name.endswith(".py"):
        stem = module_name.removesuffix(".py").replace("/", ".")
        raise InputError(f"Name the module and not its file, as in {stem}:{class_name}.")
    is_running = module_name == script_name()  # importing it would run it a second time
    holder: Any = sys.modules["__main__"] if is_running else import_package(module_name)
    for part in class_name.split("."):
        if not hasattr(holder, part):
            hint = did_you_mean(part, dir(holder))
            if module_name == "__main__":
                hint = " It came from a notebook. Define the class again, and pass it as algo=."
            raise InputError(f"Module '{module_name}' has no '{class_name}'.{hint}")
        holder = getattr(holder, part)
    return holder

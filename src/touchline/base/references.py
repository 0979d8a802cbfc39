"""Users' classes and functions, which settings and stored files name by import path."""

import shlex
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from touchline.base.errors import InputError, RunError

# The packages that env ids name, by the extra that brings each.
_EXTRA_OF = {"lbforaging": "lbforaging", "mpe2": "mpe", "rware": "rware"}


def import_package(name: str) -> ModuleType:
    """Import a module that the user named, or raise an error that says why not."""
    package = name.partition(".")[0]
    if package in _EXTRA_OF:
        require_extra(_EXTRA_OF[package], package, needed_by=f"Importing '{name}'")
    try:
        return import_module(name)
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(f"Cannot import '{name}': {error}") from error
    except SystemExit as stop:  # which would end the command unexplained, even with status 0
        raise RunError(
            f"Importing '{name}' called sys.exit({stop.code!r}). "
            'Put the module\'s script under `if __name__ == "__main__":`.'
        ) from stop


def install_command(extra: str) -> str:
    """Return a command that installs an extra's packages, wherever Touchline came from."""
    from importlib.metadata import requires

    pairs = [requirement.partition(";") for requirement in requires("touchline") or []]
    wanted = [name for name, _, marker in pairs if marker.strip() == f"extra == '{extra}'"]
    return shlex.join(["pip", "install", *wanted])


def require_extra(extra: str, *modules: str, needed_by: str = "This") -> None:
    """Refuse to go on unless the modules that an extra brings are installed."""
    if not all(map(find_spec, modules)):
        raise InputError(f"{needed_by} needs the {extra} extra: {install_command(extra)}")


def import_object(path: str) -> Any:
    """Import the object at `module.name`."""
    module_name, _, name = path.rpartition(".")
    if not module_name:
        raise InputError(f"'{path}' is not an import path. Write it as module.{path}.")
    module = import_package(module_name)
    if not hasattr(module, name):
        raise InputError(f"Module '{module_name}' has no '{name}'.")
    return getattr(module, name)


def path_of(value: Any) -> str | None:
    """Return the path that `import_object` turns back into `value`.

    Lambdas and local classes have none.
    """
    module_name = getattr(value, "__module__", "")
    name = getattr(value, "__name__", "")
    found = getattr(sys.modules.get(module_name), name, None)
    return f"{module_name}.{name}" if found is value else None


def module_of(path: str) -> str:
    """Return the module in `module.name`."""
    return path.rpartition(".")[0]


def require_trust(modules: Iterable[str], trusted: Iterable[str]) -> None:
    """Refuse to go on unless each module that a stored file names is, or is in, a trusted one."""
    prefixes = tuple(f"{name}." for name in trusted)
    untrusted = sorted({module for module in modules if not f"{module}.".startswith(prefixes)})
    if untrusted:
        raise InputError(
            f"This file needs code from {', '.join(untrusted)}, and importing a module runs it. "
            f"If you trust it, pass --trust {' '.join(untrusted)} (in Python, trust={untrusted})."
        )

"""Finds gfootball's engine and scenarios. Importing gfootball itself would need the retired Gym."""

import importlib.util
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from touchline.base.errors import InputError, did_you_mean
from touchline.base.references import import_object, import_package

REMEDY = "`make football` in a clone of Touchline, or follow docs/football.md"
# The name under which gfootball's package of scenarios is imported, apart from its parent.
_SCENARIOS = "touchline_football_scenarios"


def scenario_names() -> list[str]:
    """List gfootball's scenarios."""
    files = (_folder_of("gfootball") / "scenarios").glob("[!_]*.py")
    return sorted(file.stem for file in files)


def require_scenario(name: str) -> None:
    """Refuse a name that is neither one of gfootball's scenarios nor one of a user's."""
    known = scenario_names()
    if is_own_scenario(name):
        _own_build_function(name)
    elif name not in known:
        hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
        raise InputError(
            f"There is no football scenario '{name}'.{hint} "
            "One of your own is named MODULE.FUNCTION or PACKAGE.MODULE."
        )


def is_own_scenario(name: str) -> bool:
    """Say whether a name is an import path, as that of a user's scenario is."""
    return "." in name


def python_mismatch(library: bytes, version: tuple[int, int]) -> str | None:
    """Say why an engine cannot run on this version of Python, or return None if it can.

    This goes by the Boost.Python that the bytes of the engine's library name.
    """
    linked = re.search(rb"libboost_python(?:3?-py)?3(\d+)", library)
    if linked is None:
        return None
    minor = int(linked[1])
    if version == (3, minor):
        return None
    return (
        f"The football engine was built with Boost.Python for Python 3.{minor}, "
        f"and this is Python {version[0]}.{version[1]}. The two must match"
    )


@cache
def engine_module() -> ModuleType:
    """Import the engine, or raise an `InputError` that says how to get one that works."""
    library = _folder_of("gfootball_engine") / "_gameplayfootball.so"
    if library.exists():
        # This comes first, since importing such an engine can crash the interpreter.
        reason = python_mismatch(library.read_bytes(), sys.version_info[:2])
        if reason:
            raise InputError(f"{reason}: see docs/football.md.")
    try:
        return import_module("gfootball_engine")
    except ImportError as error:
        raise InputError(
            f"The football engine does not load ({error}). Build it again with {REMEDY}."
        ) from error


def build_function(name: str) -> Callable[[Any], None]:
    """Return the function that describes a scenario to a builder."""
    if not is_own_scenario(name):
        require_scenario(name)
        return import_module(f"{_scenarios_package().__name__}.{name}").build_scenario
    function = _own_build_function(name)
    # gfootball's files get these names by `from . import *`, which works only in its own folder.
    for constant, value in vars(_scenarios_package()).items():
        if constant in ("Team", "libgame") or constant.startswith("e_PlayerRole_"):
            getattr(function, "__globals__", {}).setdefault(constant, value)
    return function


def _own_build_function(path: str) -> Callable[[Any], None]:
    """Import a function, or the `build_scenario` of a module."""
    parent, _, name = path.rpartition(".")
    if name == "py" or "/" in path:
        module = path.removesuffix(".py").replace("/", ".")
        raise InputError(f"Name the scenario by import path, as football/{module}.build_scenario.")
    try:
        holder = import_package(parent)
    except InputError as error:
        if "relative import" not in str(error):
            raise
        raise InputError(
            f"{error}. Remove `from . import *`: a scenario gets Team and the roles without it."
        ) from error
    is_submodule = not hasattr(holder, name) and hasattr(holder, "__path__")
    found = import_package(path) if is_submodule else import_object(path)
    function = getattr(found, "build_scenario", found)
    if not callable(function):
        raise InputError(f"{path} must be or have a function build_scenario(builder).")
    return function


def _scenarios_package() -> ModuleType:
    if _SCENARIOS not in sys.modules:
        engine_module()  # the package imports the engine, so that is checked first
        file = _folder_of("gfootball") / "scenarios" / "__init__.py"
        spec = importlib.util.spec_from_file_location(_SCENARIOS, file)
        assert spec and spec.loader
        package = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
        sys.modules[_SCENARIOS] = package
    return sys.modules[_SCENARIOS]


def _folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"Football needs the gfootball engine. Install it with {REMEDY}.")
    return Path(spec.origin).parent

"""Finds gfootball's engine and scenarios. Importing gfootball itself would need the retired Gym."""

import importlib.util
import re
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from touchline.base.errors import InputError, did_you_mean

REMEDY = "`make football` in a clone of Touchline, or follow docs/football.md"
# The name under which gfootball's package of scenarios is imported, apart from its parent.
_SCENARIOS = "touchline_football_scenarios"


def scenario_names() -> list[str]:
    """List gfootball's scenarios."""
    files = (_folder_of("gfootball") / "scenarios").glob("[!_]*.py")
    return sorted(file.stem for file in files)


def require_scenario(name: str) -> None:
    """Refuse a name that is not one of gfootball's scenarios."""
    known = scenario_names()
    if name not in known:
        hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
        raise InputError(f"There is no football scenario '{name}'.{hint}")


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


def scenario_module(name: str) -> ModuleType:
    """Import the file of one of gfootball's scenarios."""
    require_scenario(name)
    if _SCENARIOS not in sys.modules:
        engine_module()  # the package imports the engine, so that is checked first
        file = _folder_of("gfootball") / "scenarios" / "__init__.py"
        spec = importlib.util.spec_from_file_location(_SCENARIOS, file)
        assert spec and spec.loader
        package = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
        sys.modules[_SCENARIOS] = package
    return import_module(f"{_SCENARIOS}.{name}")


def _folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"Football needs the gfootball engine. Install it with {REMEDY}.")
    return Path(spec.origin).parent

"""Finds gfootball's engine and scenarios without importing gfootball itself, which needs the retired `gym`."""

import importlib.util
import re
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from touchline.base.errors import InputError, did_you_mean

REMEDY = "`make football` in a clone of Touchline, or follow docs/football.md"
_SCENARIOS = "touchline_football_scenarios"


def _folder(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"Football needs the gfootball engine. Install it with {REMEDY}.")
    return Path(spec.origin).parent


def scenario_names() -> list[str]:
    return sorted(path.stem for path in (_folder("gfootball") / "scenarios").glob("[!_]*.py"))


def require_scenario(name: str) -> None:
    if name not in (known := scenario_names()):
        hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
        raise InputError(f"There is no football scenario '{name}'.{hint}")


def python_mismatch(library: bytes, version: tuple[int, int]) -> str | None:
    """Why an engine cannot run on this version of Python, judged by the Boost.Python that its library names."""
    linked = re.search(rb"libboost_python(?:3?-py)?(3)(\d+)", library)
    if linked is None or (int(linked[1]), int(linked[2])) == version:
        return None
    return (
        f"The football engine was built with Boost.Python for Python {linked[1].decode()}.{linked[2].decode()}, "
        f"and this is Python {version[0]}.{version[1]}. The two must match"
    )


@cache
def engine_module() -> ModuleType:
    library = _folder("gfootball_engine") / "_gameplayfootball.so"
    # Checked first, since importing such an engine can crash the interpreter.
    if library.exists() and (reason := python_mismatch(library.read_bytes(), sys.version_info[:2])):
        raise InputError(f"{reason}: see docs/football.md.")
    try:
        return import_module("gfootball_engine")
    except ImportError as error:
        raise InputError(
            f"The football engine does not load ({error}). Build it again with {REMEDY}."
        ) from error


def scenario_module(name: str) -> ModuleType:
    require_scenario(name)
    if _SCENARIOS not in sys.modules:
        engine_module()
        spec = importlib.util.spec_from_file_location(
            _SCENARIOS, _folder("gfootball") / "scenarios" / "__init__.py"
        )
        assert spec and spec.loader
        package = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
        sys.modules[_SCENARIOS] = package
    return import_module(f"{_SCENARIOS}.{name}")

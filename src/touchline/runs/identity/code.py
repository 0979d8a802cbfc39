"""Looks into functions and classes: what they are made of, and whether they are the user's own."""

import dis
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel

# What Python itself keeps in a class. None of it is behaviour.
_BOOKKEEPING = {
    "__annotate_func__",
    "__annotations__",
    "__annotations_cache__",
    "__dataclass_fields__",
    "__dataclass_params__",
    "__dict__",
    "__doc__",
    "__firstlineno__",
    "__module__",
    "__orig_bases__",
    "__parameters__",
    "__slotnames__",
    "__static_attributes__",
    "__weakref__",
    "_abc_impl",
}
_METHODS = (FunctionType, staticmethod, classmethod, property, cached_property)
_CACHED_FUNCTION = type(cache(len))


def parts_of_code(value: Any) -> list[Any] | None:
    """Return the parts that decide what a module, class or function does; else None."""
    match value:
        case ModuleType():
            return [value.__name__]
        case type():
            return [value.__name__, value.__bases__, attributes_of(value)]
        case FunctionType():
            defaults = value.__defaults__, value.__kwdefaults__
            return [value.__code__, defaults, captured(value), *_reached_by(value)]
        case CodeType():  # without its file and lines, so that moving it changes nothing
            arguments = value.co_argcount, value.co_varnames
            return [value.co_code, value.co_consts, value.co_names, arguments]
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, sorted(value.keywords.items())]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget, value.fset]
        case cached_property():
            return [value.func]
    if type(value) is _CACHED_FUNCTION:
        return [value.__wrapped__]
    return None


def globals_read(function: FunctionType) -> dict[str, Any]:
    """Return the global variables that a function, or one nested in it, reads."""
    steps = (step for code in _codes(function.__code__) for step in dis.get_instructions(code))
    names = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def captured(function: FunctionType) -> list[Any]:
    """Return the values in a function's closure."""
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has no value yet
            values.append(cell.cell_contents)
    return values


def is_installed(definition: type | FunctionType) -> bool:
    """Tell whether a class or function belongs to Python, Touchline or an installed package."""
    module = sys.modules.get(definition.__module__)
    return module is not None and _is_library(module)


def attributes_of(kind: type) -> dict[str, Any]:
    """Return what a class itself defines, by name."""
    own = {name: part for name, part in vars(kind).items() if name not in _BOOKKEEPING}
    if not issubclass(kind, BaseModel):
        return own
    # Pydantic's own entries hold memory addresses. The fields' values are in the instances.
    return {
        name: part
        for name, part in own.items()
        if isinstance(part, _METHODS) and not name.startswith("__")
    }


def _reached_by(function: FunctionType) -> Iterator[Any]:
    """Yield its globals, and what it may read from the user's modules, as in `config.LEVEL`."""
    read = globals_read(function)
    yield read
    names = sorted({name for code in _codes(function.__code__) for name in code.co_names})
    values = (*read.values(), *captured(function))
    modules = [value for value in values if isinstance(value, ModuleType)]
    for module in modules:  # the list grows by their submodules
        if _is_library(module):
            continue
        found = {name: vars(module)[name] for name in names if name in vars(module)}
        inner = {name: value for name, value in found.items() if isinstance(value, ModuleType)}
        modules.extend(value for value in inner.values() if value not in modules)
        yield {name: value for name, value in found.items() if name not in inner}


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _is_library(module: ModuleType) -> bool:
    if module.__name__ == "__main__":
        return False
    file = vars(module).get("__file__")
    if file is not None:
        return file.startswith(_library_folders())
    # It is built in, or is a folder of modules.
    folders = vars(module).get("__path__", ())
    return all(str(folder).startswith(_library_folders()) for folder in folders)


@cache
def _library_folders() -> tuple[str, ...]:
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    added = [
        entry
        for entry in map(str, sys.path)
        if Path(entry).name in ("site-packages", "dist-packages")
    ]
    own_package = str(Path(__file__).parents[2])
    return (*installed, *added, own_package)

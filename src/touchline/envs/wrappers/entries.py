"""How settings and files name a wrapper, and which wrappers need the user's trust."""

import re
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from touchline.base.errors import InputError
from touchline.base.references import import_object, module_of, path_of, require_trust
from touchline.envs.wrappers.paths import public_path

# Import paths with their arguments, innermost first.
Wrappers = tuple[tuple[str, dict[str, Any]], ...]

# SuperSuit's wrappers, without its makers of vector envs, which start processes.
_SUPERSUIT_WRAPPER = re.compile(r"supersuit\.(?!\w*vec)[a-z_]+_v\d+")


def name_wrapper(wrapper: Callable[..., Any]) -> tuple[str, dict[str, Any]]:
    """Return the import path and arguments that name a class, a function or a partial in a file."""
    arguments: dict[str, Any] = {}
    if isinstance(wrapper, partial):
        if wrapper.args:
            raise ValueError("give a partial its arguments by keyword, since the env comes first")
        arguments = dict(wrapper.keywords)
        wrapper = wrapper.func
    path = _path_in_supersuit(wrapper) or path_of(wrapper)
    if path is None:
        raise ValueError(
            "a model names its wrappers by import path, and a lambda or a local definition has "
            "none. Define it at the top level of an importable module, or write "
            "functools.partial(wrapper, key=value)"
        )
    return public_path(path), arguments


def modules_to_trust(wrappers: Wrappers) -> list[str]:
    """List the modules that the wrappers come from, but for SuperSuit's, which need no leave."""
    return [module_of(path) for path, _ in wrappers if not _SUPERSUIT_WRAPPER.fullmatch(path)]


def require_trusted_functions(wrappers: Wrappers, trusted: Iterable[str]) -> None:
    """Refuse a stored file's wrappers that are functions, unless the user trusts their modules.

    A function is called with arguments from the file and need not be a wrapper at all, so it is
    not enough that its package is a known one. This imports the wrappers' modules.
    """
    functions = tuple((path, arguments) for path, arguments in wrappers if _is_function(path))
    require_trust(modules_to_trust(functions), trusted)


def _is_function(path: str) -> bool:
    try:
        return not isinstance(import_object(path), type)
    except InputError:  # a model still loads without the packages of its env
        return False


def _path_in_supersuit(wrapper: Any) -> str | None:
    """Find a wrapper among SuperSuit's, some of which are objects that do not know their names."""
    if "supersuit" not in sys.modules:
        return None
    for name, exported in vars(sys.modules["supersuit"]).items():
        if exported is wrapper:
            return f"supersuit.{name}"
    return None

"""The Zoo's Python-like strings, such as `dict(net_arch=[64, 64], activation_fn=nn.ReLU)`: parsed, never run."""

import ast
import math
import re
import warnings
from typing import Any

from touchline.learning.fields import Name
from touchline.settings.yaml_file import PLAIN_WORDS

MAX_LENGTH = 10_000
MAX_DEPTH = 20

_CONSTANTS = {"true": True, "false": False, "null": None, "inf": math.inf}
_ARITHMETIC = re.compile(r"(?=.*[*/+])[\d._e*/+ -]+|.*\b(np|math)\..*")  # the Zoo would evaluate these


def parse_expression(text: str) -> Any:
    """Numbers, text, lists, mappings, `dict(...)` and dotted names, which become `Name`. Else a ValueError."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"an expression may have at most {MAX_LENGTH:,} characters")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python's remarks on odd escapes and numbers
            tree = ast.parse(text.strip(), mode="eval")
    except (RecursionError, MemoryError):
        raise ValueError(f"an expression may nest at most {MAX_DEPTH} deep") from None
    except SyntaxError as error:
        raise ValueError(f"cannot read the expression: {error.msg}") from None
    return _value(tree.body, text.strip(), 0)


def parse_flag_value(text: str) -> Any:
    """The value in a flag's `key:value`. Text needs no inner quotes: `lin_3e-4` and `'lin_3e-4'` are the same."""
    try:
        value = parse_expression(text)
    except ValueError:
        if any(bracket in text for bracket in "([{") or _ARITHMETIC.fullmatch(text):
            raise
        return text
    if isinstance(value, Name) and value.startswith(("np.", "math.")):
        raise ValueError(f"{value} is not evaluated: give the number")
    is_bare = isinstance(value, Name) or (isinstance(value, tuple) and not text.lstrip().startswith("("))
    return PLAIN_WORDS.get(text.strip(), text.strip()) if is_bare else value  # 0,99 is no tuple


def _value(node: ast.expr, text: str, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"an expression may nest at most {MAX_DEPTH} deep")

    def inner(child: ast.expr) -> Any:
        return _value(child, text, depth + 1)

    match node:
        case ast.Constant(value=None | bool() | int() | float() | str() as value):
            return value
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=ast.Constant(value=int() | float() as value)):
            return -value if isinstance(sign, ast.USub) else value
        case ast.List(elts=items):
            return [inner(item) for item in items]
        case ast.Tuple(elts=items):
            return tuple(inner(item) for item in items)
        case ast.Name(id=name):
            return _CONSTANTS.get(name.lower(), Name(name))
        case ast.Attribute(value=owner, attr=name) if isinstance(prefix := inner(owner), Name):
            return Name(f"{prefix}.{name}")
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=pairs) if all(pair.arg for pair in pairs):
            return _mapping([(pair.arg, inner(pair.value)) for pair in pairs])
        case ast.Dict(keys=keys, values=values) if all(keys):
            return _mapping([(inner(key), inner(item)) for key, item in zip(keys, values, strict=True) if key])
    raise ValueError(
        f"`{ast.get_source_segment(text, node)}` is not allowed: settings are never run, and can hold only "
        "numbers, text, names, lists and dict(key=value)"
    )


def _mapping(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping: dict[Any, Any] = {}
    for key, value in pairs:
        if not isinstance(key, str | int):
            raise ValueError(f"keys must be text or whole numbers, and {key!r} is not")
        if key in mapping:
            raise ValueError(f"'{key}' is given twice")
        mapping[str(key) if isinstance(key, Name) else key] = value
    return mapping

"""The Zoo's Python-like strings, such as `dict(net_arch=[64, 64])`: parsed, and never run."""

import ast
import math
import re
import warnings
from typing import Any

from touchline.base.plain_data import Name
from touchline.settings.yaml_file import PLAIN_WORDS

MAX_LENGTH = 10_000
MAX_DEPTH = 20

_CONSTANTS = {"true": True, "false": False, "null": None, "inf": math.inf}
_AS_TEXT = "If it is text, put it in quotes that the shell keeps, as in \"key:'text'\""

# Flag values that were meant as Python, even where they are not valid.
_OPENING = re.compile(r"[(\[{]|dict\s*\(")
_MEANT_AS_PYTHON = re.compile(
    r"""
      [A-Za-z_][\w.]* \( (.*\) | [^)]*)  # a call, closed or not
    | [-\d., ]+ , [-\d., ]+ [)\]]        # a list without its opening bracket
    | '[^']*' | "[^"]*"                  # quoted text with a bad escape
    | lambda\b .* : .* [(\[] .*
    """,
    re.VERBOSE | re.DOTALL,
)
# Text that opens with a bracket all the same, such as `[old] maps/a.txt` or `{name}.csv`.
_BRACKETED_WORD = re.compile(r"[(\[{][\w .-]*[)\]}][\s/\\.-]*\w.*", re.DOTALL)


def parse_expression(text: str) -> Any:
    """Read numbers, text, lists, mappings, `dict(...)` and dotted names, which become `Name`.

    Anything else raises a ValueError.
    """
    return _value(_tree(text), text.strip(), 0)


def parse_flag_value(text: str) -> Any:
    """Read the value in a flag's `key:value`. Text needs no inner quotes.

    What is no literal is text, unless it was plainly meant as a literal, or as Python for the Zoo
    to evaluate. That raises a ValueError.
    """
    word = text.strip()
    is_collection = _OPENING.match(word) and not _BRACKETED_WORD.fullmatch(word)
    try:
        value = parse_expression(word)
    except ValueError as error:
        if is_collection or _MEANT_AS_PYTHON.fullmatch(word) or _is_arithmetic(word):
            raise ValueError(f"{error}. {_AS_TEXT}") from None
        return text
    if isinstance(value, Name) and _is_arithmetic(word):
        raise ValueError(f"{value} is not evaluated: give the number. {_AS_TEXT}")
    is_quoted = type(value) is str
    is_bare_tuple = isinstance(value, tuple) and not is_collection  # 0,99
    has_comment = "#" in word and not (is_collection or is_quoted)  # Python would read 1#2 as 1
    if isinstance(value, Name) or is_bare_tuple or has_comment:
        return PLAIN_WORDS.get(word, word)
    return value


def _tree(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"an expression may have at most {MAX_LENGTH:,} characters")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python's remarks on odd escapes and numbers
            return ast.parse(text.strip(), mode="eval").body
    except (RecursionError, MemoryError):
        raise ValueError(f"an expression may nest at most {MAX_DEPTH} deep") from None
    except SyntaxError as error:
        raise ValueError(f"cannot read the expression: {error.msg}") from None


def _is_arithmetic(text: str) -> bool:
    """Tell whether text computes with numbers, `np.` and `math.` alone: `1/3`, but not `maps/3`."""
    try:
        nodes = list(ast.walk(_tree(text)))
    except ValueError:
        return False
    has_attribute = any(isinstance(node, ast.Attribute) for node in nodes)
    computes = False
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Name(id="math"), attr=name) if not hasattr(math, name):
                return False  # a file, such as math.txt
            case ast.Name(id="np" | "math"):
                computes = computes or has_attribute
            case ast.Name() | ast.Constant(value=str()):
                return False
            case ast.Add() | ast.Mult() | ast.Div() | ast.FloorDiv() | ast.Pow():
                computes = True  # a minus does not count, for the sake of dates and ranges
    return computes


def _value(node: ast.expr, text: str, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"an expression may nest at most {MAX_DEPTH} deep")

    def inner(child: ast.expr) -> Any:
        return _value(child, text, depth + 1)

    match node:
        case ast.Constant(value=None | bool() | int() | float() | str() as value):
            return value
        case ast.UnaryOp(op=ast.UAdd(), operand=ast.Constant(value=int() | float() as value)):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return -value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Name(id=name)) if name.lower() == "inf":
            return -math.inf
        case ast.List(elts=items):
            return [inner(item) for item in items]
        case ast.Tuple(elts=items):
            return tuple(inner(item) for item in items)
        case ast.Name(id=name):
            return _CONSTANTS.get(name.lower(), Name(name))
        case ast.Attribute(value=owner, attr=name) if isinstance(prefix := inner(owner), Name):
            return Name(f"{prefix}.{name}")
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
            if all(keyword.arg for keyword in keywords):  # that of `**other` is None
                return _mapping([(keyword.arg, inner(keyword.value)) for keyword in keywords])
        case ast.Dict(keys=keys, values=values) if all(keys):
            pairs = zip(keys, values, strict=True)
            return _mapping([(inner(key), inner(item)) for key, item in pairs if key])
    raise ValueError(
        f"`{ast.get_source_segment(text, node)}` is not allowed: settings are never run, "
        "and can hold only numbers, text, names, lists and dict(key=value)"
    )


def _mapping(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping: dict[Any, Any] = {}
    for key, value in pairs:
        if not isinstance(key, str | int | float):
            raise ValueError(f"keys must be text or numbers, and {key!r} is not")
        if key in mapping:
            raise ValueError(f"'{key}' is given twice")
        mapping[str(key) if isinstance(key, Name) else key] = value
    return mapping

"""The error for a command that has flags of on-policy's. It needs no torch."""

import math
import re
import shlex
from collections.abc import Container, Iterator, Sequence
from typing import Any

from touchline.base.errors import InputError
from touchline.interop.on_policy.command import Translation
from touchline.interop.on_policy.flags import FLAGS, Flag

_PAGE = "docs/on-policy.md sets all of its flags beside ours."
_MAY_BE_ZERO = ("seed", "layer_N")
_MOST_LAYERS = 1000


def advice_on(words: Sequence[str], our_flags: Container[str], program: str) -> str | None:
    """Say what to type instead of `words`, or return None if none is a flag of on-policy's alone.

    A line that names its env is taken to be whole, and gets the whole command for `program`.
    """
    theirs: dict[str, list[str]] = {}
    ours: list[str] = []
    unknown = []
    for flag, values in _split(words):
        if flag.startswith("--") and flag[2:] in FLAGS:
            theirs[flag[2:]] = values
        elif flag in our_flags:
            ours += [flag, *values]
        else:
            unknown.append(f"{flag} is a flag of neither program.")
    if all(f"--{name}" in our_flags for name in theirs):
        return None

    lead = "These are flags of on-policy, the official MAPPO code."
    if theirs.keys() & {"env_name", "scenario_name"}:
        try:
            return _whole_command(theirs, ours, unknown, program)
        except InputError as error:
            lead = f"This is a command of on-policy's, and none here does the same. {error}"
    foreign = [name for name in theirs if f"--{name}" not in our_flags]
    lines = [_equivalent(FLAGS[name], theirs[name]) for name in foreign]
    return "\n".join([lead, *(f"  {line}" for line in lines + unknown), _PAGE])


def _whole_command(
    theirs: dict[str, list[str]], ours: list[str], unknown: list[str], program: str
) -> str:
    given = {name: _value_of(FLAGS[name], values) for name, values in theirs.items()}
    translation = Translation(given)
    left_out = [
        _equivalent(FLAGS[name], theirs[name])
        for name, value in given.items()
        if not FLAGS[name].is_carried and value != FLAGS[name].default
    ]
    lines = [
        "This is a command of on-policy, the official MAPPO code. Here it is:\n",
        f"  {program} {shlex.join(translation.words + ours)}\n",
        *translation.remarks,
    ]
    if left_out or unknown:
        lines += ["It leaves out:", *(f"  {line}" for line in left_out + unknown)]
    return "\n".join([*lines, _PAGE])


def _equivalent(flag: Flag, values: list[str]) -> str:
    """Return one line that says what does a flag's job here, with its value filled in."""

    def filled(text: str) -> str:
        return re.sub(r"\bX\b", lambda _: values[0], text) if values else text

    typed = " ".join([f"--{flag.name}", *values])
    if flag.is_inverted:
        typed += " (which there turns that OFF)"
    ours = f"use {filled(flag.ours)}" if flag.ours else "no equivalent"
    note = f"  ({filled(flag.note)}.)" if flag.note else ""
    return f"{typed}: {ours}{note}"


def _split(words: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield each flag with its values. What precedes the first, such as a script's name, is not."""
    # A line that is pasted from a script may keep the backslashes that continued it.
    words = [word.strip() for word in words if word.strip() not in ("", "\\")]
    starts = [place for place, word in enumerate(words) if re.match(r"--?[A-Za-z]", word)]
    for start, end in zip(starts, [*starts[1:], len(words)], strict=False):
        flag, equals, value = words[start].partition("=")
        yield flag, ([value] if equals else []) + words[start + 1 : end]


def _value_of(flag: Flag, values: list[str]) -> Any:
    """Read a flag's words as on-policy's parser does, which passes over any after a switch."""
    if flag.is_switch:
        return not flag.default
    if not values or "${" in values[0]:
        raise InputError(f"--{flag.name} has no value. Fill in the script's variables.")
    if not isinstance(flag.default, int | float):
        return values[0]
    try:
        number = float(values[0])
    except ValueError:
        number = math.nan
    if isinstance(flag.default, float):
        if not math.isfinite(number):
            raise InputError(f"--{flag.name} needs a number, and not '{values[0]}'.")
        return number
    least = 0 if flag.name in _MAY_BE_ZERO else 1
    if not (number.is_integer() and number >= least):
        raise InputError(f"--{flag.name} needs a whole number from {least}, and not '{values[0]}'.")
    if flag.name == "layer_N" and number > _MOST_LAYERS:
        raise InputError(f"--layer_N may be at most {_MOST_LAYERS:,}.")
    return int(number)

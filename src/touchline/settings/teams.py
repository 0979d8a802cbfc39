"""The setting `teams`, which declares sides."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

# A side names curves, columns and tensors, so it keeps to what is safe in all of those.
_SIDE = re.compile(r"\w[\w-]*")


def is_name_of_a_side(name: str) -> bool:
    """Tell whether a side may have this name."""
    return _SIDE.fullmatch(name) is not None


def _as_names(teams: Any) -> Any:
    """Take one name for a list of one, and a number for the agent that has it as its name."""
    if teams is None:
        return {}
    if not isinstance(teams, dict):
        raise ValueError("expected sides with their roles or agents, as in {red: [adversary]}")
    listed = {}
    for side, members in teams.items():
        names = members if isinstance(members, list | tuple) else [members]
        if not names or not all(isinstance(name, str) or type(name) is int for name in names):
            raise ValueError(f"the side '{side}' needs a list of roles or agents")
        listed[str(side)] = tuple(dict.fromkeys(map(str, names)))
    return listed


def _require_distinct(teams: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    side_of: dict[str, str] = {}
    for side, members in teams.items():
        if not is_name_of_a_side(side):
            raise ValueError(f"{side!r} cannot name a side. Use letters, digits, _ and -")
        for name in members:
            if side_of.setdefault(name, side) != side:
                raise ValueError(f"'{name}' is on both {side_of[name]} and {side}")
    return teams


TeamsSetting = Annotated[
    dict[str, tuple[str, ...]], BeforeValidator(_as_names), AfterValidator(_require_distinct)
]
"""The roles and agents of each side."""

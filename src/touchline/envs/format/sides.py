"""An agent's role and its side. A side is the agents that win or lose together."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from touchline.base.errors import InputError, did_you_mean

Sharing = bool | Literal["all"]  # the setting `share_policy`
Teams = Mapping[str, tuple[str, ...]]  # the setting `teams`: the roles and agents of each side

_NUMBER = re.compile(r"[\W_]*\d+$")
_NAMELESS = "agent"  # the role of an agent that has only a number


@lru_cache(maxsize=4096)  # it is asked for every agent at the end of every episode
def role_of(agent: str) -> str:
    """Return an agent's name without its number: `adversary_2` is an `adversary`."""
    return _NUMBER.sub("", agent) or _NAMELESS


@dataclass(frozen=True)
class Sides:
    """How a run divides an env's agents.

    Attributes:
        teams: The declared sides. Without any, each role is a side.
        apart: The sides that share no policy with another, each with its own `share_policy`.
    """

    teams: Teams = field(default_factory=dict)
    apart: Mapping[str, Sharing] = field(default_factory=dict)

    def of(self, agent: str) -> str | None:
        """Return an agent's side, or None if it has none. Its own name counts before its role."""
        if not self.teams:
            return role_of(agent)
        for name in (agent, role_of(agent)):
            for side, members in self.teams.items():
                if name in members:
                    return side
        return None

    def assign(self, agents: Iterable[str]) -> dict[str, str]:
        """Return the side of each agent, and refuse an agent that is on none."""
        sides = {agent: self.of(agent) for agent in agents}
        strays = [agent for agent, side in sides.items() if side is None]
        if strays:
            self.require_names_known(list(sides))  # a misspelt name is the likely cause
            raise InputError(
                f"teams: every agent needs a side, and there is none for {', '.join(strays)}. "
                "List each by its role or its name."
            )
        return {agent: str(side) for agent, side in sides.items()}

    def require_names_known(self, agents: list[str]) -> None:
        """Refuse a name in `teams` that is neither one of these agents nor one of their roles."""
        roles = list(dict.fromkeys(map(role_of, agents)))
        for side, members in self.teams.items():
            for name in members:
                if name not in agents and name not in roles:
                    raise InputError(
                        f"teams.{side}: the env has no role or agent '{name}'. Its roles are "
                        f"{', '.join(roles)}.{did_you_mean(name, [*roles, *agents])}"
                    )

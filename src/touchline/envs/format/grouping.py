"""Which agents share a policy."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from touchline.envs.format.step_format import SOLO, Group, Groups

_NUMBER = re.compile(r"[\W_]*\d+$")


def role_of(agent: str) -> str:
    """An agent's name without its number: `adversary_2` is an `adversary`."""
    return _NUMBER.sub("", agent) or SOLO


def group_agents(singles: Mapping[str, Group], share_policy: bool | str) -> Groups:
    """Joins groups of one. Agents share a policy if they have the same spaces and, unless `all` share, one role.

    A group is named after its role where that is unambiguous, and else after its first agent.
    """
    groups: list[Group] = []
    for agent, single in singles.items():
        for index, group in enumerate(groups if share_policy else ()):
            same_role = share_policy == "all" or role_of(agent) == role_of(group.agents[0])
            if same_role and replace(group, agents=single.agents, masked=single.masked) == single:
                groups[index] = replace(
                    group, agents=(*group.agents, agent), masked=group.masked or single.masked
                )
                break
        else:
            groups.append(single)
    firsts = [group.agents[0] for group in groups]
    uses = Counter(map(role_of, firsts))
    return {
        role_of(a) if uses[role_of(a)] == 1 else a: group
        for a, group in zip(firsts, groups, strict=True)
    }

"""Which agents share a policy."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.step_format import SOLO, Group, Groups

_NUMBER = re.compile(r"[\W_]*\d+$")


def role_of(agent: str) -> str:
    """Return an agent's name without its number: `adversary_2` is an `adversary`."""
    return _NUMBER.sub("", agent) or SOLO


def group_agents(singles: Mapping[str, Group], share_policy: bool | str) -> Groups:
    """Join groups of one agent into groups that share a policy.

    Agents share one if they have the same spaces and the same role. With "all", the role does not
    matter, and with False no agents share. A group is named after its role where that is
    unambiguous, and else after its first agent.
    """
    groups: list[Group] = []
    for single in singles.values():
        for index, group in enumerate(groups):
            if _may_join(group, single, share_policy):
                agents = group.agents + single.agents
                masked = group.masked or single.masked
                groups[index] = replace(group, agents=agents, masked=masked)
                break
        else:
            groups.append(single)

    groups_of_role = Counter(role_of(group.agents[0]) for group in groups)
    named = {}
    for group in groups:
        role = role_of(group.agents[0])
        name = role if groups_of_role[role] == 1 else group.agents[0]
        named[name] = group
    return named


def _may_join(group: Group, single: Group, share_policy: bool | str) -> bool:
    if not share_policy:
        return False
    if share_policy != "all" and role_of(single.agents[0]) != role_of(group.agents[0]):
        return False
    sees_alike = group.observation_space == single.observation_space
    if not sees_alike or group.action_space != single.action_space:
        return False
    # Dicts are equal in any order, but their actions and masks are laid out in order.
    return _action_keys(group) == _action_keys(single)


def _action_keys(group: Group) -> list[str]:
    return [part.key for part in ActionFormat(group.action_space).parts]

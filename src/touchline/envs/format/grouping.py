"""Which agents share a policy."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace

from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.sides import Sharing, Sides
from touchline.envs.format.sides import role_of as role_of
from touchline.envs.format.step_format import Group, Groups

_BY_ROLE = Sides()


def group_agents(
    singles: Mapping[str, Group], share_policy: Sharing, sides: Sides = _BY_ROLE
) -> Groups:
    """Join groups of one agent into groups that share a policy.

    Agents share one if they have the same spaces, role and side. With "all", neither role nor side
    matters, and with False no agents share. A side that is `apart` shares with no other.
    """
    groups: list[Group] = []
    kinds: list[Hashable] = []
    for agent, side in sides.assign(singles).items():
        single = replace(singles[agent], declared_sides=(side,) if sides.teams else ())
        kind = sharing_kind(agent, side, share_policy, sides)
        for index, group in enumerate(groups):
            if kinds[index] == kind and _have_the_same_spaces(group, single):
                groups[index] = _joined(group, single)
                break
        else:
            groups.append(single)
            kinds.append(kind)
    return _named(groups)


def sharing_kind(agent: str, side: str, share_policy: Sharing, sides: Sides) -> Hashable:
    """Return what two agents must have in common, beside their spaces, to share a policy."""
    sharing = sides.apart.get(side, share_policy)
    if not sharing:
        return ("agent", agent)
    if sharing != "all":
        return ("role", side, role_of(agent))
    return ("side", side) if side in sides.apart else ("all",)


def _joined(group: Group, single: Group) -> Group:
    return replace(
        group,
        agents=group.agents + single.agents,
        masked=group.masked or single.masked,
        declared_sides=group.declared_sides + single.declared_sides,
    )


def _named(groups: list[Group]) -> Groups:
    """Name each group after its role, its side or its first agent: the first that is its alone."""
    roles = Counter(role_of(group.agents[0]) for group in groups)
    sides = Counter(group.sides[0] for group in groups)
    agents = {agent for group in groups for agent in group.agents}
    named = {}
    for group in groups:
        first = group.agents[0]
        side = group.sides[0]
        if roles[role_of(first)] == 1:
            named[role_of(first)] = group
        elif sides[side] == 1 and side not in roles and side not in agents:
            named[side] = group
        else:
            named[first] = group
    return named


def _have_the_same_spaces(group: Group, single: Group) -> bool:
    sees_alike = group.observation_space == single.observation_space
    if not sees_alike or group.action_space != single.action_space:
        return False
    # Dicts are equal in any order, but their actions and masks are laid out in order.
    return _action_keys(group) == _action_keys(single)


def _action_keys(group: Group) -> list[str]:
    return [part.key for part in ActionFormat(group.action_space).parts]

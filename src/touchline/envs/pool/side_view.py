"""Some of a pool's agents in arrays of their own, as if the env had no others."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from touchline.envs.adapters.global_state import JoinedObservations
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import GroupArrays, Groups, Layout, StepArrays

Seating = Mapping[str, str]
"""For each agent of a view, the pool's agent that it is. One that is left out is always absent."""


def only(layout: Layout, sides: Collection[str], hides_state: bool = False) -> Layout:
    """Return the layout of these sides alone.

    A global state that is made of observations is made of theirs. With `hides_state`, that also
    takes the place of the env's own.
    """
    groups: Groups = {}
    for name, group in layout.groups.items():
        slots = [slot for slot, side in enumerate(group.sides) if side in sides]
        if slots:
            agents = tuple(group.agents[slot] for slot in slots)
            declared = tuple(side for side in group.declared_sides if side in sides)
            groups[name] = replace(group, agents=agents, declared_sides=declared)
    narrowed = replace(layout, groups=groups)
    if layout.state_space is None or not (layout.joined_agents or hides_state):
        return narrowed
    kept = [agent for group in groups.values() for agent in group.agents]
    order = [agent for agent in layout.joined_agents or kept if agent in kept]
    narrowed = replace(narrowed, joined_agents=tuple(order))
    return replace(narrowed, state_space=_joiner(narrowed).space)


class _Link(NamedTuple):
    """Some agents of a view's group, and their places in one of the pool's groups."""

    own: GroupArrays
    own_slots: list[int]
    pools: GroupArrays
    pool_slots: list[int]


class _Copy(NamedTuple):
    """The same for some envs. Each index selects [env, agent] from its group's arrays."""

    own: GroupArrays
    own_index: Any
    pools: GroupArrays
    pool_index: Any


class SideView:
    """Copies between a pool's arrays and its own `arrays`, which have the given layout.

    Args:
        source: the pool's arrays.
        layout: the view's.
        seatings: the ways in which its agents may be the pool's. Each env starts with the first.
        envs: the indices of the pool's envs that it shows, or None for all.
    """

    def __init__(
        self,
        source: StepArrays,
        layout: Layout,
        seatings: Sequence[Seating],
        envs: np.ndarray | None = None,
    ) -> None:
        self.envs = np.arange(source.n_envs) if envs is None else envs
        self.arrays = StepArrays(layout, len(self.envs))
        self.arrays.infos = source.infos
        self._source = source
        self._joiner = _joiner(layout) if layout.joined_agents else None
        self._links = [_links(self.arrays, source, seating) for seating in seatings]
        for group in self.arrays.values():
            _make_absent(group)
        self.seat(np.zeros(len(self.envs), np.int64))

    def seat(self, chosen: np.ndarray) -> None:
        """Give each env the seating with this index, [env]. Change one only between episodes."""
        self._copies = []
        for index, links in enumerate(self._links):
            rows = np.flatnonzero(chosen == index)
            for own, own_slots, pools, pool_slots in links if len(rows) else ():
                own_index = rows[:, None], np.array(own_slots)
                pool_index = self.envs[rows, None], np.array(pool_slots)
                self._copies.append(_Copy(own, own_index, pools, pool_index))

    def copy_observations(self) -> None:
        """Fetch what the agents act on next."""
        for own, here, pools, there in self._copies:
            own.alive[here] = pools.alive[there]
            for key, array in own.observations.items():
                array[here] = pools.observations[key][there]
            if own.action_masks is not None and pools.action_masks is not None:
                own.action_masks[here] = pools.action_masks[there]
        self._copy_state(is_last=False)

    def copy_outcomes(self) -> None:
        """Fetch what a step brought. Do so before the observations, and before any new seating."""
        self.arrays.ended[:] = self._source.ended[self.envs]
        has_endings = False
        for own, here, pools, there in self._copies:
            own.rewards[here] = pools.rewards[there]
            own.terminated[here] = pools.terminated[there]
            own.truncated[here] = pools.truncated[there]
            has_endings = has_endings or bool(own.terminated.any() or own.truncated.any())
        if not has_endings:
            return
        for own, here, pools, there in self._copies:
            for key, array in own.last_observations.items():
                array[here] = pools.last_observations[key][there]
            if own.last_action_masks is not None and pools.last_action_masks is not None:
                own.last_action_masks[here] = pools.last_action_masks[there]
        self._copy_state(is_last=True)

    def submit(self) -> None:
        """Write the agents' actions into the pool's arrays."""
        for own, here, pools, there in self._copies:
            pools.actions[there] = own.actions[here]

    def _copy_state(self, is_last: bool) -> None:
        target = self.arrays.last_state if is_last else self.arrays.state
        if self._joiner is None:
            source = self._source.last_state if is_last else self._source.state
            for key, array in target.items():
                array[:] = source[key][self.envs]
            return
        observations = {}
        present = {}
        for agent, (group, slot) in self.arrays.slots().items():
            leaves = group.last_observations if is_last else group.observations
            observations[agent] = {key: array[:, slot] for key, array in leaves.items()}
            present[agent] = group.alive[:, slot]  # for a last state, those that took the step
            if is_last:
                present[agent] = present[agent] | group.truncated[:, slot]
        for key, joined in self._joiner.read_batch(observations, present).items():
            target[key][:] = joined


def _joiner(layout: Layout) -> JoinedObservations:
    group_of = {agent: group for group in layout.groups.values() for agent in group.agents}
    return JoinedObservations(
        {agent: Leaves(group_of[agent].observation_space) for agent in layout.joined_agents}
    )


def _links(own: StepArrays, source: StepArrays, seating: Seating) -> list[_Link]:
    own_slots = own.slots()
    pool_slots = source.slots()
    links: dict[tuple[GroupArrays, GroupArrays], _Link] = {}
    for agent, pool_agent in seating.items():
        group, slot = own_slots[agent]
        pool_group, pool_slot = pool_slots[pool_agent]
        link = links.setdefault((group, pool_group), _Link(group, [], pool_group, []))
        link.own_slots.append(slot)
        link.pool_slots.append(pool_slot)
    return list(links.values())


def _make_absent(group: GroupArrays) -> None:
    """Fill the rows as the pool fills an absent agent's."""
    leaves = Leaves(group.group.observation_space)
    for key, blank in leaves.split(leaves.blank()).items():
        group.observations[key][:] = blank
        group.last_observations[key][:] = blank
    if group.action_masks is not None:
        group.action_masks[:] = True
    group.actions[:] = group.action_format.blank()

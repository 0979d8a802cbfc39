"""A model as a player, with its own normalisation, frame stacks and memory."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from touchline.envs.format.step_format import GroupArrays, Layout
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.pool.side_view import Seating, SideView
from touchline.interop import fit
from touchline.models.competition.players import Actor, Player
from touchline.parts.experience.policy import Policy
from touchline.parts.networks.view import Tensors, View

Policies = Mapping[str, Policy]
"""A model's policies, by group."""


class ModelPlayer(Player):
    """Plays a side with a model's policies. Unless it is `deterministic`, it samples its actions.

    It takes the side's agents by name if the model has them all. Otherwise one of the model's own
    sides stands in for them, in order.
    """

    def __init__(self, name: str, policies: Policies, deterministic: bool = False) -> None:
        super().__init__(name)
        self.policies = policies
        self.deterministic = deterministic

    def seat(self, pool: ArrayPool, side: str, generator: np.random.Generator) -> Actor:
        seating = self._seating(pool.layout, side)
        return self.seat_as(pool, seating, generator)

    def seat_as(self, pool: ArrayPool, seating: Seating, generator: np.random.Generator) -> Actor:
        """Return an actor for the agents of a seating, which must be known to fit."""
        groups = {
            name: policy.group
            for name, policy in self.policies.items()
            if any(agent in seating for agent in policy.group.agents)
        }
        view = SideView(pool.arrays, Layout(groups, is_team=True), [seating])
        return PolicyActor(view, self.policies, generator, self.deterministic)

    def _seating(self, env: Layout, side: str) -> Seating:
        own = Layout({name: policy.group for name, policy in self.policies.items()}, is_team=True)
        wanted = env.sides[side]
        agents = tuple(agent for group in own.groups.values() for agent in group.agents)
        line_ups = [wanted] if set(wanted) <= set(agents) else [*own.sides.values(), agents]
        seatings = [
            dict(zip(each, wanted, strict=True)) for each in line_ups if len(each) == len(wanted)
        ]
        misfits = [list(_differences(own, env, seating)) for seating in seatings]
        if [] not in misfits:
            counts = f"agents: {', '.join(agents)} against {', '.join(wanted)}"
            lead = f"The player {self.name} does not fit the side {side}"
            fit.refuse(misfits[0] if misfits else [counts], lead)
        return seatings[misfits.index([])]


def _differences(model: Layout, env: Layout, seating: Seating) -> Iterator[str]:
    in_model = {agent: group for group in model.groups.values() for agent in group.agents}
    in_env = {agent: group for group in env.groups.values() for agent in group.agents}
    for agent, env_agent in seating.items():
        group = in_model[agent]
        # A model that was trained without masks is shown none.
        env_group = replace(in_env[env_agent], masked=in_env[env_agent].masked and group.masked)
        yield from fit.in_groups(group, env_group)


class PolicyActor(Actor):
    """Acts for the agents of a `view`, with one forward pass for each group and version."""

    def __init__(
        self,
        view: SideView,
        policies: Policies,
        generator: np.random.Generator,
        deterministic: bool = False,
    ) -> None:
        super().__init__(generator)
        self.view = view
        self._policies = policies
        self._deterministic = deterministic
        self._groups = {name: _Rows(arrays, policies[name]) for name, arrays in view.arrays.items()}

    def act(self) -> None:
        self.act_as([(self._policies, np.arange(len(self.view.envs)))])

    def act_as(self, versions: Iterable[tuple[Policies, np.ndarray]]) -> None:
        """Act with each version of the policies in its envs, which are indices into the view's."""
        generator = None if self._deterministic else self.generator
        self.view.copy_observations()
        for policies, envs in versions:
            for name, rows in self._groups.items():
                rows.act(policies[name], envs, generator)
        self.view.submit()

    def take_in(self) -> None:
        self.view.copy_outcomes()
        for name, arrays in self.view.arrays.items():
            has_ended = arrays.terminated | arrays.truncated | self.view.arrays.ended[:, None]
            self._groups[name].starts |= has_ended

    def restart(self) -> None:
        for rows in self._groups.values():
            rows.starts[:] = True

    def state_dict(self) -> dict[str, Any]:
        groups = {name: rows.state_dict() for name, rows in self._groups.items()}
        return super().state_dict() | {"groups": groups}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for name, rows in self._groups.items():
            rows.load_state_dict(state["groups"][name])


class _Rows:
    """What a group's agents remember, each [env, agent, ...]. It moves only when an agent acts.

    Attributes:
        starts: [env, agent], the agents whose next action is the first of their episode.
    """

    def __init__(self, arrays: GroupArrays, policy: Policy) -> None:
        self._arrays = arrays
        self.starts = np.ones_like(arrays.alive)
        n_envs = len(self.starts)
        self._memory = {
            key: blank.cpu().unflatten(0, (n_envs, -1)).clone()
            for key, blank in policy.network.blank_memory(n_envs).items()
        }
        self._stacks: Tensors = {}
        if policy.pipeline.frame_stack > 1:
            for key, entry in policy.pipeline.inputs.items():
                dtype = torch.uint8 if entry.is_bytes else torch.float32
                self._stacks[key] = torch.zeros(*self.starts.shape, *entry.shape, dtype=dtype)

    def act(self, policy: Policy, envs: np.ndarray, generator: np.random.Generator | None) -> None:
        """Write the actions of those of `envs` in which one of the group's agents is alive."""
        arrays = self._arrays
        envs = envs[arrays.alive[envs].any(1)]
        if not len(envs):
            return

        def rows_of(by_env: Any) -> Any:
            return by_env[envs].reshape(-1, *by_env.shape[2:])

        def each(columns: Mapping[str, Any]) -> dict[str, Any]:
            return {key: rows_of(column) for key, column in columns.items()}

        starts = rows_of(self.starts)
        observations = policy.pipeline(
            each(arrays.observations), each(self._stacks) or None, starts
        )
        masks = arrays.action_masks
        view = View(
            observations,
            None if masks is None else torch.from_numpy(rows_of(masks)),
            starts={"actor": torch.from_numpy(starts)} if self._memory else {},
            memory=each(self._memory),
            alive=torch.from_numpy(rows_of(arrays.alive)) if policy.network.reads_alive else None,
        )
        actions, memory = policy.choose(view, generator)
        arrays.actions[envs] = actions.reshape(len(envs), *arrays.actions.shape[1:])
        self._keep(self._stacks, observations, envs)
        self._keep(self._memory, memory, envs)
        self.starts[envs] &= ~arrays.alive[envs]

    def state_dict(self) -> dict[str, Any]:
        return {"starts": self.starts, "stacks": self._stacks, "memory": self._memory}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.starts[:] = state["starts"]
        for kind, kept in (("stacks", self._stacks), ("memory", self._memory)):
            for key, tensor in kept.items():
                tensor.copy_(state[kind][key])

    def _keep(self, kept: Tensors, new: Tensors, envs: np.ndarray) -> None:
        """Store the rows [row, ...] of the agents that have acted. The others wait as they are."""
        for key in kept.keys() & new.keys():
            alive = self._arrays.alive[envs]
            rows, slots = np.nonzero(alive)
            kept[key][envs[rows], slots] = new[key].cpu().unflatten(0, alive.shape)[rows, slots]

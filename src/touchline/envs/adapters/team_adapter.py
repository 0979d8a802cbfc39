"""A PettingZoo parallel env in the step format."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from touchline.base.errors import InputError
from touchline.envs.adapters.global_state import GlobalState, choose_global_state
from touchline.envs.adapters.seat import Seat
from touchline.envs.adapters.snapshots import (
    ActionLog,
    copy_row,
    replay,
    row_equals,
    stateful_layers,
)
from touchline.envs.adapters.team_scoring import TeamScorecard, reward_of, team_episode
from touchline.envs.format.grouping import group_agents
from touchline.envs.format.infos import copy_info
from touchline.envs.format.masks import find_mask, require_maskable
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.spaces import Leaves, choice_counts, require_action_space
from touchline.envs.format.step_format import Episode, Group, Layout, Needs, StepArrays

logger = logging.getLogger("touchline")


class TeamAdapter:
    """Moves data between one team's env and its row of the arrays.

    An episode lasts while any agent is alive. Every episode gets a seed, since PettingZoo has no
    common generator from which one could be replayed.

    Attributes:
        layout: The env's groups, and the space of its global state.
        scorecard: The running score, which is kept beneath the wrappers.
        info: The infos of the latest step or reset, by agent. They are the env's own, not copies.
    """

    _alive: list[Any]  # the agents that act next, in the order of `possible_agents`
    _successes: dict[str, bool]  # the `is_success` of each agent that has left with one
    _observations: dict[Any, Any]
    _seed_generator: np.random.Generator  # gives the seeds of the episodes after a seeded one

    def __init__(self, env: Any, row: int, seed: int, needs: Needs) -> None:
        self.env = env
        self.row = row
        self._agents = list(getattr(env, "possible_agents", ()))
        names = set(map(str, self._agents))
        if not names or len(names) < len(self._agents):
            raise InputError(
                "The env must list each agent that can ever appear, once, in possible_agents."
            )
        self.scorecard: TeamScorecard = env.scorecard
        self._needs = needs
        self._layers = stateful_layers(env)
        self._has_warned_of_state = False

        self._start(seed)
        leaves = {agent: Leaves(env.observation_space(agent)) for agent in self._agents}
        self._action_spaces = {agent: env.action_space(agent) for agent in self._agents}
        self._state: GlobalState | None = None
        if needs.state is not None:
            self._state = choose_global_state(env, leaves, needs.state)
        singles = {str(agent): self._group_of_one(agent) for agent in self._agents}
        groups = group_agents(singles, needs.share_policy, needs.sides)
        if self._state is None:
            self.layout = Layout(groups, is_team=True)
        else:
            self.layout = self._state.team_layout(groups)

    def bind(self, arrays: StepArrays) -> None:
        """Keep the pool's arrays, and write the first observations."""
        self._arrays = arrays
        self._actions = [group.actions[self.row] for group in arrays.values()]  # each [agent, ...]
        self._seats: dict[Any, Seat] = {}
        slots = arrays.slots()
        for agent in self._agents:
            group, slot = slots[str(agent)]
            self._seats[agent] = Seat(agent, group, self.row, slot)
        self._publish()

    def reset(self, seed: int | None) -> None:
        """Start a new episode, and drop the score of any that was under way."""
        self._start(seed)
        self._publish()

    def step(self) -> bool:
        """Take the actions in the arrays, and say whether the episode ended."""
        if self._layers is None:
            for group_actions in self._actions:
                self._action_log.add(group_actions.tobytes())
        acted = self._alive
        self.scorecard.show(acted)
        actions = {agent: self._seats[agent].read_action() for agent in acted}
        self._observations, rewards, terminations, truncations, self.info = self.env.step(actions)

        self._alive = self._survivors(acted, terminations, truncations)
        leaving = self._leaving(acted, terminations, truncations)
        for agent, seat in self._seats.items():
            reward = reward_of(agent, rewards.get(agent, 0.0))
            if agent in leaving:
                # An agent that leaves with both flags, or with neither, counts as terminated.
                truncated = bool(truncations.get(agent)) and not terminations.get(agent)
                seat.write_outcome(reward, terminated=not truncated, truncated=truncated)
            else:
                seat.write_outcome(reward, terminated=False, truncated=False)
        if leaving:
            self._see_off(leaving)
        has_ended = not self._alive
        self._arrays.ended[self.row] = has_ended
        if not has_ended:
            self._publish()
        return has_ended

    def restart(self, keep_ending: bool) -> Episode:
        """Begin the next episode, and return the one that has ended.

        With `keep_ending`, the new `info` also holds `final_obs`, `final_info` and, if there is a
        global state, `final_shared_observation`.
        """
        episode = team_episode(
            self.row,
            self.scorecard.returns,
            self.scorecard.length,
            self._needs,
            successes=self._successes,
            adds_returns=self.scorecard.adds_returns,
        )
        ending = {}
        if keep_ending:
            ending["final_obs"] = deepcopy(self._observations)
            ending["final_info"] = copy_info(self.info)
            if self._state is not None:
                last_state = copy_row(self._arrays.last_state, self.row)
                ending["final_shared_observation"] = self._state.leaves.join(last_state)
        self.reset(None)
        self.info = {**self.info, **ending}
        return episode

    def has(self, name: str) -> bool:
        """Say whether the wrapped env or the bare one has the attribute."""
        return hasattr(self.env, name) or hasattr(self.env.unwrapped, name)

    def get(self, name: str) -> Any:
        """Return the attribute of the wrapped env, or else of the bare one."""
        holder = self.env if hasattr(self.env, name) else self.env.unwrapped
        return getattr(holder, name)

    def state_dict(self) -> dict[str, Any]:
        """Return the env's own snapshot if it has one, and else what replays its episode so far."""
        state: dict[str, Any] = {
            "generator": self._seed_generator.bit_generator.state,
            "successes": dict(self._successes),
            "has_lost_agents": self._has_lost_agents,
        }
        if self._layers is not None:
            state["layers"] = [layer.state_dict() for layer in self._layers]
        else:
            state["seed"] = self._seed
            state["actions"] = self._action_log.saved()
            state["reward"] = self.scorecard.reward
        return state

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Go back to a saved state, whose observations the arrays hold. Say whether it worked."""
        if ("layers" in state) != (self._layers is not None):
            is_exact = False
        elif self._layers is None:
            is_exact = self._replay(state)
        else:
            for layer, saved in zip(self._layers, state["layers"], strict=True):
                layer.load_state_dict(saved)
            self._alive = [agent for agent, seat in self._seats.items() if seat.is_alive]
            self._has_lost_agents = state.get("has_lost_agents", False)
            is_exact = True
        self._seed_generator.bit_generator.state = state["generator"]
        self._successes = _by_agent(state["successes"], self._agents, self._alive)
        return is_exact

    def _replay(self, state: dict[str, Any]) -> bool:
        """Play the saved episode again, and say whether that led to the saved point."""
        lasting = self._arrays.lasting()
        expected = copy_row(lasting, self.row)
        self.reset(state["seed"])
        if state["actions"] is None:
            return False
        for _ in replay(state["actions"], *self._actions):
            if self.step():
                return False
        return row_equals(lasting, self.row, expected) and self.scorecard.reward == state["reward"]

    def _start(self, seed: int | None) -> None:
        """Reset the env with `seed`, or else with the next seed that the last one leads to."""
        if seed is None:
            seed = int(self._seed_generator.integers(2**31))
        else:
            # A spawned stream is apart from the one that the env makes of the same seed.
            self._seed_generator = np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0])
        self._seed = seed
        self._action_log = ActionLog()
        self._successes = {}
        self._has_lost_agents = False
        self.scorecard.start_episode(self._agents)
        result = self.env.reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2:
            raise InputError(
                "The env's reset() must return observations and infos, "
                "as PettingZoo's API now has it."
            )
        self._observations, self.info = result
        self._alive = self._listed_agents()
        if not self._alive:
            raise InputError("The env's `agents` is empty after reset().")

    def _listed_agents(self) -> list[Any]:
        """Return the env's `agents`, in the order of `possible_agents`."""
        listed = set(self.env.agents)
        strangers = listed.difference(self._agents)
        if strangers:
            names = sorted(map(str, strangers))
            raise Misfit(f"The env has agents that are not in its possible_agents: {names}.")
        return [agent for agent in self._agents if agent in listed]

    def _survivors(
        self, acted: list[Any], terminations: Mapping[Any, Any], truncations: Mapping[Any, Any]
    ) -> list[Any]:
        """Return the agents that act after a step."""
        survivors = []
        for agent in self._listed_agents():
            # Some envs keep listing an agent that is done. It is back once it is shown something.
            is_present = agent in acted or agent in self._observations
            if is_present and not terminations.get(agent) and not truncations.get(agent):
                survivors.append(agent)
        return survivors

    def _leaving(
        self, acted: list[Any], terminations: Mapping[Any, Any], truncations: Mapping[Any, Any]
    ) -> list[Any]:
        """Return the agents whose episodes a step has ended, once the survivors are known."""
        return [agent for agent in acted if agent not in self._alive]

    def _group_of_one(self, agent: Any) -> Group:
        action_space = self._action_spaces[agent]
        require_action_space(action_space)
        if agent in self._alive:
            masked = self._mask(agent) is not None
            if masked:
                require_maskable(action_space)
        else:
            # It has shown nothing yet, so it is taken to be like the others.
            is_maskable = bool(choice_counts(action_space))
            masked = is_maskable and any(self._mask(other) is not None for other in self._alive)
        return Group((str(agent),), self.env.observation_space(agent), action_space, masked)

    def _mask(self, agent: Any) -> np.ndarray | None:
        if not self._needs.masks:
            return None
        space = self._action_spaces[agent]
        return find_mask(self._observations.get(agent), self.info.get(agent), space)

    def _publish(self) -> None:
        """Write what the agents act on next."""
        present = {agent: self._observations.get(agent) for agent in self._alive}
        unseen = [agent for agent, observation in present.items() if observation is None]
        if unseen:
            raise Misfit(f"There is no observation for {unseen}, who are to act next.")
        for agent, seat in self._seats.items():
            seat.write_observation(present.get(agent))
            seat.write_mask(self._mask(agent) if agent in present else None)
        self._write_state(self._arrays.state, present)

    def _see_off(self, leaving: list[Any]) -> None:
        """Note whether the leaving agents succeeded, and write what all saw as they left."""
        self._has_lost_agents = True
        for agent in leaving:
            info = self.info.get(agent)
            if info and "is_success" in info:
                self._successes[str(agent)] = bool(info["is_success"])
        last = {}
        for agent in (*leaving, *self._alive):
            if agent in self._observations:
                last[agent] = self._observations[agent]
            else:
                # Some envs give a leaving agent no observation. The one before is the best left.
                last[agent] = self._seats[agent].read_observation()
        for agent, seat in self._seats.items():
            seat.write_last_observation(last.get(agent))
            seat.write_last_mask(self._mask(agent) if agent in last else None)
        self._write_state(self._arrays.last_state, last)

    def _write_state(self, target: dict[str, np.ndarray], observations: dict[Any, Any]) -> None:
        if self._state is None:
            return
        try:
            parts = self._state.leaves.split(self._state.read(observations))
        except Exception as error:
            # Many a `state()` cannot do without the agents that have left. The last one stands in.
            is_excused = self._has_lost_agents and not isinstance(error, Misfit)
            if self._alive and not is_excused:
                raise
            if self._alive:
                self._warn_of_stale_state(error)
            parts = copy_row(self._arrays.state, self.row)
        for key, part in parts.items():
            target[key][self.row] = part

    def _warn_of_stale_state(self, error: Exception) -> None:
        if self._has_warned_of_state:
            return
        self._has_warned_of_state = True
        logger.warning(
            "Env %d: state() raises %r once an agent has left, so the critic goes on seeing the "
            "last state that it gave. critic_input: observations avoids that.",
            self.row,
            error,
        )


def _by_agent(saved: Any, agents: list[Any], alive: list[Any]) -> dict[str, bool]:
    """Read a checkpoint's successes. Those of 0.1.0 are a list, which names no agents."""
    if isinstance(saved, Mapping):
        return dict(saved)
    gone = [str(agent) for agent in agents if agent not in alive]
    return dict.fromkeys(gone, all(saved)) if saved else {}

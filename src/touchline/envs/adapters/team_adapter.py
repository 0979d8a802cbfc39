"""A PettingZoo parallel env in the step format."""

import logging
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from touchline.base.errors import InputError
from touchline.envs.adapters.faults import Misfit
from touchline.envs.adapters.global_state import (
    JoinedObservations,
    OwnState,
    OwnStateLayout,
    global_state,
)
from touchline.envs.adapters.snapshots import ActionLog, replay, stateful_layers
from touchline.envs.adapters.team_scoring import reward_of, team_episode
from touchline.envs.format.grouping import group_agents
from touchline.envs.format.masks import find_mask, require_maskable, write_mask
from touchline.envs.format.spaces import Leaves, choice_counts, require_action_space
from touchline.envs.format.step_format import Episode, Group, GroupArrays, Layout, Needs, StepArrays

logger = logging.getLogger("touchline")


class _Seat:
    """One agent's place in the arrays."""

    def __init__(self, agent: Any, arrays: GroupArrays, row: int, slot: int) -> None:
        self.arrays, self.at = arrays, (row, slot)
        self._name = f"Agent '{agent}'"
        self._leaves = Leaves(arrays.group.observation_space)
        self._blank = self._leaves.blank()
        self._scalar_actions = isinstance(arrays.group.action_space, Discrete)

    def action(self) -> Any:
        sent = self.arrays.actions[self.at]
        return int(sent) if self._scalar_actions else np.array(sent)

    def shown(self) -> Any:
        return self._leaves.join(
            {key: array[self.at].copy() for key, array in self.arrays.observations.items()}
        )

    def write(self, target: dict[str, np.ndarray], observation: Any) -> None:
        """None is an absent agent's."""
        shown = self._blank if observation is None else observation
        self._leaves.write(target, self.at, shown, self._name)


class TeamAdapter:
    """Moves data between one env and its row of the arrays. An episode lasts while any agent is alive.

    Every episode gets a seed, since PettingZoo has no common generator from which one could be replayed.
    """

    _alive: list[Any]
    _successes: list[bool]  # of the agents that have left
    _observations: dict[Any, Any]

    def __init__(self, env: Any, row: int, seed: int, needs: Needs) -> None:
        self.env = env
        self.row = row
        self._agents = list(getattr(env, "possible_agents", ()))
        if not self._agents or len(set(map(str, self._agents))) < len(self._agents):
            raise InputError(
                "The env must list each agent that can ever appear, once, in possible_agents."
            )
        self._use_masks, self._each_alone = needs.masks, not needs.share_policy
        self._layers = stateful_layers(env)
        self.scorecard = env.scorecard
        self._has_warned_of_state = False
        self._start(seed)
        leaves = {agent: Leaves(env.observation_space(agent)) for agent in self._agents}
        self._state = None if needs.state is None else global_state(env, leaves, needs.state)
        groups = group_agents(
            {str(agent): self._single(agent) for agent in self._agents}, needs.share_policy
        )
        self.layout = Layout(groups, True, None if self._state is None else self._state.space)
        if isinstance(self._state, JoinedObservations):
            order = tuple(map(str, self._agents))
            self.layout = Layout(groups, True, self._state.space, joined_agents=order)
        if isinstance(self._state, OwnState):
            self.layout = OwnStateLayout(
                groups, True, self._state.space, self._state.escapes_wrappers()
            )

    def bind(self, arrays: StepArrays) -> None:
        self._arrays, slots = arrays, arrays.slots()
        self._chosen = [group.actions[self.row] for group in arrays.values()]
        self._seats = {
            a: _Seat(a, slots[str(a)][0], self.row, slots[str(a)][1]) for a in self._agents
        }
        self._publish()

    def reset(self, seed: int | None) -> None:
        self._start(seed)
        self._publish()

    def step(self) -> bool:
        """Take the actions in the arrays, and say whether the episode ended."""
        acted = self._alive
        if self._layers is None:
            self._actions.add(*self._chosen)
        self.scorecard.show(acted)
        result = self.env.step({agent: self._seats[agent].action() for agent in acted})
        self._observations, rewards, terminations, truncations, self.info = result
        # Some envs keep listing an agent that is done. It has only come back once it is shown something again.
        listed = [
            agent for agent in self._listed() if agent in acted or agent in self._observations
        ]
        self._alive = [
            agent for agent in listed if not (terminations.get(agent) or truncations.get(agent))
        ]
        leaving = [agent for agent in acted if agent not in self._alive]
        for agent, seat in self._seats.items():
            truncated = (
                agent in leaving and bool(truncations.get(agent)) and not terminations.get(agent)
            )
            seat.arrays.rewards[seat.at] = reward_of(agent, rewards.get(agent, 0.0))
            seat.arrays.terminated[seat.at] = agent in leaving and not truncated
            seat.arrays.truncated[seat.at] = truncated
        if leaving:
            self._has_lost_agents = True
            self._see_off(leaving)
        self._arrays.ended[self.row] = not self._alive
        if self._alive:
            self._publish()
        return not self._alive

    def restart(self, keep_ending: bool) -> Episode:
        """Begin the next episode, and return the one that has ended."""
        score, success = self.scorecard, all(self._successes) if self._successes else None
        episode = team_episode(self.row, score.returns, score.length, self._each_alone, success)
        ending = (
            {"final_obs": deepcopy(self._observations), "final_info": deepcopy(self.info)}
            if keep_ending
            else {}
        )
        if keep_ending and self._state is not None:
            last = {key: array[self.row].copy() for key, array in self._arrays.last_state.items()}
            ending["final_shared_observation"] = self._state.leaves.join(last)
        self.reset(None)
        self.info = {**self.info, **ending}
        return episode

    def has(self, name: str) -> bool:
        return hasattr(self.env, name) or hasattr(self.env.unwrapped, name)

    def get(self, name: str) -> Any:
        return getattr(self.env if hasattr(self.env, name) else self.env.unwrapped, name)

    def state_dict(self) -> dict[str, Any]:
        """The env's own snapshot if it offers one; else what is needed to replay the episode so far."""
        state: dict[str, Any] = {
            "generator": self._seeds.bit_generator.state,
            "successes": list(self._successes),
        }
        state["has_lost_agents"] = self._has_lost_agents
        if self._layers is not None:
            return state | {"layers": [layer.state_dict() for layer in self._layers]}
        return state | {
            "seed": self._seed,
            "actions": self._actions.saved(),
            "reward": self.scorecard.reward,
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Return to a saved state, given arrays that hold its observations. False if that fails."""
        exact = ("layers" in state) == (self._layers is not None)
        if exact and self._layers is not None:
            for layer, saved in zip(self._layers, state["layers"], strict=True):
                layer.load_state_dict(saved)
            self._alive = [
                agent for agent, seat in self._seats.items() if seat.arrays.alive[seat.at]
            ]
            self._has_lost_agents = state.get("has_lost_agents", False)
        elif exact:
            exact = (
                self._replay(state["seed"], state["actions"])
                and self.scorecard.reward == state["reward"]
            )
        self._seeds.bit_generator.state, self._successes = (
            state["generator"],
            list(state["successes"]),
        )
        return exact

    def _see_off(self, leaving: list[Any]) -> None:
        infos = (self.info.get(agent) for agent in leaving)
        self._successes += [
            bool(info["is_success"]) for info in infos if info and "is_success" in info
        ]
        # Some envs give a leaving agent no observation. The one before is then the best there is.
        last = {
            agent: self._observations[agent]
            if agent in self._observations
            else self._seats[agent].shown()
            for agent in (*leaving, *self._alive)
        }
        for agent, seat in self._seats.items():
            seat.write(seat.arrays.last_observations, last.get(agent))
        self._write_state(self._arrays.last_state, last)

    def _replay(self, seed: int, actions: bytes | None) -> bool:
        saved = {name: array[self.row].copy() for name, array in self._arrays.lasting().items()}
        self.reset(seed)
        if actions is None or any(self.step() for _ in replay(actions, *self._chosen)):
            return False
        return all(
            np.array_equal(array[self.row], saved[name])
            for name, array in self._arrays.lasting().items()
        )

    def _start(self, seed: int | None) -> None:
        if seed is not None:
            self._seeds = np.random.default_rng(
                np.random.SeedSequence(seed).spawn(1)[0]
            )  # apart from the env's own
        self._seed = int(self._seeds.integers(2**31)) if seed is None else seed
        self._actions = ActionLog()
        self._successes = []
        self.scorecard.start_episode(self._agents)
        self._has_lost_agents = False
        result = self.env.reset(seed=self._seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError(
                "The env's reset() must return observations and infos, as PettingZoo's API now has it."
            )
        self._observations, self.info = result
        self._alive = self._listed()
        if not self._alive:
            raise InputError("The env's `agents` is empty after reset().")

    def _listed(self) -> list[Any]:
        listed = set(self.env.agents)
        if strangers := listed.difference(self._agents):
            raise Misfit(
                f"The env has agents that are not in its possible_agents: {sorted(map(str, strangers))}."
            )
        return [agent for agent in self._agents if agent in listed]

    def _mask(self, agent: Any) -> np.ndarray | None:
        return (
            find_mask(self._observations.get(agent), self.info.get(agent))
            if self._use_masks
            else None
        )

    def _single(self, agent: Any) -> Group:
        actions = self.env.action_space(agent)
        require_action_space(actions)
        if (
            agent not in self._alive
        ):  # it has shown nothing yet, so it is taken to be like the others
            masked = bool(choice_counts(actions)) and any(
                self._mask(other) is not None for other in self._alive
            )
        elif masked := self._mask(agent) is not None:
            require_maskable(actions)
        return Group((str(agent),), self.env.observation_space(agent), actions, masked)

    def _publish(self) -> None:
        if unseen := [agent for agent in self._alive if self._observations.get(agent) is None]:
            raise Misfit(f"There is no observation for {unseen}, who are to act next.")
        present = {agent: self._observations[agent] for agent in self._alive}
        for agent, seat in self._seats.items():
            seat.arrays.alive[seat.at] = agent in present
            seat.write(seat.arrays.observations, present.get(agent))
            mask, masks = self._mask(agent) if agent in present else None, seat.arrays.action_masks
            if masks is not None:
                write_mask(masks[seat.at], np.ones(masks.shape[-1], bool) if mask is None else mask)
            elif mask is not None:
                raise Misfit(
                    f"Agent '{agent}' has an action mask now, but had none after the first reset."
                )
        self._write_state(self._arrays.state, present)

    def _write_state(self, target: dict[str, np.ndarray], observations: dict[Any, Any]) -> None:
        if self._state is not None:
            for key, part in self._read_state(self._state, observations).items():
                target[key][self.row] = part

    def _read_state(
        self, state: OwnState | JoinedObservations, observations: dict[Any, Any]
    ) -> dict[str, Any]:
        """The state's parts. Where `state()` cannot do without the agents that have left, they are its last ones."""
        try:
            return state.leaves.split(state.read(observations))
        except Exception as error:
            is_misshapen = isinstance(error, Misfit)
            if self._alive and (is_misshapen or not self._has_lost_agents):
                raise
            if self._alive and not self._has_warned_of_state:
                self._has_warned_of_state = True
                logger.warning(
                    "Env %d: state() raises %r once an agent has left, so the critic goes on seeing the "
                    "last state that it gave. critic_input: observations avoids that.",
                    self.row,
                    error,
                )
            return {key: array[self.row] for key, array in self._arrays.state.items()}

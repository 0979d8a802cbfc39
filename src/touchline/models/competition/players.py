"""Players that need no network: random actions, an env's own bot, and a user's function."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError, RunError
from touchline.base.global_generators import global_state, load_global_state
from touchline.envs.format.masks import random_action
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import GroupArrays
from touchline.envs.pool.array_pool import ArrayPool

BUILTIN_ACTION = "builtin_action"  # an env's attribute: the action that hands a step to its bot
_KEYWORDS = ("agent", "action_mask", "rng")


class Actor(ABC):
    """A player that has been seated as some of a pool's agents, in all of its envs."""

    def __init__(self, generator: np.random.Generator) -> None:
        self.generator = generator

    @abstractmethod
    def act(self) -> None:
        """Write an action into the pool's arrays for each of its agents that is alive."""

    def take_in(self) -> None:  # noqa: B027 (only an actor with a memory needs it)
        """Note the episodes that the pool's step has ended."""

    def restart(self) -> None:  # noqa: B027
        """Note that the pool has been reset."""

    def state_dict(self) -> dict[str, Any]:
        """Return all that its later actions depend on."""
        return {"generator": self.generator.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self.generator.bit_generator.state = state["generator"]


class Player(ABC):
    """One who can play a side. Its `name` is for tables and messages."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def seat(self, pool: ArrayPool, side: str, generator: np.random.Generator) -> Actor:
        """Return an actor for a side of a pool that is at its episodes' start, or refuse."""


class RandomPlayer(Player):
    """Draws each action evenly from the legal ones."""

    def seat(self, pool: ArrayPool, side: str, generator: np.random.Generator) -> Actor:
        return _RandomActor(_seats(pool, side), generator)


class BuiltinPlayer(Player):
    """Leaves its agents to the env's own bot."""

    def seat(self, pool: ArrayPool, side: str, generator: np.random.Generator) -> Actor:
        if not pool.has(BUILTIN_ACTION):
            raise InputError(
                "The player builtin is an env's own bot, as football has one, and this env has no "
                f"`{BUILTIN_ACTION}`. Take random, a run or a function."
            )
        return _ConstantActor(_seats(pool, side), generator, pool.call_first(BUILTIN_ACTION))


class FunctionPlayer(Player):
    """Asks a user's function. `docs/competition.md` says how that is called."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        super().__init__(name)
        self.function = function
        self.is_batched = getattr(function, "batched", False) is True
        try:
            signature = inspect.signature(function)
            later = list(signature.parameters)[1:]
            self.keywords = [keyword for keyword in _KEYWORDS if keyword in later]
            signature.bind(None, **dict.fromkeys(self.keywords))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The player {name} must be a function that takes an observation, and besides "
                f"that at most {', '.join(_KEYWORDS)}: {error}."
            ) from None

    def seat(self, pool: ArrayPool, side: str, generator: np.random.Generator) -> Actor:
        return _FunctionActor(_seats(pool, side), generator, self)


_Seats = Sequence[tuple[GroupArrays, int]]  # each agent's arrays, and its slot in them


def _seats(pool: ArrayPool, side: str) -> _Seats:
    slots = pool.arrays.slots()
    return [slots[agent] for agent in pool.layout.sides[side]]


class _ConstantActor(Actor):
    def __init__(self, seats: _Seats, generator: np.random.Generator, action: Any) -> None:
        super().__init__(generator)
        self._seats = seats
        self._action = action

    def act(self) -> None:
        for group, slot in self._seats:
            group.actions[:, slot] = self._action


class _RandomActor(Actor):
    def __init__(self, seats: _Seats, generator: np.random.Generator) -> None:
        super().__init__(generator)
        self._seats = seats
        # Copies, as seeding the env's own spaces would change what the env draws from them.
        self._spaces: list[Any] = [deepcopy(group.group.action_space) for group, _ in seats]

    def act(self) -> None:
        for (group, slot), space in zip(self._seats, self._spaces, strict=True):
            masks = None if group.action_masks is None else group.action_masks[:, slot]
            if isinstance(space, spaces.Discrete):
                ranks = self.generator.random((len(group.actions), space.n))
                ranks = ranks if masks is None else np.where(masks, ranks, -1)
                group.actions[:, slot] = ranks.argmax(1) + space.start
                continue
            space.seed(int(self.generator.integers(2**31)))
            for env in np.flatnonzero(group.alive[:, slot]):
                group.actions[env, slot] = random_action(
                    space, None if masks is None else masks[env]
                )


class _FunctionActor(Actor):
    def __init__(
        self, seats: _Seats, generator: np.random.Generator, player: FunctionPlayer
    ) -> None:
        super().__init__(generator)
        self._seats = seats
        self._player = player
        self._leaves = [Leaves(group.group.observation_space) for group, _ in seats]

    def act(self) -> None:
        for (group, slot), leaves in zip(self._seats, self._leaves, strict=True):
            envs = np.flatnonzero(group.alive[:, slot])
            calls = [envs] if self._player.is_batched and len(envs) else envs
            for index in calls:
                group.actions[index, slot] = self._ask(group, slot, leaves, index)

    def state_dict(self) -> dict[str, Any]:
        # A pool with workers saves their global generators, and not this process's.
        return super().state_dict() | {"globals": global_state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        load_global_state(state["globals"])

    def _ask(self, group: GroupArrays, slot: int, leaves: Leaves, envs: Any) -> np.ndarray:
        """Return the checked actions for one env's index, or for an array of them."""
        player = self._player
        agent = group.group.agents[slot]
        flat = {key: array[envs, slot].copy() for key, array in group.observations.items()}
        mask = None if group.action_masks is None else group.action_masks[envs, slot].copy()
        offered = {"agent": agent, "action_mask": mask, "rng": self.generator}
        keywords = {keyword: offered[keyword] for keyword in player.keywords}
        try:
            answer = player.function(leaves.join(flat), **keywords)
        except Exception as error:
            raise RunError(f"The player {player.name} raised {error!r} as {agent}.") from error

        action_format = group.action_format
        try:
            packed = action_format.pack(answer, np.shape(envs))
            actions = packed if np.ndim(envs) else packed[None]
            fits = all(action_format.for_env(each) in action_format.space for each in actions)
        except (InputError, TypeError, ValueError):
            fits = False
        if not fits:
            wanted = f"{len(envs)} actions" if np.ndim(envs) else "an action"
            raise InputError(
                f"The player {player.name} must give {agent} {wanted} in {action_format.space}, "
                f"and gave {answer!r}."
            )
        return packed

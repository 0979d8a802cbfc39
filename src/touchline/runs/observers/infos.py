"""Reads the envs' infos for a run: the numbers that `log_info` names, and all of them if asked."""

import logging
import math
import numbers
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from statistics import fmean
from typing import Any

import numpy as np
import torch

from touchline.base.errors import InputError
from touchline.envs.format.step_format import Episode
from touchline.envs.pool.array_pool import ArrayPool

_WHOLE_TEAM = ""  # stands for an agent's name, where a number is beside the agents' infos

logger = logging.getLogger("touchline")


class InfoReader:
    """Takes what a run needs from one pool's infos. Without keys, it asks for nothing by itself.

    Args:
        pool: the envs.
        keys: the setting `log_info`.
        purpose: "training" or "evaluation", for messages.
    """

    def __init__(self, pool: ArrayPool, keys: Sequence[str], purpose: str) -> None:
        self._channel = pool.arrays.infos
        self._keys = keys
        self._purpose = purpose
        self._is_team = pool.layout.is_team
        self._keeps_whole_infos = False
        # A team's numbers in the running episodes: for each env, by key and then by agent.
        self._reported: list[dict[str, dict[str, float]]] = [{} for _ in range(pool.n_envs)]
        self._found: set[str] = set()
        self._warned_of: set[str] = set()

        if keys and self._is_team:
            # An agent that leaves early is not in the info of its episode's last step.
            self._channel.ask_for_steps(keys)
        elif keys:
            self._channel.ask_for_episodes(keys)

    def keep_whole_infos(self) -> None:
        """Give each episode all of its last info, from the next step on."""
        self._keeps_whole_infos = True
        self._channel.ask_for_episodes()

    def read(self, episodes: list[Episode]) -> list[Episode]:
        """Return the episodes that a step has ended, with `logged`. Call it after every step."""
        if not self._keys:
            return episodes
        if self._is_team:
            self._follow_agents()
        return [self._with_numbers(episode) for episode in episodes]

    def reset(self) -> None:
        """Forget the running episodes, as the pool has been reset."""
        for reported in self._reported:
            reported.clear()

    def warn_of_keys_never_found(self) -> None:
        """Name each key that no episode has given."""
        for key in self._keys:
            if key not in self._found:
                message = "log_info: no %s episode ended with a number for '%s' in its info."
                logger.warning(message, self._purpose, key)

    def state_dict(self) -> dict[str, Any]:
        """Return what the agents have reported so far, and which keys have been found."""
        return {"reported": self._reported, "found": sorted(self._found)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self._reported = state["reported"] or self._reported
        self._found = set(state["found"])

    def _follow_agents(self) -> None:
        """Note each agent's newest numbers."""
        for reported, info in zip(self._reported, self._channel.latest, strict=True):
            if info is None:  # the env was lost, and its episode with it
                reported.clear()
                continue
            by_agent = {str(name): own for name, own in info.items() if isinstance(own, Mapping)}
            for agent, own in {_WHOLE_TEAM: info, **by_agent}.items():
                for key, number in self._numbers_in(own).items():
                    reported.setdefault(key, {})[agent] = number

    def _with_numbers(self, episode: Episode) -> Episode:
        if self._is_team:
            reported = self._reported[episode.env]
            for by_agent in reported.values():
                for agent in episode.opponents or ():
                    by_agent.pop(agent, None)
            logged = {key: _joined(by_agent) for key, by_agent in reported.items() if by_agent}
            reported.clear()
        else:
            assert episode.info is not None
            logged = self._numbers_in(episode.info)
        self._found.update(logged)
        self._warn_of_gaps(logged)
        # An info that was cut down to the keys must not pass for a whole one.
        info = episode.info if self._keeps_whole_infos else None
        return replace(episode, logged=logged, info=info)

    def _numbers_in(self, info: Mapping[Any, Any]) -> dict[str, float]:
        """Return the finite numbers that an info has for the keys."""
        given = {key: _number(key, info[key]) for key in self._keys if info.get(key) is not None}
        return {key: number for key, number in given.items() if math.isfinite(number)}

    def _warn_of_gaps(self, logged: dict[str, float]) -> None:
        place = "any agent's info" if self._is_team else "its last info"
        for key in self._keys:
            if key not in logged and key not in self._warned_of:
                self._warned_of.add(key)
                logger.warning(
                    "log_info: in %s, an episode has no finite number for '%s' in %s. "
                    "Such episodes are left out of that curve.",
                    self._purpose,
                    key,
                    place,
                )


def without_infos(episodes: Iterable[Episode]) -> list[Episode]:
    """Return the episodes fit for a checkpoint, which cannot hold all that an info may."""
    return [each if each.info is None else replace(each, info=None) for each in episodes]


def as_number(value: Any) -> float | None:
    """Return a number, a bool, or an array or tensor of one element as a float; else None."""
    if isinstance(value, np.ndarray | np.generic | torch.Tensor) and math.prod(value.shape) == 1:
        value = value.item()
    return float(value) if isinstance(value, numbers.Real | Decimal) else None


def _joined(by_agent: dict[str, float]) -> float:
    """Return the team's own number if the env gives one, and else the mean of its agents'."""
    return by_agent[_WHOLE_TEAM] if _WHOLE_TEAM in by_agent else fmean(by_agent.values())


def _number(key: str, value: Any) -> float:
    number = as_number(value)
    if number is None:
        raise InputError(
            f"log_info: '{key}' must be one number, and the env's info has {reprlib.repr(value)}."
        )
    return number

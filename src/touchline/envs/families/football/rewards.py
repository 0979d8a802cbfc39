"""Rewards that lead a team towards the goal. They come on top of a point for each goal."""

from typing import Any

import numpy as np

from touchline.base.errors import InputError
from touchline.envs.families.football.match import LEFT, METRES, Scene

_SHAPINGS = ("checkpoints", "progress")
_CHECKPOINT_DISTANCES = np.linspace(0.99, 0.19, 10)  # from the goal, in the pitch's own units
_CHECKPOINT_REWARD = 0.1
_METRES_FOR_A_POINT = 25.0


class Rewards:
    def __init__(self, names: Any, agents: int) -> None:
        kinds = {
            str(name).strip()
            for name in (names if isinstance(names, list) else str(names).split(","))
        }
        if kinds.difference(_SHAPINGS) != {"scoring"}:
            raise InputError(
                f"rewards must be 'scoring', alone or with {' or '.join(_SHAPINGS)}, not {names!r}."
            )
        self._kinds = kinds
        self.checkpoints = np.zeros(agents, np.int64)  # how many each agent has collected
        self.distance = 0.0  # from the goal to where the team last had the ball, in points

    def start(self, scene: Scene) -> None:
        self.checkpoints[:] = 0
        self.distance = _distance(scene) if "progress" in self._kinds else 0.0

    def pay(self, scene: Scene, goal: int) -> np.ndarray:
        """[agent], for a step with a `goal` of 1, -1 or 0."""
        rewards = np.full(len(self.checkpoints), float(goal))
        if "checkpoints" in self._kinds:
            rewards += self._collect_checkpoints(scene, goal)
        if "progress" in self._kinds:
            rewards += self._progress(scene, goal)
        return rewards

    def state_dict(self) -> dict[str, Any]:
        return {"checkpoints": self.checkpoints.copy(), "distance": self.distance}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.checkpoints[:], self.distance = state["checkpoints"], state["distance"]

    def _collect_checkpoints(self, scene: Scene, goal: int) -> np.ndarray:
        """gfootball's: an agent is paid once for each distance it brings the ball within, and the rest at a goal."""
        before = self.checkpoints.copy()
        if goal == 1:
            self.checkpoints[:] = len(_CHECKPOINT_DISTANCES)
        elif scene.owner_team == LEFT:
            reached = np.count_nonzero(
                np.hypot(scene.ball[0] - 1, scene.ball[1]) <= _CHECKPOINT_DISTANCES
            )
            np.maximum(before, reached * (scene.controlled == scene.owner), out=self.checkpoints)
        return _CHECKPOINT_REWARD * (self.checkpoints - before)

    def _progress(self, scene: Scene, goal: int) -> float:
        """The team's: the ground gained or lost since it last had the ball. Passing in circles earns nothing."""
        before = self.distance
        if goal or scene.owner_team == LEFT:
            self.distance = _distance(scene)  # after a goal in a full game, that of the kick-off
        return before * (goal == 1) if goal else before - self.distance


def _distance(scene: Scene) -> float:
    return float(np.hypot(*((scene.ball[:2] - (1, 0)) * METRES))) / _METRES_FOR_A_POINT

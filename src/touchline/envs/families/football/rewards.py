"""A point for each goal, and rewards on top that lead a team towards one."""

from typing import Any

import numpy as np

from touchline.base.errors import InputError
from touchline.envs.families.football.scene import GOAL, LEFT, Scene, metres_to

N_CHECKPOINTS = 10

_SHAPINGS = ("checkpoints", "progress")
_CHECKPOINT_DISTANCES = np.linspace(0.99, 0.19, N_CHECKPOINTS)  # from the goal, in pitch units
_CHECKPOINT_REWARD = 0.1
_METRES_FOR_A_POINT = 25.0


class Rewards:
    """Pays the rewards that `names` asks for, as a list or as text such as `scoring,progress`."""

    def __init__(self, names: Any, n_agents: int) -> None:
        listed = names if isinstance(names, list) else str(names).split(",")
        self._kinds = {str(name).strip() for name in listed}
        if self._kinds.difference(_SHAPINGS) != {"scoring"}:
            raise InputError(
                f"rewards must be 'scoring', alone or with {' or '.join(_SHAPINGS)}, not {names!r}."
            )
        self.checkpoints = np.zeros(n_agents, np.int64)  # how many each agent has collected
        self.distance = 0.0  # from the goal to where the team last had the ball, in points

    def start(self, scene: Scene) -> None:
        """Start an episode from its first scene."""
        self.checkpoints[:] = 0
        self.distance = _points_to_goal(scene) if "progress" in self._kinds else 0.0

    def pay(self, scene: Scene, goal: int) -> np.ndarray:
        """Return a step's rewards, [agent]. `goal` is 1 for one scored, and -1 for one conceded."""
        rewards = np.full(len(self.checkpoints), float(goal))
        if "checkpoints" in self._kinds:
            rewards += self._pay_checkpoints(scene, goal)
        if "progress" in self._kinds:
            rewards += self._pay_progress(scene, goal)
        return rewards

    def state_dict(self) -> dict[str, Any]:
        """Return how much of the shaped rewards the episode has paid."""
        return {"checkpoints": self.checkpoints.copy(), "distance": self.distance}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self.checkpoints[:] = state["checkpoints"]
        self.distance = state["distance"]

    def _pay_checkpoints(self, scene: Scene, goal: int) -> np.ndarray:
        """Pay each agent once for each distance that it brings the ball within, as gfootball does.

        A goal pays every agent the rest.
        """
        before = self.checkpoints.copy()
        if goal == 1:
            self.checkpoints[:] = N_CHECKPOINTS
        elif scene.owner_team == LEFT:
            distance = np.hypot(scene.ball[0] - 1, scene.ball[1])
            reached = np.count_nonzero(distance <= _CHECKPOINT_DISTANCES)
            has_ball = scene.controlled == scene.owner
            np.maximum(before, reached, out=self.checkpoints, where=has_ball)
        return _CHECKPOINT_REWARD * (self.checkpoints - before)

    def _pay_progress(self, scene: Scene, goal: int) -> float:
        """Pay the team for the ground gained or lost since it last had the ball.

        Passing in circles therefore earns nothing. A goal pays the rest.
        """
        before = self.distance
        if goal or scene.owner_team == LEFT:
            self.distance = _points_to_goal(scene)  # after a goal in a full game, the kick-off's
        if goal:
            return before if goal == 1 else 0.0
        return before - self.distance


def _points_to_goal(scene: Scene) -> float:
    return float(metres_to(GOAL, scene.ball[:2])) / _METRES_FOR_A_POINT

"""A point for each goal, and rewards on top that lead a team towards one."""

from typing import Any

import numpy as np

from touchline.base.errors import InputError
from touchline.envs.families.football.scene import (
    GOAL,
    LEFT,
    METRES,
    NOBODY,
    RIGHT,
    Scene,
    metres_to,
)

N_CHECKPOINTS = 10

_BONUSES = {"passing": 0.3, "shooting": 0.3}  # each is paid once in an episode
_SHAPINGS = ("checkpoints", "progress", "approach", *_BONUSES)
_CHECKPOINT_DISTANCES = np.linspace(0.99, 0.19, N_CHECKPOINTS)  # from the goal, in pitch units
_CHECKPOINT_REWARD = 0.1
_METRES_FOR_A_POINT = 25.0
_NEAR_GOAL = 16.5  # metres, as deep as the penalty area. The approach ends here, and shots count
_SHOT_SPEED = 1.5  # metres in a step, which no dribble reaches
_HALF_GOAL_WIDTH = 3.7  # metres


class Rewards:
    """Pays the rewards that `names` asks for, as a list or as text such as `scoring,progress`."""

    def __init__(self, names: Any, n_agents: int) -> None:
        listed = names if isinstance(names, list) else str(names).split(",")
        self._kinds = {str(name).strip() for name in listed}
        if self._kinds.difference(_SHAPINGS) != {"scoring"}:
            raise InputError(
                f"rewards must be 'scoring', alone or with any of {', '.join(_SHAPINGS)}, "
                f"not {names!r}."
            )
        if {"progress", "approach"} <= self._kinds:
            raise InputError("rewards: progress and approach pay for the same ground. Choose one.")
        self._pays_for_ground = bool({"progress", "approach"} & self._kinds)
        self._unpaid_metres = _NEAR_GOAL if "approach" in self._kinds else 0.0
        self.checkpoints = np.zeros(n_agents, np.int64)  # how many each agent has collected
        self.distance = 0.0  # from the goal to where the team last had the ball, in points
        self._bonuses = [name for name in _BONUSES if name in self._kinds]
        self._unearned: list[str] = []  # those of the bonuses that the episode has yet to pay
        self._last_owner = NOBODY  # who last had the ball, unless that was an opponent

    @property
    def team_remainder(self) -> float:
        """What a goal would now pay the team on top of its point, apart from checkpoints."""
        return self.distance + sum(_BONUSES[name] for name in self._unearned)

    def start(self, scene: Scene) -> None:
        """Start an episode from its first scene."""
        self.checkpoints[:] = 0
        self.distance = self._points_to_goal(scene) if self._pays_for_ground else 0.0
        self._unearned = list(self._bonuses)
        self._last_owner = scene.owner if scene.owner_team == LEFT else NOBODY

    def pay(self, scene: Scene, goal: int) -> np.ndarray:
        """Return a step's rewards, [agent]. `goal` is 1 for one scored, and -1 for one conceded."""
        rewards = np.full(len(self.checkpoints), float(goal))
        if "checkpoints" in self._kinds:
            rewards += self._pay_checkpoints(scene, goal)
        if self._pays_for_ground:
            rewards += self._pay_ground(scene, goal)
        if self._unearned:
            rewards += self._pay_bonuses(scene, goal)
        return rewards

    def state_dict(self) -> dict[str, Any]:
        """Return how much of the shaped rewards the episode has paid."""
        state = {"checkpoints": self.checkpoints.copy(), "distance": self.distance}
        if self._bonuses:
            state.update(unearned=list(self._unearned), last_owner=self._last_owner)
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self.checkpoints[:] = state["checkpoints"]
        self.distance = state["distance"]
        if self._bonuses:
            self._unearned = list(state["unearned"])
            self._last_owner = state["last_owner"]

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

    def _pay_ground(self, scene: Scene, goal: int) -> float:
        """Pay the team for the ground gained or lost since it last had the ball.

        Passing in circles therefore earns nothing. A goal pays the rest.
        """
        before = self.distance
        if goal or scene.owner_team == LEFT:
            self.distance = self._points_to_goal(scene)  # after a goal, from the kick-off
        if goal:
            return before if goal == 1 else 0.0
        return before - self.distance

    def _pay_bonuses(self, scene: Scene, goal: int) -> float:
        """Pay the team for its first completed pass, and for its first shot at the goal.

        A goal pays the rest, so that every way of scoring earns the same.
        """
        was_ours = self._last_owner != NOBODY and not goal
        is_received = scene.owner_team == LEFT and scene.owner != self._last_owner
        happened = {
            "passing": was_ours and is_received,
            "shooting": was_ours and _is_flying_at_goal(scene),
        }
        if goal or scene.owner_team == RIGHT:
            self._last_owner = NOBODY
        elif scene.owner_team == LEFT:
            self._last_owner = scene.owner

        earned = [name for name in self._unearned if goal == 1 or happened[name]]
        self._unearned = [name for name in self._unearned if name not in earned]
        return sum(_BONUSES[name] for name in earned)

    def _points_to_goal(self, scene: Scene) -> float:
        metres = float(metres_to(GOAL, scene.ball[:2])) - self._unpaid_metres
        return max(metres, 0.0) / _METRES_FOR_A_POINT


def _is_flying_at_goal(scene: Scene) -> bool:
    """Say whether the ball is near the goal, fast, and heading between the posts, at any height."""
    if metres_to(GOAL, scene.ball[:2]) > _NEAR_GOAL:
        return False
    ahead, aside = (GOAL - scene.ball[:2]) * METRES
    forwards, sideways = scene.ball[3:5] * METRES
    if ahead <= 0 or forwards <= 0 or np.hypot(forwards, sideways) < _SHOT_SPEED:
        return False
    return bool(abs(aside - sideways * ahead / forwards) < _HALF_GOAL_WIDTH)

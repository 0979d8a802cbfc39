"""Football's actions, and one moment of a match as arrays."""

from dataclasses import dataclass

import numpy as np

# gfootball's default action set, by the engine's names.
DIRECTIONS = (
    "left",
    "top_left",
    "top",
    "top_right",
    "right",
    "bottom_right",
    "bottom",
    "bottom_left",
)
KICKS = ("long_pass", "high_pass", "short_pass", "shot")
ACTIONS = (
    "idle",
    *DIRECTIONS,
    *KICKS,
    "sprint",
    "release_direction",
    "release_sprint",
    "sliding",
    "dribble",
    "release_dribble",
)
HELD = (*DIRECTIONS, "sprint", "dribble")  # these last until they are released
BUILTIN = len(
    ACTIONS
)  # as in gfootball's second set, it leaves an agent's step to the engine's bot
# Each direction's name on a pitch that is turned round.
OPPOSITE = dict(zip(DIRECTIONS, DIRECTIONS[4:] + DIRECTIONS[:4], strict=True))

NOBODY = -1  # in place of a team or a player
LEFT = 0
RIGHT = 1
OPEN_PLAY = 0  # the other modes are set pieces
N_MODES = 7

METRES = np.array([54.4, 83.6])  # in a unit of x, and in a unit of y
GOAL = np.array([1.0, 0.0])  # the one that the agents attack
_TURNED_BALL = np.array([-1.0, -1.0, 1.0, -1.0, -1.0, 1.0])


@dataclass(frozen=True)
class Scene:
    """Where everything is, on a pitch with x in [-1, 1] and y in [-0.42, 0.42].

    The agents play for the left team. The right team's agents are shown a `turned` scene.
    """

    left: np.ndarray  # [player, 4]: x, y, and their change in a step
    right: np.ndarray  # likewise
    ball: np.ndarray  # [6]: x, y, z, and their change in a step
    owner_team: int  # LEFT, RIGHT or NOBODY
    owner: int  # the player of that team who has the ball
    controlled: np.ndarray  # [agent]: its player, or NOBODY
    held: np.ndarray  # [agent, HELD]
    mode: int
    goals: tuple[int, int]  # the left team's, and the right team's
    step: int

    def turned(self, controlled: np.ndarray, held: np.ndarray) -> "Scene":
        """Return the scene turned by 180 degrees, for the agents of the right team."""
        return Scene(
            left=-self.right,
            right=-self.left,
            ball=self.ball * _TURNED_BALL,
            owner_team=NOBODY if self.owner_team == NOBODY else 1 - self.owner_team,
            owner=self.owner,
            controlled=controlled,
            held=held,
            mode=self.mode,
            goals=(self.goals[1], self.goals[0]),
            step=self.step,
        )


def metres_to(target: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the distances in metres, [...], to a target [2] from places [..., 2]."""
    offsets = (target - places) * METRES
    return np.hypot(offsets[..., 0], offsets[..., 1])

"""A match with the engine's 3D view."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from touchline.envs.families.football.engines import drawing_engine
from touchline.envs.families.football.match import Match

# A picture depends on this many before it. gfootball draws every step, even in a stoppage, and
# drawing only these gives the same pixels.
_TRAIL = 2


class DrawnMatch(Match):
    """Plays in the process's one drawing engine, in turns with any other match that is drawn."""

    def __init__(self, scenario: str, n_agents: int, width: int, n_right: int = 0) -> None:
        self._shared = drawing_engine(width)
        self._parked: bytes | None = None  # the engine's state, while another match has it
        self._trail: deque[bytes] = deque(maxlen=_TRAIL)  # the states before the latest
        self._undrawn = _TRAIL  # how many of those the engine has not drawn just now
        self._picture: np.ndarray | None = None
        super().__init__(scenario, n_agents, n_right)

    def start(self, seed: int) -> None:
        """Start an episode, all of which the seed decides."""
        self._parked = None
        self._take_turn()
        self._trail.clear()
        self._undrawn = _TRAIL
        self._picture = None
        super().start(seed)

    def play(self, actions: Sequence[int]) -> tuple[bool, bool]:
        """Play one step, and say whether the scenario is decided and whether time is up."""
        self._take_turn()
        return super().play(actions)

    def picture(self) -> np.ndarray:
        """Return the 3D view of the latest scene in RGB, [height, width, 3]."""
        if self._picture is None:
            self._take_turn()
            if self._undrawn:
                latest = self._engine.get_state("")
                for state in list(self._trail)[-self._undrawn :]:
                    self._engine.set_state(state)
                    self._shared.draw()
                self._engine.set_state(latest)
                self._undrawn = 0
            self._picture = self._shared.draw()
        return self._picture.copy()

    def step_aside(self) -> None:
        """Keep what the engine holds, as another match is about to use it."""
        self._parked = self._engine.get_state("")
        self._undrawn = _TRAIL

    def state_dict(self) -> dict[str, Any]:
        """Return the match's state, with the earlier ones on which the next picture depends."""
        self._take_turn()
        trail = [np.frombuffer(state, np.uint8) for state in self._trail]
        return super().state_dict() | {"trail": trail}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        super().load_state_dict(state)
        self._trail.extend(earlier.tobytes() for earlier in state.get("trail", ()))

    def close(self) -> None:
        """Leave the engine to the other matches."""
        if self._shared.user is self:
            self.step_aside()
            self._shared.user = None

    def _take_engine(self) -> Any:
        return self._shared.engine

    def _reset_engine(self, rules: Any) -> None:
        with self._shared.drawing():
            self._engine.reset(rules, True)

    def _step_engine(self) -> None:
        self._trail.append(self._engine.get_state(""))
        if self._picture is None or self._undrawn:
            self._undrawn = min(self._undrawn + 1, _TRAIL)
        self._picture = None
        super()._step_engine()

    def _take_turn(self) -> None:
        """Get the engine from whichever match has it, and put this one's state back in."""
        if self._shared.user is self:
            return
        if self._shared.user is not None:
            self._shared.user.step_aside()
        self._shared.user = self
        if self._parked is not None:
            # A state leaves out the light and the pitch's grass, which a reset draws from the seed.
            self._reset_engine(self._new_rules(self._seed))
            self._engine.set_state(self._parked)
            self._parked = None

"""Learning from one rollout while the next is collected."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from typing import Any, Generic, TypeVar

import torch
from torch import nn

from touchline.learning.normalisers import ValueScale

Figures = dict[str, float]
Net = TypeVar("Net", bound=nn.Module)


class Background(Generic[Net]):
    """A copy of the acting network, which lessons train. Its weights pass to the actor only at `hand_over`.

    So results do not depend on how long a lesson takes, nor on whether it has a thread.
    """

    def __init__(self, acting: Net, acting_scale: ValueScale | None = None) -> None:
        self.network, self._acting = deepcopy(acting), acting
        # A critic's values mean something only in the units that it was trained in, so those travel with it.
        self._scale, self._acting_scale = deepcopy(acting_scale), acting_scale
        self._thread: ThreadPoolExecutor | None = None
        self._lesson: Future[Figures] | None = None
        self._figures: Figures = {}

    def next_scale(self) -> ValueScale | None:
        """Return a copy of the learner's units, to be updated with new returns and passed to `begin`."""
        return deepcopy(self._scale)

    def begin(
        self, lesson: Callable[[], Figures], in_thread: bool, scale: ValueScale | None = None
    ) -> None:
        self._scale = scale
        if not in_thread:
            self._figures = lesson()
            return
        if self._thread is None:  # OpenMP would give a new thread a team for every core
            self._thread = ThreadPoolExecutor(
                1, "learner", torch.set_num_threads, (torch.get_num_threads(),)
            )
        self._lesson = self._thread.submit(lesson)

    def hand_over(self) -> Figures:
        """Give the actor what has been learned. Returns the figures of the lesson since the last call, if any."""
        self._wait()
        self._acting.load_state_dict(self.network.state_dict())
        if self._scale is not None and self._acting_scale is not None:
            self._acting_scale.load_state_dict(self._scale.state_dict())
        figures, self._figures = self._figures, {}
        return figures

    def state_dict(self) -> dict[str, Any]:
        """It waits for the lesson, so take it before the optimiser's."""
        self._wait()
        scale = self._scale and self._scale.state_dict()
        return {"network": self.network.state_dict(), "figures": self._figures, "scale": scale}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._wait()
        self.network.load_state_dict(state["network"])
        self._figures = state["figures"]
        if self._scale is not None and self._acting_scale is not None:
            # The first release kept one scale, the learner's, in the policy.
            self._scale.load_state_dict(state.get("scale") or self._acting_scale.state_dict())

    def _wait(self) -> None:
        if self._lesson is not None:
            self._figures, self._lesson = self._lesson.result(), None

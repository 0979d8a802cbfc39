"""When a round of updates runs: in turn with collecting, or while the next rollout is collected."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from typing import Any

import torch

from touchline.parts.experience.normalisers import ValueScale
from touchline.parts.experience.policy import Policy

Round = Callable[[], dict[str, float]]  # makes some updates, and returns their metrics


class InTurn:
    """The network that acts is the one that learns, and the envs wait meanwhile.

    Attributes:
        network: the network to train.
        lags: whether the experience comes from an older network than that.
    """

    lags = False

    def __init__(self, policy: Policy) -> None:
        self.network: Any = policy.network
        self._policy = policy

    def next_value_scale(self) -> ValueScale | None:
        """Return the critic's units, for the caller to update with the next round's returns."""
        return self._policy.value_scale

    def run(self, updates: Round, *, is_last: bool, may_use_thread: bool) -> dict[str, float]:
        """Run a round of `updates`, and return the metrics of the newest round that has ended."""
        return updates()

    def state_dict(self) -> dict[str, Any]:
        """Return nothing, as the policy holds all of the state."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Do nothing, as the policy holds all of the state."""


class Lagging(InTurn):
    """A copy of the network learns, in a thread. The actor gets its weights a round later.

    They pass only between rollouts, so a result depends neither on how long a round takes, nor on
    whether it has a thread.
    """

    lags = True

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self.network = deepcopy(policy.network)
        # Values mean something only in the units that they were learned in, so those travel too.
        self._scale = deepcopy(policy.value_scale)
        self._next_scale = self._scale
        self._thread: ThreadPoolExecutor | None = None
        self._running: Future[dict[str, float]] | None = None
        self._metrics: dict[str, float] = {}

    def next_value_scale(self) -> ValueScale | None:
        self._next_scale = deepcopy(self._scale)
        return self._next_scale

    def run(self, updates: Round, *, is_last: bool, may_use_thread: bool) -> dict[str, float]:
        metrics = self._hand_over()
        self._scale = self._next_scale
        if may_use_thread:
            if self._thread is None:  # OpenMP would give a new thread a team for every core
                threads = (torch.get_num_threads(),)
                self._thread = ThreadPoolExecutor(1, "learner", torch.set_num_threads, threads)
            self._running = self._thread.submit(updates)
        else:
            self._metrics = updates()
        return self._hand_over() if is_last else metrics

    def state_dict(self) -> dict[str, Any]:
        """Wait for the round, and return the copy's state. Take it before the optimiser's."""
        self._wait()
        scale = None if self._scale is None else self._scale.state_dict()
        return {"network": self.network.state_dict(), "figures": self._metrics, "scale": scale}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned. The policy must have been restored first."""
        self._wait()
        self.network.load_state_dict(state["network"])
        self._metrics = state["figures"]
        if self._scale is not None and self._policy.value_scale is not None:
            # The first release kept one scale, the learner's, in the policy.
            self._scale.load_state_dict(state.get("scale") or self._policy.value_scale.state_dict())

    def _hand_over(self) -> dict[str, float]:
        self._wait()
        self._policy.network.load_state_dict(self.network.state_dict())
        if self._scale is not None and self._policy.value_scale is not None:
            self._policy.value_scale.load_state_dict(self._scale.state_dict())
        metrics = self._metrics
        self._metrics = {}
        return metrics

    def _wait(self) -> None:
        if self._running is not None:
            self._metrics = self._running.result()
            self._running = None

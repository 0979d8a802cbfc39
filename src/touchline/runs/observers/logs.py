"""The metrics that a run logs, under the Zoo's names."""

import time
from collections import deque
from statistics import fmean
from typing import Any

from touchline.envs.format.step_format import Episode
from touchline.models.evaluation import Evaluation
from touchline.parts.optimise.drivers.native import seconds_compiling
from touchline.runs.observers.infos import without_infos
from touchline.runs.progress import Progress


class Statistics:
    """Holds the algorithm's metrics back until a log is due, and adds recent scores and the speed.

    Args:
        window: how many of the latest episodes the means cover.
        log_interval: the updates or episodes between two logs, or None for no logs.
        in_episodes: whether the interval counts episodes.

    Attributes:
        recent: the episodes in the window.
    """

    def __init__(self, window: int, log_interval: int | None, in_episodes: bool) -> None:
        self.recent: deque[Episode] = deque(maxlen=window)
        self._log_interval = log_interval
        self._in_episodes = in_episodes
        self._counted = 0
        self._held: dict[str, float] = {}
        self._started = time.monotonic()
        self._earlier_seconds = 0.0  # before this start of the run
        self._set_up_seconds = 0.0
        self._compiling_before = seconds_compiling()

    @property
    def seconds(self) -> float:
        """The run's wall time so far, over all of its starts."""
        return time.monotonic() - self._started

    @property
    def mean_reward(self) -> float | None:
        """The mean return of the recent episodes, or None before the first has ended."""
        return fmean(episode.reward for episode in self.recent) if self.recent else None

    def begin(self) -> None:
        """Mark the end of the set-up, just before the first step."""
        self._set_up_seconds += self.seconds - self._earlier_seconds

    def speed(self, steps: int) -> float:
        """Return the steps in a second, leaving out set-up and compiling."""
        seconds = self.seconds - self._seconds_not_training()
        return steps / seconds if seconds > 0 else 0.0

    def update(self, progress: Progress) -> None:
        """Leave in `progress.metrics` what is to be logged at this step, which is often nothing."""
        if not (progress.episodes or progress.learned or progress.figures or progress.is_last):
            return
        if progress.episodes:
            self.recent.extend(without_infos(progress.episodes))
        self._held |= progress.metrics
        counted_before = self._counted
        self._counted += len(progress.episodes) if self._in_episodes else progress.learned
        if self._is_due(counted_before, progress.is_last):
            speed = {"time/fps": self.speed(progress.steps)}
            progress.metrics = self._held | speed | self._episode_metrics()
            self._held = {}
        else:
            progress.metrics = {}

    def close(self) -> None:
        """Do nothing, as no file is held open."""

    def state_dict(self) -> dict[str, Any]:
        """Return the recent episodes, the metrics that wait for a log, and the clocks."""
        return {
            "recent": [vars(episode) for episode in self.recent],
            "counted": self._counted,
            "held": self._held,
            "seconds": self.seconds,
            "set_up_seconds": self._seconds_not_training(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self.recent.clear()
        self.recent.extend(Episode(**episode) for episode in state["recent"])
        self._counted = state["counted"]
        self._held = dict(state["held"])
        self._started = time.monotonic() - state["seconds"]
        self._earlier_seconds = state["seconds"]
        self._set_up_seconds = state.get("set_up_seconds", 0.0)

    def _seconds_not_training(self) -> float:
        return self._set_up_seconds + seconds_compiling() - self._compiling_before

    def _is_due(self, counted_before: int, is_last: bool) -> bool:
        if self._log_interval is None:
            return False
        if is_last and (self._in_episodes or self._held):
            return True
        return self._counted // self._log_interval > counted_before // self._log_interval

    def _episode_metrics(self) -> dict[str, float]:
        if not self.recent:
            return {}
        recent = Evaluation(list(self.recent))
        metrics = {"rollout/ep_len_mean": recent.mean_length}
        for name, value in recent.scores.items():
            kind, slash, side = name.partition("/")
            in_the_zoo = "ep_rew_mean" if kind == "mean_reward" else kind
            metrics[f"rollout/{in_the_zoo}{slash}{side}"] = value
        return metrics

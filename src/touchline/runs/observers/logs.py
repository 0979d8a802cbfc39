"""The figures that a run logs, under the Zoo's names."""

import time
from collections import deque
from statistics import fmean
from typing import Any

from touchline.envs.format.step_format import Episode
from touchline.models.evaluation import mean_by_role
from touchline.parts.optimise.drivers.inductor import seconds_compiling
from touchline.runs.loop import Progress


class Statistics:
    """Lets the newest figures through every `log_interval` updates or episodes, with recent scores and the speed."""

    def __init__(self, window: int, log_interval: int | None, in_episodes: bool) -> None:
        self.recent: deque[Episode] = deque(maxlen=window)
        self._log_interval, self._in_episodes = log_interval, in_episodes
        self._counted = 0
        self._held: dict[str, float] = {}
        self._started = time.monotonic()
        self._earlier_seconds = 0.0  # before this start of the run
        self._set_up_seconds = 0.0
        self._compiling_before = seconds_compiling()

    def begin(self) -> None:
        """Marks the end of the set-up, just before the first step."""
        self._set_up_seconds += self.seconds - self._earlier_seconds

    def speed(self, steps: int) -> float:
        """Returns the steps in a second, leaving out set-up and compiling."""
        seconds = self.seconds - self._seconds_not_training
        return steps / seconds if seconds > 0 else 0.0

    @property
    def _seconds_not_training(self) -> float:
        return self._set_up_seconds + seconds_compiling() - self._compiling_before

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def mean_reward(self) -> float | None:
        return fmean(episode.reward for episode in self.recent) if self.recent else None

    def update(self, progress: Progress) -> None:
        self.recent.extend(progress.episodes)
        self._held |= progress.figures
        before, progress.figures = self._counted, {}
        self._counted += len(progress.episodes) if self._in_episodes else progress.learned
        if self._log_interval is None:
            return
        is_due = self._counted // self._log_interval > before // self._log_interval
        if not (is_due or (progress.is_last and (self._in_episodes or self._held))):
            return
        progress.figures, self._held = self._held, {}
        progress.figures["time/fps"] = self.speed(progress.steps)
        if (mean_reward := self.mean_reward) is not None:
            progress.figures["rollout/ep_rew_mean"] = mean_reward
            progress.figures["rollout/ep_len_mean"] = fmean(
                episode.length for episode in self.recent
            )
        progress.figures |= {
            f"rollout/ep_rew_mean/{role}": mean for role, mean in mean_by_role(self.recent).items()
        }
        if any(episode.success is not None for episode in self.recent):
            progress.figures["rollout/success_rate"] = fmean(
                bool(episode.success) for episode in self.recent
            )

    def close(self) -> None:
        """It holds nothing open."""

    def state_dict(self) -> dict[str, Any]:
        return {
            "recent": [vars(episode) for episode in self.recent],
            "counted": self._counted,
            "held": self._held,
            "seconds": self.seconds,
            "set_up_seconds": self._seconds_not_training,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.recent = deque((Episode(**episode) for episode in state["recent"]), self.recent.maxlen)
        self._counted, self._held = state["counted"], dict(state["held"])
        self._started = time.monotonic() - state["seconds"]
        self._earlier_seconds = state["seconds"]
        self._set_up_seconds = state.get("set_up_seconds", 0.0)

"""Observers that keep records, in the Zoo's formats and under its names."""

import csv
import json
import logging
import os
import time
from collections import defaultdict, deque
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from touchline.envs.step_format import Episode
from touchline.experiment.evaluation import mean_by_role
from touchline.experiment.files import sync
from touchline.experiment.loop import Progress
from touchline.experiment.run_folder import FORMAT_VERSION

_SECONDS_BETWEEN_FLUSHES = 1.0
_SUCCESS = "is_success"

logger = logging.getLogger("touchline")


class Statistics:
    """Lets the newest figures through every `log_interval` updates or episodes, with recent scores and the speed."""

    def __init__(self, window: int, log_interval: int | None, in_episodes: bool) -> None:
        self.recent: deque[Episode] = deque(maxlen=window)
        self._log_interval, self._in_episodes = log_interval, in_episodes
        self._counted = 0
        self._held: dict[str, float] = {}
        self._started = time.monotonic()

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
        progress.figures["time/fps"] = progress.steps / self.seconds
        if (mean_reward := self.mean_reward) is not None:
            progress.figures["rollout/ep_rew_mean"] = mean_reward
            progress.figures["rollout/ep_len_mean"] = fmean(episode.length for episode in self.recent)
        progress.figures |= {f"rollout/ep_rew_mean/{role}": mean for role, mean in mean_by_role(self.recent).items()}
        if any(episode.success is not None for episode in self.recent):
            progress.figures["rollout/success_rate"] = fmean(bool(episode.success) for episode in self.recent)

    def close(self) -> None:
        """It holds nothing open."""

    def state_dict(self) -> dict[str, Any]:
        recent = [vars(episode) for episode in self.recent]
        return {"recent": recent, "counted": self._counted, "held": self._held, "seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.recent = deque((Episode(**episode) for episode in state["recent"]), self.recent.maxlen)
        self._counted, self._held = state["counted"], dict(state["held"])
        self._started = time.monotonic() - state["seconds"]


class MonitorFiles:
    """`<env>.monitor.csv`, a row an episode. The files are not held open, as there may be thousands."""

    def __init__(self, folder: Path, env_name: str, n_envs: int, info_keys: tuple[str, ...] = ()) -> None:
        self._paths = [folder / f"{env}.monitor.csv" for env in range(n_envs)]
        self._started = self._flushed = time.time()
        self._header = json.dumps({"t_start": self._started, "env_id": env_name, "format_version": FORMAT_VERSION})
        self._keys = [key for key in info_keys if key != _SUCCESS]
        self._has_success: bool | None = _SUCCESS in info_keys or None  # if that is open, the first episode tells
        self._rows: dict[int, list[list[Any]]] = defaultdict(list)
        self._sizes = [0] * n_envs  # as far as they are safely on the disk

    def open(self) -> Self:
        """Trims each file to the size in the state, which for a new one is nothing but the header."""
        for path, size in zip(self._paths, self._sizes, strict=True):
            found = path.stat().st_size if path.exists() else 0
            if found < size:
                logger.warning("%s has lost rows since the checkpoint.", path)
                size = path.read_bytes().rfind(b"\n") + 1 if found else 0
            if size and self._has_success is not None:
                os.truncate(path, size)
            else:
                self._write_header(path)
        return self

    def update(self, progress: Progress) -> None:
        self.record(progress.episodes)

    def record(self, episodes: list[Episode]) -> None:
        now = time.time()
        for episode in episodes:
            if self._has_success is None:
                self._has_success = episode.success is not None
                for path in self._paths:
                    self._write_header(path)
            row = [round(episode.reward, 6), episode.length, round(now - self._started, 6)]
            extras = [(episode.extras or {})[key] for key in self._keys]
            self._rows[episode.env].append([*row, *[bool(episode.success)] * self._has_success, *extras])
        if now - self._flushed > _SECONDS_BETWEEN_FLUSHES:
            self._flush()

    def close(self) -> None:
        self._flush()

    def state_dict(self) -> dict[str, Any]:
        self._flush()
        for env, path in enumerate(self._paths):
            if (size := path.stat().st_size) != self._sizes[env]:
                self._sizes[env] = size
                if self._has_success is not None:  # a header alone is written again anyway
                    sync(path)
        seconds = time.time() - self._started
        return {
            "sizes": list(self._sizes),
            "header": self._header,
            "has_success": self._has_success,
            "seconds": seconds,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sizes, self._header, self._has_success = state["sizes"], state["header"], state["has_success"]
        self._started = time.time() - state["seconds"]

    def _write_header(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8") as file:
            file.write(f"#{self._header}\n")
            csv.writer(file, lineterminator="\n").writerow([*"rlt", *[_SUCCESS] * bool(self._has_success), *self._keys])

    def _flush(self) -> None:
        self._flushed = time.time()
        while self._rows:
            env, rows = self._rows.popitem()
            with self._paths[env].open("a", newline="", encoding="utf-8") as file:
                csv.writer(file, lineterminator="\n").writerows(rows)

"""Observers that keep records, in the Zoo's formats and under its names."""

import json
import math
import socket
import time
from collections import defaultdict, deque
from pathlib import Path
from statistics import fmean
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from touchline.envs.step_format import Episode
from touchline.experiment.evaluation import mean_by_role
from touchline.experiment.loop import Progress
from touchline.experiment.run_folder import FORMAT_VERSION

_SECONDS_BETWEEN_FLUSHES = 1.0
_USUAL_EPISODES_BETWEEN_LOGS = 4


class Statistics:
    """Lets the newest figures through every `log_interval` updates or episodes, with recent scores and the speed."""

    def __init__(self, window: int, log_interval: int | None, in_episodes: bool) -> None:
        self.recent: deque[Episode] = deque(maxlen=window)
        usual = _USUAL_EPISODES_BETWEEN_LOGS if in_episodes else 1
        self._log_interval, self._in_episodes = usual if log_interval == -1 else log_interval, in_episodes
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
        if self._counted // self._log_interval == before // self._log_interval and not (
            self._in_episodes and progress.is_last
        ):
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

    def __init__(self, folder: Path, env_name: str, n_envs: int) -> None:
        self._paths = [folder / f"{env}.monitor.csv" for env in range(n_envs)]
        self._started = self._flushed = time.time()
        self._header = json.dumps({"t_start": self._started, "env_id": env_name, "format_version": FORMAT_VERSION})
        self._rows: dict[int, list[str]] = defaultdict(list)
        self._has_success: bool | None = None  # the first episode tells
        self._write_headers()

    def update(self, progress: Progress) -> None:
        self.record(progress.episodes)

    def record(self, episodes: list[Episode]) -> None:
        now = time.time()
        for episode in episodes:
            if self._has_success is None:
                self._has_success = episode.success is not None
                self._write_headers()
            success = f",{bool(episode.success)}" if self._has_success else ""
            row = f"{round(episode.reward, 6)},{episode.length},{round(now - self._started, 6)}{success}\n"
            self._rows[episode.env].append(row)
        if now - self._flushed > _SECONDS_BETWEEN_FLUSHES:
            self._flush()

    def close(self) -> None:
        self._flush()

    def _write_headers(self) -> None:
        for path in self._paths:
            path.write_text(f"#{self._header}\nr,l,t{',is_success' if self._has_success else ''}\n")

    def _flush(self) -> None:
        self._flushed = time.time()
        while self._rows:
            env, rows = self._rows.popitem()
            with self._paths[env].open("a") as file:
                file.writelines(rows)


class TensorBoardFile:
    def __init__(self, folder: Path) -> None:
        name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}"
        self._records = RecordWriter((folder / name).open("ab"))
        self._write(file_version="brain.Event:2")

    def update(self, progress: Progress) -> None:
        if progress.figures:
            figures = progress.figures.items()
            values = [Summary.Value(tag=tag, simple_value=value) for tag, value in figures if not math.isnan(value)]
            self._write(step=progress.steps, summary=Summary(value=values))

    def close(self) -> None:
        self._records.close()

    def _write(self, **content: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **content).SerializeToString())
        self._records.flush()

"""Periodic evaluation during training, and the best model."""

import io
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from touchline.base import seeds
from touchline.base.files import reading, write_whole
from touchline.envs.format.step_format import Episode
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models import model_file
from touchline.models.evaluation import Evaluation, evaluate, mean_by_role, play
from touchline.models.model import Model
from touchline.runs.loop import Progress
from touchline.runs.storage.run_folder import FORMAT_VERSION
from touchline.runs.storage.set_aside import SetAside
from touchline.settings.run_settings import RunSettings

_HISTORY = "evaluations.npz"
_LOG_NAMES = {
    "mean_reward": "eval/mean_reward",
    "mean_length": "eval/mean_ep_length",
    "success_rate": "eval/success_rate",
}


class Evaluator:
    """Evaluates every `eval_freq` steps and at the end. Its envs and its random numbers are its own."""

    def __init__(
        self,
        model: Model,
        pool: ArrayPool,
        settings: RunSettings,
        folder: Path,
        seed: int,
        stopping: Callable[[], bool],
    ) -> None:
        self.history: dict[int, Evaluation] = {}
        self._best: bytes | None = None  # the content of the best model's file
        self._model = model
        self._pool = pool
        self._folder = folder
        self._seed = seed
        self._stopping = stopping
        self._episodes = settings.eval_episodes
        self._period = (
            max(settings.eval_freq // settings.n_envs, 1) * settings.n_envs
        )  # the Zoo's rounding

    def prepare(self, progress: Progress) -> bool:
        """Adds an evaluation, if one is due. False if a signal cut that short."""
        if (
            progress.steps % self._period and not progress.is_last
        ) or progress.steps in self.history:
            return True
        seed = seeds.for_evaluation(self._seed, progress.steps)
        with seeds.borrowing_globals(seed):
            self._pool.reset(seed)
            steps = takewhile(
                lambda _: not self._stopping(), play(self._model, self._pool, None, seed)
            )
            progress.evaluation = evaluate(steps, self._pool.n_envs, self._episodes)
        return len(progress.evaluation.episodes) == self._episodes

    def update(self, progress: Progress) -> None:
        if (result := progress.evaluation) is None:
            return
        if all(result.mean_reward > earlier.mean_reward for earlier in self.history.values()):
            self._best = model_file.save(self._model, self._folder / model_file.BEST_MODEL)
        self.history[progress.steps] = result
        progress.figures |= {
            _LOG_NAMES[key]: value for key, value in result.to_data().items() if key in _LOG_NAMES
        }
        progress.figures |= {
            f"eval/mean_reward/{role}": mean for role, mean in mean_by_role(result.episodes).items()
        }
        self._write_history()

    def close(self) -> None:
        self._pool.close()

    def state_dict(self) -> dict[str, Any]:
        history = [
            [steps, [vars(episode) for episode in result.episodes]]
            for steps, result in self.history.items()
        ]
        return {"history": history, "best": self._best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history = {
            steps: Evaluation([Episode(**e) for e in episodes])
            for steps, episodes in state["history"]
        }
        self._best = state["best"]

    def open(self, aside: SetAside) -> None:
        """Puts its files back as they were in the state. A later best model may never come again."""
        best = self._folder / model_file.BEST_MODEL
        with reading(best):
            is_later = best.exists() and best.read_bytes() != self._best
        if is_later:
            aside.keep([best, self._folder / _HISTORY], "The best model since the checkpoint")
        if self._best is None:
            for name in (model_file.BEST_MODEL, _HISTORY):
                (self._folder / name).unlink(missing_ok=True)
        else:
            write_whole(best, self._best)
            self._write_history()

    def _write_history(self) -> None:
        rounds = [result.episodes for result in self.history.values()]
        arrays: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "timesteps": list(self.history),
            "results": [[episode.reward for episode in episodes] for episodes in rounds],
            "ep_lengths": [[episode.length for episode in episodes] for episodes in rounds],
        }
        if any(episode.success is not None for episodes in rounds for episode in episodes):
            arrays["successes"] = [
                [bool(episode.success) for episode in episodes] for episodes in rounds
            ]
        content = io.BytesIO()
        np.savez(content, **arrays)
        write_whole(self._folder / _HISTORY, content.getvalue())

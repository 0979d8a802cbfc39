"""Evaluates the model during training, and keeps the best one."""

import io
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from touchline.base import seeds
from touchline.base.errors import InputError, did_you_mean
from touchline.base.files import reading, write_whole
from touchline.envs.format.step_format import Episode, Layout
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models import model_file
from touchline.models.evaluation import Evaluation, collect_episodes, play
from touchline.models.locating import BEST_MODEL
from touchline.models.model import Model
from touchline.parts.ranks import current_ranks
from touchline.runs.observers.infos import InfoReader, without_infos
from touchline.runs.observers.inspection import saved_size
from touchline.runs.progress import Progress
from touchline.runs.ranks.messages import all_episodes
from touchline.runs.storage.run_folder import FORMAT_VERSION
from touchline.runs.storage.set_aside import SetAside
from touchline.settings.run_settings import RunSettings

_HISTORY = "evaluations.npz"

logger = logging.getLogger("touchline")


class Evaluator:
    """Evaluates every `eval_freq` steps and at the end, with envs and random numbers of its own.

    Several ranks share out the episodes, and all get the result. Only the first writes.

    Args:
        model: the model in training.
        pool: the evaluation envs, which this closes.
        settings: the run's.
        folder: where the history and the best model go.
        seed: the run's.
        stopping: tells whether a signal has asked the run to stop.

    Attributes:
        history: each evaluation so far, by the step at which it was made.
        infos: the reader of the evaluation envs' infos.
    """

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
        self.infos = InfoReader(pool, settings.log_info, "evaluation")
        self._best: bytes | None = None  # the content of the best model's file
        self._ranks = current_ranks()
        self._model = model
        self._pool = pool
        self._sides = list(model.part_of(pool.layout).sides) if pool.layout.is_team else []
        self._folder = folder
        self._seed = seed
        self._stopping = stopping
        self._episodes = settings.eval_episodes
        self._logged_keys = settings.log_info
        self._best_by = settings.best_by
        # Like the Zoo, round the period down to whole steps of all envs.
        self._period = max(settings.eval_freq // settings.n_envs, 1) * settings.n_envs

    def is_due(self, steps: int) -> bool:
        """Tell whether an evaluation falls on this step, apart from the one at the end."""
        return steps % self._period == 0

    def is_wanted(self, progress: Progress) -> bool:
        """Tell whether the step is yet to get an evaluation."""
        is_due = progress.is_last or self.is_due(progress.steps)
        return is_due and progress.steps not in self.history

    def prepare(self, progress: Progress) -> bool:
        """Add an evaluation to the step, if one is due. Return False if a signal cut it short."""
        if not self.is_wanted(progress):
            return True
        first_env = self._ranks.rank * self._pool.n_envs
        seed = (seeds.for_evaluation(self._seed, progress.steps) + first_env) % 2**32
        with seeds.borrowing_globals(seed):
            progress.evaluation = self._evaluate(seed, progress)
        return len(progress.evaluation.episodes) == self._episodes

    def update(self, progress: Progress) -> None:
        """Log the step's evaluation, if it has one, and save the model if it is the best so far."""
        evaluation = progress.evaluation
        if evaluation is None:
            return
        if not self.history and evaluation.score(self._best_by) is None:
            raise InputError(
                f"best_by: the first evaluation has no {self._best_by}, but only "
                f"{', '.join(evaluation.scores)}. Wins need `is_success` in the env's last info."
            )
        rank = self._rank(evaluation)
        is_best = all(rank > self._rank(earlier) for earlier in self.history.values())
        if is_best and self._ranks.is_first:
            self._best = model_file.save(self._model, self._folder / BEST_MODEL)
        self.history[progress.steps] = replace(
            evaluation, episodes=without_infos(evaluation.episodes)
        )
        progress.metrics["eval/mean_ep_length"] = evaluation.mean_length
        progress.metrics |= {f"eval/{name}": value for name, value in evaluation.scores.items()}
        if self._ranks.is_first:
            self._write_history()

    def open(self, aside: SetAside) -> None:
        """Bring the history and the best model back to the loaded state."""
        best = self._folder / BEST_MODEL
        history = self._folder / _HISTORY
        with reading(best):
            is_later = best.exists() and best.read_bytes() != self._best
        if is_later:  # it may never come again
            aside.keep([best, history], "The best model since the checkpoint")
        if self._best is None:
            best.unlink(missing_ok=True)
            history.unlink(missing_ok=True)
        else:
            write_whole(best, self._best)
            self._write_history()

    def close(self) -> None:
        """Close the evaluation envs."""
        self._pool.close()

    def state_dict(self) -> dict[str, Any]:
        """Return every evaluation's episodes, and the best model's file."""
        history = [
            [steps, [vars(episode) for episode in evaluation.episodes]]
            for steps, evaluation in self.history.items()
        ]
        return {"history": history, "best": self._best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned. The files change only in `open`."""
        self.history = {
            steps: Evaluation([Episode(**episode) for episode in episodes])
            for steps, episodes in state["history"]
        }
        self._best = state["best"]

    def _rank(self, evaluation: Evaluation) -> tuple[float, float]:
        """Win rates are often equal, and then the reward decides: that of the side, if named."""
        _, slash, side = self._best_by.partition("/")
        of_side = evaluation.score(f"mean_reward/{side}") if slash else None
        score = evaluation.score(self._best_by)
        reward = evaluation.mean_reward if of_side is None else of_side
        return -math.inf if score is None else score, reward

    def _evaluate(self, seed: int, progress: Progress) -> Evaluation:
        """Play the episodes of one evaluation, or fewer if a signal comes."""
        self._pool.reset(seed)
        self.infos.reset()
        steps = play(self._model, self._pool, None, seed, is_quiet=True)
        with_infos = map(self.infos.read, self._until_stopped(steps, progress))

        def play_share(share: int) -> list[Episode]:
            return collect_episodes(with_infos, self._pool.n_envs, share).episodes if share else []

        return Evaluation(self._shared_out(self._episodes, play_share))

    def _shared_out(self, games: int, play_share: Callable[[int], list[Episode]]) -> list[Episode]:
        """Play this rank's share of the games, and return those of all ranks."""
        ranks = self._ranks
        own = play_share(len(range(ranks.rank, games, ranks.count)))
        return all_episodes(ranks, own, self._pool.n_envs)

    def _until_stopped(
        self, steps: Iterator[list[Episode]], progress: Progress
    ) -> Iterator[list[Episode]]:
        """Pass on the episodes that each step of the evaluation envs ends, until a signal comes."""
        for episodes in steps:
            if self._stopping() and _fits_in_a_checkpoint(progress):
                return
            yield episodes

    def _write_history(self) -> None:
        """Write the Zoo's file. All of its arrays but `timesteps` are [evaluation, episode]."""
        rounds = [evaluation.episodes for evaluation in self.history.values()]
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
        for key in self._logged_keys:
            arrays[f"info/{key}"] = [
                [(episode.logged or {}).get(key, math.nan) for episode in episodes]
                for episodes in rounds
            ]
        if len(self._sides) > 1:
            arrays |= _arrays_of_sides(rounds, self._sides)
        content = io.BytesIO()
        np.savez(content, **arrays)
        write_whole(self._folder / _HISTORY, content.getvalue())


def _arrays_of_sides(rounds: list[list[Episode]], sides: Iterable[str]) -> dict[str, Any]:
    """Return each side's returns, and its wins once any episode has had a result.

    Evaluations from a checkpoint of 0.1.0 know no sides, and have NaN for both.
    """

    def wins_in(episodes: list[Episode], side: str) -> list[float]:
        knows_sides = any(episode.by_side or episode.wins for episode in episodes)
        return [episode.was_won_by(side) if knows_sides else math.nan for episode in episodes]

    has_results = any(episode.wins for episodes in rounds for episode in episodes)
    arrays = {}
    for side in sides:
        arrays[f"results/{side}"] = [
            [(episode.by_side or {}).get(side, math.nan) for episode in episodes]
            for episodes in rounds
        ]
        if has_results:
            arrays[f"successes/{side}"] = [wins_in(episodes, side) for episodes in rounds]
    return arrays


def _fits_in_a_checkpoint(progress: Progress) -> bool:
    """Tell whether the step can wait in a checkpoint, as it must if its evaluation is cut short."""
    infos = [progress.infos, *(episode.info for episode in progress.episodes)]
    return saved_size(infos) is not None


def check_best_by(settings: RunSettings, layout: Layout | None) -> None:
    """Refuse a `best_by` that does not suit the sides of the evaluation envs, if there are any."""
    best_by = settings.best_by
    if layout is None:
        if best_by not in (RunSettings.model_fields["best_by"].default, "rating"):
            logger.warning("best_by: it has no effect without evaluations. Set eval_freq above 0.")
        return
    if best_by in (*settings.log_info, "rating"):
        return
    kind, slash, side = best_by.partition("/")
    sides = list(layout.sides) if layout.is_team else []
    if len(sides) < 2:
        if slash:
            raise InputError(f"best_by: this env has only one side, so say {kind}, or set `teams`.")
    elif side not in sides and best_by not in ("mean_reward", "success_rate"):
        choices = " or ".join(f"{kind}/{each}" for each in sides)
        raise InputError(
            f"best_by: name one of the sides, as {choices}.{did_you_mean(side, sides)}"
        )

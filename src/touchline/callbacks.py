"""The base class for callbacks, and those that stand for SB3's. See `docs/callbacks.md`."""

import logging
import math
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt, validate_call

from touchline.parts.experience.rollout.steps import Steps
from touchline.runs.observers.callback_list import RunHandle
from touchline.runs.progress import Progress

__all__ = [
    "Callback",
    "CheckpointCallback",
    "StopTrainingOnMaxEpisodes",
    "StopTrainingOnNoModelImprovement",
    "StopTrainingOnRewardThreshold",
]

logger = logging.getLogger("touchline")


class Callback:
    """Watches a run, and may steer it. Override only the methods that you need.

    Attributes:
        run: the run's folder, model and envs, from `on_start` on.
        needs_evaluation: if true, a run without evaluations is refused.
        needs_infos: whether to fetch `progress.infos` and `episode.info` from the envs. Left as
            None, they are fetched if you have written an `on_step`. False saves their copying.
    """

    run: RunHandle
    needs_evaluation = False
    needs_infos: bool | None = None

    def __init__(self, verbose: int = 0) -> None:
        """Keep `verbose`, as SB3's callbacks do. A subclass need not call this."""
        self.verbose = verbose

    def on_start(self, run: RunHandle) -> None:
        """Prepare for the first step. In a resumed run, this comes before `load_state_dict`."""
        self.run = run

    def on_step(self, progress: Progress) -> bool | None:
        """See one step of all envs, after any update that it led to. False ends the run."""

    def on_rollout(self, batch: Steps) -> None:
        """See a rollout before advantages are computed, and perhaps change `batch.rewards`.

        Its columns are tensors [time, row, ...], where a row is one agent in one env. Each group
        of a team has a rollout of its own, and `batch.group` is that group's name.
        """

    def on_end(self) -> None:
        """Clean up. This is called however the run ends, short of a kill."""

    def state_dict(self) -> Any:
        """Return what a checkpoint should keep: numbers, text and arrays, in lists and dicts."""

    def load_state_dict(self, state: Any) -> None:
        """Go on from what `state_dict` returned."""


class CheckpointCallback(Callback):
    """Saves the model at regular steps, as `<name_prefix>_<steps>_steps.safetensors`.

    Args:
        save_freq: the period. As in SB3, a step of all envs together counts as one.
        save_path: the folder.
        name_prefix: the start of each file's name.
        save_replay_buffer: whether to save the replay buffer beside each model.
        save_vecnormalize: either way the normalisation is saved, since a model holds it.
        verbose: above 1, each file is logged.
    """

    @validate_call
    def __init__(
        self,
        save_freq: PositiveInt,
        save_path: Path,
        name_prefix: str = "rl_model",
        save_replay_buffer: bool = False,
        save_vecnormalize: bool = False,
        verbose: int = 0,
    ) -> None:
        self._period = save_freq
        self._folder = save_path
        self._prefix = name_prefix
        self._saves_replay = save_replay_buffer
        self._verbose = verbose

    def on_step(self, progress: Progress) -> None:
        """Save the model, if that is due."""
        if progress.steps % (self._period * self.run.n_envs):
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        ending = f"{progress.steps}_steps.safetensors"
        path = self._folder / f"{self._prefix}_{ending}"
        self.run.save_model(path)
        if self._saves_replay:
            self.run.save_replay_buffer(self._folder / f"{self._prefix}_replay_buffer_{ending}")
        if self._verbose > 1:
            logger.info("Saved %s.", path)


class _Stopping(Callback):
    verbose: int

    def _stop(self, reason: str) -> bool:
        """Log the reason if `verbose`, and return the answer that ends the run."""
        if self.verbose:
            logger.info("Stopping: %s.", reason)
        return False


class StopTrainingOnRewardThreshold(_Stopping):
    """Ends the run once an evaluation's mean reward reaches `reward_threshold`."""

    needs_evaluation = True

    @validate_call
    def __init__(self, reward_threshold: float, verbose: int = 0) -> None:
        self.verbose = verbose
        self._threshold = reward_threshold

    def on_step(self, progress: Progress) -> bool:
        """Return False if this step's evaluation has reached the threshold."""
        evaluation = progress.evaluation
        if evaluation is not None and evaluation.mean_reward >= self._threshold:
            return self._stop("an evaluation has reached the threshold")
        return True


class StopTrainingOnMaxEpisodes(_Stopping):
    """Ends the run after `max_episodes` times `n_envs` training episodes in all, as in SB3."""

    @validate_call
    def __init__(self, max_episodes: PositiveInt, verbose: int = 0) -> None:
        self.verbose = verbose
        self._max_episodes = max_episodes
        self._episodes = 0

    def on_step(self, progress: Progress) -> bool:
        """Count this step's episodes, and return False if they reach the limit."""
        self._episodes += len(progress.episodes)
        if self._episodes >= self._max_episodes * self.run.n_envs:
            return self._stop("all episodes have been played")
        return True

    def state_dict(self) -> dict[str, Any]:
        """Return the count of episodes."""
        return {"episodes": self._episodes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self._episodes = state["episodes"]


class StopTrainingOnNoModelImprovement(_Stopping):
    """Ends the run when the evaluations have stopped improving.

    Args:
        max_no_improvement_evals: how many in a row may pass without a new best. One more ends it.
        min_evals: how many at the start do not count against the run.
        verbose: whether to log the reason.
    """

    needs_evaluation = True

    @validate_call
    def __init__(
        self,
        max_no_improvement_evals: NonNegativeInt,
        min_evals: NonNegativeInt = 0,
        verbose: int = 0,
    ) -> None:
        self.verbose = verbose
        self._patience = max_no_improvement_evals
        self._min_evals = min_evals
        self._best = -math.inf
        self._seen = 0
        self._stale = 0  # evaluations in a row without a new best

    def on_step(self, progress: Progress) -> bool:
        """Return False if this step's evaluation is one too many without a new best."""
        if progress.evaluation is None:
            return True
        score = progress.evaluation.mean_reward
        self._seen += 1
        if score > self._best or self._seen <= self._min_evals:
            self._stale = 0
        else:
            self._stale += 1
        self._best = max(self._best, score)
        if self._stale > self._patience:
            return self._stop("the evaluations have stopped improving")
        return True

    def state_dict(self) -> dict[str, Any]:
        """Return the best score and the counts of evaluations."""
        return {"best": self._best, "seen": self._seen, "stale": self._stale}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self._best = state["best"]
        self._seen = state["seen"]
        self._stale = state["stale"]

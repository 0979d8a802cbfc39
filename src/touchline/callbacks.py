"""The base class for callbacks, and those that stand for SB3's. `docs/python.md` describes the protocol."""

import logging
import math
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt, validate_call

from touchline.runs.loop import Progress
from touchline.runs.observers.callback_list import RunHandle

__all__ = [
    "Callback",
    "CheckpointCallback",
    "StopTrainingOnMaxEpisodes",
    "StopTrainingOnNoModelImprovement",
    "StopTrainingOnRewardThreshold",
]

logger = logging.getLogger("touchline")


class Callback:
    """Every method may be left as it is."""

    run: RunHandle
    needs_evaluation = False

    def on_start(self, run: RunHandle) -> None:
        """Before the first step; in a resumed run too, and before `load_state_dict`."""
        self.run = run

    def on_step(self, progress: Progress) -> bool | None:
        """After each step of the envs. False ends the run."""

    def on_end(self) -> None:
        """However the run ends, short of a kill."""

    def state_dict(self) -> Any:
        """What a checkpoint should keep."""

    def load_state_dict(self, state: Any) -> None:
        """Takes that back."""


class CheckpointCallback(Callback):
    """Saves a model every `save_freq` steps of all envs. Each holds its normalisation, so that is always saved."""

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
        self._period, self._folder, self._prefix = save_freq, save_path, name_prefix
        self._saves_replay, self._verbose = save_replay_buffer, verbose

    def on_step(self, progress: Progress) -> None:
        if progress.steps % (self._period * self.run.n_envs) == 0:
            self._folder.mkdir(parents=True, exist_ok=True)
            ending = f"{progress.steps}_steps.safetensors"
            self.run.save_model(path := self._folder / f"{self._prefix}_{ending}")
            if self._saves_replay:
                self.run.save_replay_buffer(self._folder / f"{self._prefix}_replay_buffer_{ending}")
            if self._verbose > 1:
                logger.info("Saved %s.", path)


class _Stopping(Callback):
    verbose: int

    def _goes_on(self, is_over: bool, reason: str) -> bool:
        if is_over and self.verbose:
            logger.info("Stopping: %s.", reason)
        return not is_over


class StopTrainingOnRewardThreshold(_Stopping):
    needs_evaluation = True

    @validate_call
    def __init__(self, reward_threshold: float, verbose: int = 0) -> None:
        self._threshold, self.verbose = reward_threshold, verbose

    def on_step(self, progress: Progress) -> bool:
        is_reached = (
            progress.evaluation is not None and progress.evaluation.mean_reward >= self._threshold
        )
        return self._goes_on(is_reached, "an evaluation has reached the threshold")


class StopTrainingOnMaxEpisodes(_Stopping):
    """As in SB3, the limit is for each env, and counts as a total over them."""

    @validate_call
    def __init__(self, max_episodes: PositiveInt, verbose: int = 0) -> None:
        self._most, self._episodes, self.verbose = max_episodes, 0, verbose

    def on_step(self, progress: Progress) -> bool:
        self._episodes += len(progress.episodes)
        return self._goes_on(
            self._episodes >= self._most * self.run.n_envs, "all episodes have been played"
        )

    def state_dict(self) -> dict[str, Any]:
        return {"episodes": self._episodes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._episodes = state["episodes"]


class StopTrainingOnNoModelImprovement(_Stopping):
    """Stops after more than `max_no_improvement_evals` in a row without a new best, once `min_evals` have passed."""

    needs_evaluation = True

    @validate_call
    def __init__(
        self,
        max_no_improvement_evals: NonNegativeInt,
        min_evals: NonNegativeInt = 0,
        verbose: int = 0,
    ) -> None:
        self._patience, self._grace, self.verbose = max_no_improvement_evals, min_evals, verbose
        self._best, self._seen, self._stale = -math.inf, 0, 0

    def on_step(self, progress: Progress) -> bool:
        if progress.evaluation is None:
            return True
        score, self._seen = progress.evaluation.mean_reward, self._seen + 1
        self._stale = 0 if score > self._best or self._seen <= self._grace else self._stale + 1
        self._best = max(self._best, score)
        return self._goes_on(self._stale > self._patience, "the evaluations have stopped improving")

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best, "seen": self._seen, "stale": self._stale}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best, self._seen, self._stale = state["best"], state["seen"], state["stale"]

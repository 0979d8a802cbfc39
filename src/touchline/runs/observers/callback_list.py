"""Users' callbacks as one observer of the loop."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

from touchline.base.errors import InputError
from touchline.envs.format.step_format import Episode
from touchline.models.model import Model
from touchline.parts.experience.feed import Feed
from touchline.parts.experience.rollout.steps import Steps
from touchline.parts.ranks import current_ranks
from touchline.runs.observers.callback_checks import (
    defines,
    gather_callbacks,
    needs_infos,
    runs_on_every_rank,
)
from touchline.runs.observers.infos import as_number
from touchline.runs.observers.inspection import attribute_fingerprints
from touchline.runs.progress import Progress
from touchline.settings.run_settings import RunSettings


@dataclass(frozen=True)
class RunHandle:
    """What a callback may know of its run, and do to it.

    Attributes:
        path: the run folder.
        model: the model in training.
        n_envs: the number of training envs.
        save_model: writes the model to a path.
        save_replay_buffer: writes the replay buffer to a path, if the algorithm has one.
        call: `call(name, *args, **kwargs)` calls a method of each training env, or reads an
            attribute, and returns the list of results.
    """

    path: Path
    model: Model
    n_envs: int
    save_model: Callable[[Path], object]
    save_replay_buffer: Callable[[Path], None]
    call: Callable[..., list[Any]]


class CallbackList:
    """Runs the callbacks that the settings name, and then those that were handed in.

    Attributes:
        names: the class name of each.
        stopped_by: the name of the one that has ended the run, if any has.
        forgotten: what callbacks knew at the checkpoint and have lost, in sentences.
        asks_for_infos: whether a callback of another rank's needs infos.
    """

    def __init__(self, settings: RunSettings, given: Sequence[Any], algo: str) -> None:
        self._callbacks = gather_callbacks(settings, given, algo)
        if not current_ranks().is_first:
            self._callbacks = list(filter(runs_on_every_rank, self._callbacks))
        self.asks_for_infos = False
        self.names = [type(callback).__name__ for callback in self._callbacks]
        self.stopped_by: str | None = None
        self.forgotten: list[str] = []
        self._stepping = [each for each in self._callbacks if hasattr(each, "on_step")]
        self._has_started = False
        self._first_fingerprints: list[dict[str, int]] = []

    @property
    def needs_infos(self) -> bool:
        """Whether any callback may read `progress.infos` or `episode.info`."""
        return self.asks_for_infos or any(map(needs_infos, self._callbacks))

    def hook_into(self, feeds: Mapping[str, Feed]) -> None:
        """Have each group's rollouts shown to the callbacks that define `on_rollout`."""
        for callback in self._callbacks:
            if defines(callback, "on_rollout"):
                for group, feed in feeds.items():
                    feed.rollout_hooks.append(_rollout_hook(callback, group))

    def start(self, run: RunHandle) -> None:
        """Call each `on_start`, and note the attributes that the callbacks then have."""
        self._has_started = True
        for callback in self._callbacks:
            if hasattr(callback, "needs_evaluation") and not hasattr(callback, "run"):
                callback.run = run  # a subclass's `on_start` may not call that of Callback
        self._call_each("on_start", run)
        self._first_fingerprints = [attribute_fingerprints(each) for each in self._callbacks]

    def update(self, progress: Progress) -> None:
        """Call each `on_step`, unless a callback has already ended the run."""
        if self.stopped_by is not None or not self._stepping:
            return
        if progress.infos is None:
            _mark_infos_as_absent(progress)
        for callback in self._stepping:
            answer = callback.on_step(progress)
            if answer is not None and not answer:
                self.stopped_by = type(callback).__name__
            if progress.metrics:
                progress.metrics = _as_numbers(progress.metrics, type(callback).__name__)

    def close(self) -> None:
        """Call each `on_end`, if the callbacks were started and have not been closed."""
        if self._has_started:
            self._has_started = False
            self._call_each("on_end")

    def state_dict(self) -> dict[str, Any]:
        """Return each callback's state, or where it gives none, what has changed in it."""
        states = self._call_each("state_dict")
        unsaved = [
            self._changed_attributes(index) if state is None else {}
            for index, state in enumerate(states)
        ]
        return {
            "stopped_by": self.stopped_by,
            "names": self.names,
            "states": states,
            "unsaved": unsaved,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Give each callback the state of the one that had its name."""
        self.stopped_by = state["stopped_by"]
        unmatched = list(state["names"])
        for index, name in enumerate(self.names):
            if name not in unmatched:
                continue
            saved_index = unmatched.index(name)
            unmatched[saved_index] = None
            own_state = state["states"][saved_index]
            if own_state is not None:
                self._callbacks[index].load_state_dict(own_state)
            elif "unsaved" in state:  # checkpoints of 0.1.0 lack it
                self._note_losses(index, state["unsaved"][saved_index])

    def _changed_attributes(self, index: int) -> dict[str, int]:
        """Return the fingerprints of a callback's attributes that have changed since its start."""
        first = self._first_fingerprints[index]
        current = attribute_fingerprints(self._callbacks[index])
        return {name: mark for name, mark in current.items() if first.get(name) != mark}

    def _note_losses(self, index: int, unsaved: dict[str, int]) -> None:
        """Note the attributes in which a callback differs from the one in the checkpoint."""
        first = self._first_fingerprints[index]
        # Removed from the first fingerprints, they count as changed at the next checkpoint too.
        lost = [name for name, mark in unsaved.items() if first.pop(name, None) != mark]
        if lost:
            self.forgotten.append(
                f"the callback {self.names[index]} has no state_dict(), "
                f"and has lost its {', '.join(lost)}"
            )

    def _call_each(self, method: str, *args: Any) -> list[Any]:
        """Return each callback's answer, with None for one that lacks the method."""
        return [
            getattr(callback, method)(*args) if hasattr(callback, method) else None
            for callback in self._callbacks
        ]


class _AbsentInfo:
    """Stands for infos that were not fetched, so that reading them cannot pass for finding none."""

    def _refuse(self, *args: Any) -> NoReturn:
        raise InputError(
            "A callback read an info, and none had asked for those. "
            "Set `needs_infos = True` in its class."
        )

    __getitem__ = __iter__ = __len__ = __contains__ = get = keys = values = items = _refuse

    def __repr__(self) -> str:
        return "<not fetched: set needs_infos = True>"


_ABSENT: Any = _AbsentInfo()


def _mark_infos_as_absent(progress: Progress) -> None:
    def marked(episodes: list[Episode]) -> list[Episode]:
        return [replace(episode, info=_ABSENT) for episode in episodes]

    progress.infos = _ABSENT
    progress.episodes = marked(progress.episodes)
    if progress.evaluation is not None:
        episodes = marked(progress.evaluation.episodes)
        progress.evaluation = replace(progress.evaluation, episodes=episodes)


def _as_numbers(metrics: dict[str, Any], callback_name: str) -> dict[str, float]:
    """Return the metrics as floats, and blame the callback for any that is not a number."""
    numbers = {}
    for name, value in metrics.items():
        number = value if type(value) is float else as_number(value)
        if number is None:
            raise InputError(
                f"{callback_name} has set the metric {name!r} to {reprlib.repr(value)}, "
                "which is not one number."
            )
        numbers[name] = number
    return numbers


def _rollout_hook(callback: Any, group: str) -> Callable[[Steps], None]:
    @wraps(callback.on_rollout)  # so that an error about the rewards names the callback
    def hook(batch: Steps) -> None:
        vars(batch)["group"] = group  # plain assignment is kept for the batch's columns
        answer = callback.on_rollout(batch)
        if answer is not None and answer is not batch and answer is not True:
            raise InputError(
                f"{type(callback).__name__}.on_rollout must return nothing. "
                "Assign new rewards to `batch.rewards`, and end a run from on_step."
            )

    return hook

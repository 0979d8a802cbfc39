"""Users' callbacks as one observer of the loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from touchline.base.errors import InputError
from touchline.base.references import import_object
from touchline.models.model import Model
from touchline.runs.loop import Progress
from touchline.runs.observers.attributes import fingerprints
from touchline.settings.run_settings import RunSettings
from touchline.settings.zoo_names import SB3_PACKAGES


@dataclass(frozen=True)
class RunHandle:
    """What a callback may know of its run, and do to it."""

    path: Path
    model: Model
    n_envs: int
    save_model: Callable[[Path], object]
    save_replay_buffer: Callable[[Path], None]
    call: Callable[..., list[Any]]


class CallbackList:
    """Those that the settings name, and then those that were handed in."""

    def __init__(self, settings: RunSettings, given: Sequence[Any] = ()) -> None:
        self.stopped_by: str | None = None
        named = [
            _build(path, arguments)
            for entry in settings.callback
            for path, arguments in entry.items()
        ]
        for callback in given:
            if isinstance(callback, type):
                raise InputError(
                    f"callbacks takes objects, and {callback.__name__} is a class. Call it."
                )
            _require_callback(type(callback))
        self._callbacks, self._started = [*named, *given], False
        self._at_the_start: list[dict[str, int]] = []  # the fingerprints of each one's attributes
        self.forgotten: list[str] = []  # what callbacks knew at the checkpoint, and have lost
        self.names = [type(callback).__name__ for callback in self._callbacks]
        for name, callback in zip(self.names, self._callbacks, strict=True):
            if getattr(callback, "needs_evaluation", False) and settings.eval_freq <= 0:
                raise InputError(
                    f"{name} watches the evaluations, and eval_freq has turned them off."
                )

    def start(self, run: RunHandle) -> None:
        self._started = True
        self._call_each("on_start", run)
        self._at_the_start = [fingerprints(callback) for callback in self._callbacks]

    def update(self, progress: Progress) -> None:
        if self.stopped_by is None:
            for callback in self._callbacks:
                if (answer := callback.on_step(progress)) is not None and not answer:
                    self.stopped_by = type(callback).__name__

    def close(self) -> None:
        if self._started:
            self._call_each("on_end")

    def state_dict(self) -> dict[str, Any]:
        states = self._call_each("state_dict")
        unsaved = [
            self._changed(index) if state is None else {} for index, state in enumerate(states)
        ]
        return {
            "stopped_by": self.stopped_by,
            "names": self.names,
            "states": states,
            "unsaved": unsaved,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Each callback gets the state of the one that had its name."""
        self.stopped_by = state["stopped_by"]
        unmatched = list(state["names"])
        for own, (name, callback) in enumerate(zip(self.names, self._callbacks, strict=True)):
            if name not in unmatched:
                continue
            index = unmatched.index(name)
            unmatched[index] = None
            if state["states"][index] is not None:
                callback.load_state_dict(state["states"][index])
            elif "unsaved" in state:  # 0.1.0 did not look
                self._compare(own, state["unsaved"][index])

    def _changed(self, index: int) -> dict[str, int]:
        """Returns the fingerprints of the attributes that have changed since the run began."""
        now, before = fingerprints(self._callbacks[index]), self._at_the_start[index]
        return {name: mark for name, mark in now.items() if before.get(name) != mark}

    def _compare(self, index: int, unsaved: dict[str, int]) -> None:
        # Dropped, they count as changed at the next checkpoint too.
        now = {name: self._at_the_start[index].pop(name, None) for name in unsaved}
        if lost := [name for name in unsaved if now[name] != unsaved[name]]:
            self.forgotten.append(
                f"the callback {self.names[index]} has no state_dict(), and has lost its {', '.join(lost)}"
            )

    def _call_each(self, method: str, *args: Any) -> list[Any]:
        return [
            getattr(each, method)(*args) if hasattr(each, method) else None
            for each in self._callbacks
        ]


def _build(path: str, arguments: dict[str, Any]) -> Any:
    kind = import_object(path)
    _require_callback(kind)
    try:
        return kind(**arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"callback {path}: {error}") from error


def _require_callback(kind: Any) -> None:
    name = getattr(kind, "__name__", kind)
    if any(
        base.__module__.partition(".")[0] in SB3_PACKAGES for base in getattr(kind, "__mro__", ())
    ):
        raise InputError(
            f"The callback {name} is written against SB3's BaseCallback, which is not supported. "
            "The nearest is touchline.callbacks.Callback, whose on_step(progress) stands for _on_step()."
        )
    if not (isinstance(kind, type) and hasattr(kind, "on_step")):
        raise InputError(f"The callback {name} must be a class with a method on_step(progress).")

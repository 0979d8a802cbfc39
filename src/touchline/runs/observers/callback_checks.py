"""Builds a run's callbacks, finds out what each needs, and refuses those that cannot work."""

from collections.abc import Sequence
from typing import Any

from touchline.algorithms import ALGORITHMS, find_algorithm
from touchline.base.errors import InputError
from touchline.base.references import import_object
from touchline.settings.run_settings import RunSettings
from touchline.settings.zoo.names import SB3_PACKAGES

_OUR_CALLBACKS = "touchline.callbacks"
_SB3_METHODS = {
    "_on_step": "on_step(progress)",
    "_on_training_start": "on_start(run)",
    "_on_rollout_end": "on_rollout(batch)",
    "_on_training_end": "on_end()",
}


def gather_callbacks(settings: RunSettings, given: Sequence[Any], algo: str) -> list[Any]:
    """Return the callbacks that the settings name, and then those that were handed in."""
    named = [
        _build(path, arguments) for entry in settings.callback for path, arguments in entry.items()
    ]
    for callback in given:
        _require_callback_object(callback)
    callbacks = [*named, *given]
    for callback in callbacks:
        _require_fit(callback, settings, algo)
    return callbacks


def defines(callback: Any, method: str) -> bool:
    """Tell whether the user wrote this method, and did not inherit it from one of our classes."""
    found = getattr(callback, method, None)
    return found is not None and getattr(found, "__module__", None) != _OUR_CALLBACKS


def runs_on_every_rank(callback: Any) -> bool:
    """Tell whether it must see each rank's rollouts. Any other runs on rank 0 alone."""
    return defines(callback, "on_rollout")


def needs_infos(callback: Any) -> bool:
    """Follow the callback's `needs_infos`. Without one, any `on_step` of a user's may read them."""
    declared = getattr(callback, "needs_infos", None)
    return defines(callback, "on_step") if declared is None else bool(declared)


def _build(path: str, arguments: dict[str, Any]) -> Any:
    kind = import_object(path)
    _require_callback_class(kind)
    try:
        return kind(**arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"callback {path}: {error}") from error


def _require_callback_object(callback: Any) -> None:
    if isinstance(callback, type):
        raise InputError(f"callbacks takes objects, and {callback.__name__} is a class. Call it.")
    _require_callback_class(type(callback))


def _require_callback_class(kind: Any) -> None:
    name = getattr(kind, "__name__", kind)
    packages = [base.__module__.partition(".")[0] for base in getattr(kind, "__mro__", ())]
    if any(package in SB3_PACKAGES for package in packages):
        raise InputError(
            f"The callback {name} is written against SB3's BaseCallback, which is not supported. "
            "The nearest is touchline.callbacks.Callback, whose on_step(progress) stands for "
            "_on_step()."
        )
    for theirs, ours in _SB3_METHODS.items():
        if hasattr(kind, theirs) and not _is_called(theirs, kind):
            raise InputError(f"Nothing calls {name}.{theirs}, which is SB3's name. Write {ours}.")
    has_a_method = hasattr(kind, "on_step") or hasattr(kind, "on_rollout")
    if not (isinstance(kind, type) and has_a_method):
        raise InputError(
            f"The callback {name} must be a class with a method on_step(progress) or "
            "on_rollout(batch)."
        )


def _is_called(method: str, kind: Any) -> bool:
    """Tell whether any method of the class names this one."""
    members = [member for base in kind.__mro__ for member in vars(base).values()]
    return any(method in each.__code__.co_names for each in members if hasattr(each, "__code__"))


def _require_fit(callback: Any, settings: RunSettings, algo: str) -> None:
    """Refuse a callback that waits for something which this run will never give it."""
    name = type(callback).__name__
    if getattr(callback, "needs_evaluation", False) and settings.eval_freq <= 0:
        raise InputError(f"{name} watches the evaluations, and eval_freq has turned them off.")
    if defines(callback, "on_rollout") and not find_algorithm(algo).traits.rollouts:
        others = [each for each, record in ALGORITHMS.items() if record.traits.rollouts]
        raise InputError(
            f"{name} has on_rollout, and {algo} collects no rollouts. Use {', '.join(others)}, "
            "or change the rewards in a training_wrapper."
        )

"""Brings a run back to the state in a checkpoint, and records whether that is exact."""

from typing import Any

from touchline.base.errors import InputError, RunError
from touchline.models.locating import FINAL_MODEL
from touchline.runs.observers.group import Observers
from touchline.runs.storage.run_folder import SUMMARY, read_summary
from touchline.runs.training.exactness import DriverWatch, changes_of_facts, changes_of_objects
from touchline.runs.training.going_back import set_aside_what_came_later
from touchline.runs.training.setup import Setup


def restore(setup: Setup, observers: Observers, saved: dict[str, Any]) -> DriverWatch:
    """Load the state `saved`. No file changes until all of it fits.

    Returns:
        What finds out, at the first update, whether the driver is still the same.
    """
    lost_in_learning = _restore_learning(setup, saved)
    drivers = DriverWatch(setup.loop, read_summary(setup.path))
    lost_in_observers = _restore_observers(setup, observers, saved["observers"])
    reasons = [
        *changes_of_facts(saved["platform"], setup.spec, setup.loop),
        *lost_in_learning,
        *changes_of_objects(setup.spec, setup.journal.notes),
        *lost_in_observers,
    ]
    set_aside_what_came_later(setup.path, saved, observers.curves.own_files(), setup.aside)
    _train_on_if_stretched(setup, saved["n_timesteps"])
    setup.journal.add_resume(setup.loop.model.steps, reasons)
    return drivers


def _restore_learning(setup: Setup, saved: dict[str, Any]) -> list[str]:
    """Restore the envs, the algorithm and the replay, and say what did not come back."""
    try:
        reasons = setup.env_calls.repeat(saved.get("env_calls"), saved["loop"]["pool"]["envs"])
        lost_envs = setup.loop.load_state_dict(saved["loop"])
        setup.checkpoints.continue_from(saved)
    except RunError:
        raise
    except (LookupError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The checkpoint does not fit the env or network as they are now: {error!r}"
        ) from error
    if lost_envs:
        reasons.append(
            f"envs {lost_envs} did not return to their saved state, so their episodes are cut short"
        )
    if setup.loop.pool.has("resume_doubt"):
        reasons += filter(None, dict.fromkeys(setup.loop.pool.call("resume_doubt")))
    if names := setup.loop.lost_attributes:
        reasons.append(f"the algorithm's {', '.join(names)} could not be restored")
    return reasons


def _restore_observers(setup: Setup, observers: Observers, state: dict[str, Any]) -> list[str]:
    """Restore the logs, the evaluations and the callbacks, and say what did not come back."""
    reasons = []
    names = state["callbacks"]["names"]
    if names != setup.callbacks.names:
        reasons.append(f"the callbacks were {names} and are {setup.callbacks.names}")
    observers.load_state_dict(state)
    return [*reasons, *setup.callbacks.forgotten, *observers.losses()]


def _train_on_if_stretched(setup: Setup, earlier_total: int) -> None:
    loop = setup.loop
    if loop.n_timesteps <= max(earlier_total, loop.model.steps):
        return
    if loop.finished:
        setup.aside.keep([setup.path / FINAL_MODEL, setup.path / SUMMARY], "The finished model")
    loop.finished = False
    setup.callbacks.stopped_by = None

"""Brings a run back to the state in a checkpoint, and records whether that is exact."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from touchline.base.errors import InputError, RunError
from touchline.models.locating import FINAL_MODEL
from touchline.runs.observers.group import Observers
from touchline.runs.ranks.dealing import deal_again
from touchline.runs.storage.checkpoints import ranks_in
from touchline.runs.storage.run_folder import SUMMARY, read_summary
from touchline.runs.training.exactness import DriverWatch, changes_of_facts, changes_of_objects
from touchline.runs.training.going_back import set_aside_what_came_later
from touchline.runs.training.setup import Setup


def restore(
    setup: Setup,
    observers: Observers,
    saved: dict[str, Any],
    running_callbacks: Callable[[], AbstractContextManager[None]],
) -> DriverWatch:
    """Load the state `saved`. No file changes until all of it fits.

    The callbacks get their states inside `running_callbacks`.

    Returns:
        What finds out, at the first update, whether the driver is still the same.
    """
    lost_in_learning = _restore_learning(setup, saved)
    drivers = DriverWatch(setup.loop, read_summary(setup.path))
    with running_callbacks():
        lost_in_observers = _restore_observers(setup, observers, saved)
    reasons = [
        *changes_of_facts(saved["platform"], setup.spec, setup.loop),
        *lost_in_learning,
        *changes_of_objects(setup.spec, setup.journal.notes),
        *lost_in_observers,
    ]
    if observers.curves is not None:  # only rank 0 writes
        set_aside_what_came_later(setup.path, saved, observers.curves.own_files(), setup.aside)
    _train_on_if_stretched(setup, saved["n_timesteps"])
    setup.journal.add_resume(setup.loop.model.steps, reasons)
    return drivers


def _restore_learning(setup: Setup, saved: dict[str, Any]) -> list[str]:
    """Restore the envs, the algorithm and the replay, and say what did not come back."""
    lost_envs = []
    try:
        if ranks_in(saved) == setup.loop.ranks.count:
            reasons = setup.env_calls.repeat(saved.get("env_calls"), saved["loop"]["pool"]["envs"])
            lost_envs = setup.loop.load_state_dict(saved["loop"])
            setup.checkpoints.continue_from(saved)
        else:
            calls = saved.get("env_calls")
            reasons = setup.env_calls.repeat(calls and calls | {"changed_in_episode": []}, [])
            reasons.append(deal_again(setup.loop, saved, setup.path))
            setup.checkpoints.begin_new_deal(saved)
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


def _restore_observers(setup: Setup, observers: Observers, saved: dict[str, Any]) -> list[str]:
    """Restore the logs, the evaluations and the callbacks, and say what did not come back."""
    reasons = []
    state = saved["observers"]
    ranks = setup.loop.ranks
    is_own = ranks_in(saved) == ranks.count
    if not is_own and "infos" in state:  # the episodes that were under way are gone
        state = state | {"infos": state["infos"] | {"reported": None}}
    names = state["callbacks"]["names"]
    if names != setup.callbacks.names and (is_own or ranks.is_first):
        reasons.append(f"the callbacks were {names} and are {setup.callbacks.names}")
    observers.load_state_dict(state)
    return [*reasons, *setup.callbacks.forgotten, *observers.losses()]


def _train_on_if_stretched(setup: Setup, earlier_total: int) -> None:
    loop = setup.loop
    if loop.n_timesteps <= max(earlier_total, loop.model.steps):
        return
    if loop.finished and loop.ranks.is_first:
        setup.aside.keep([setup.path / FINAL_MODEL, setup.path / SUMMARY], "The finished model")
    loop.finished = False
    setup.callbacks.stopped_by = None

"""Writes a run's checkpoints and its replay. `restoring.py` reads a checkpoint back."""

from pathlib import Path
from typing import Any

from touchline.models import model_file
from touchline.runs.loop import Loop
from touchline.runs.observers.group import Observers
from touchline.runs.progress import Progress
from touchline.runs.spec import RunSpec
from touchline.runs.storage.state_file import save_state
from touchline.runs.training.exactness import facts_of
from touchline.runs.training.setup import Setup


def steps_between_kept(spec: RunSpec) -> int | None:
    """Return `save_freq` as the Zoo rounds it, to whole steps of all envs."""
    if spec.options.save_freq is None:
        return None
    n_envs = spec.settings.run.n_envs
    return max(spec.options.save_freq // n_envs, 1) * n_envs


def state_of(setup: Setup, observers: Observers, pending: Progress | None) -> dict[str, Any]:
    """Return the whole state. `pending` is a step that has been taken, and not yet observed."""
    loop = setup.loop
    return {
        "loop": loop.state_dict(),
        "observers": observers.state_dict(),
        "pending": None if pending is None else pending.to_data(),
        "n_timesteps": loop.n_timesteps,
        "platform": facts_of(setup.spec, loop),
        "env_calls": setup.env_calls.state_dict(),
        "ranks": loop.ranks.count,
    }


def write_checkpoint(setup: Setup, state: dict[str, Any]) -> None:
    """Write what `state_of` has just returned, with the model."""
    loop = setup.loop
    steps = loop.model.steps
    period = steps_between_kept(setup.spec)
    keep = period is not None and steps > 0 and steps % period == 0
    setup.checkpoints.write(state, model_file.contents(loop.model), steps, keep)


def save_replay(loop: Loop, path: Path) -> None:
    """Write the algorithm's replays as one file, if it has any."""
    states = [{"store": each.store.state_dict(), **each.state_dict()} for each in loop.replays]
    if states:
        others = {"other_replays": states[1:]} if states[1:] else {}
        save_state(states[0] | others, Path(path))

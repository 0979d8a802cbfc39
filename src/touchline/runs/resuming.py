"""Opens a run's folder again, for training to go on in it."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from touchline.base.errors import InputError
from touchline.envs.recipe import EnvFactory
from touchline.models.locating import FINAL_MODEL, checkpoints_in
from touchline.models.model import Model
from touchline.parts.hardware import choose_device
from touchline.runs.assembly.recorded import recorded_spec
from touchline.runs.identity.marks import NOTE
from touchline.runs.ranks.launching import follow, lead
from touchline.runs.ranks.links import USUAL_TIMEOUT
from touchline.runs.ranks.places import Place, launched_place
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec
from touchline.runs.storage.checkpoints import newest_whole
from touchline.runs.storage.record import read_notes, read_record
from touchline.runs.storage.run_folder import RunFolder, read_summary
from touchline.runs.training import Training
from touchline.runs.training.going_back import require_little_lost
from touchline.runs.training.setup import Reopened

logger = logging.getLogger("touchline")


def reopen(
    path: Path,
    n_timesteps: int | None = None,
    env: str | EnvFactory | None = None,
    trust: Iterable[str] = (),
    callbacks: Sequence[Any] = (),
    patience: float = 0,
    stop_request: StopRequest | None = None,
    *,
    eval_env: str | EnvFactory | None = None,
    algo: str | type | None = None,
    trained_model: Model | None = None,
    marks: dict[str, Any] | None = None,
    place: Place | None = None,
    command: str | None = None,
    **options: Any,
) -> Training:
    """Return the run in `path`, ready to go on from its newest whole checkpoint.

    `env`, `eval_env` and `algo` stand in for what the record cannot name. `trained_model` is the
    model in memory that the run starts from, if it has not begun. `patience` is the seconds to
    wait for another process to let go of the run. `options` replace the recorded ones. `marks`
    are those of `RunSpec`, and `place` and `command` those of `lead`.
    """
    recorded = read_record(path)["options"]
    place = place or launched_place(options.get("ranks", recorded.get("ranks")))
    if place is not None and place.rank > 0:
        objects: dict[str, Any] = {"env": env, "eval_env": eval_env, "algo": algo}
        return follow(place, callbacks, stop_request, trust=tuple(trust), **objects)
    if place is not None:  # rank 0 of the launch before may be waiting behind a dead link
        patience = 2 * (recorded.get("rank_timeout") or USUAL_TIMEOUT)
    notes = read_notes(path)  # before a lock is put into what may be no run
    with ExitStack() as on_failure:
        folder = on_failure.enter_context(RunFolder(path, patience))
        spec = recorded_spec(path, tuple(trust), env, eval_env, algo)
        recorded_device = spec.options.device
        spec = replace(_with_options(spec, options), marks=marks)
        missing_device = None
        if "device" not in options and checkpoints_in(path) and not _is_usable(recorded_device):
            # A run that has begun goes on where it can, and records the difference.
            missing_device = recorded_device
            spec = spec.with_options(device="auto")

        saved = _newest_state(path, spec.options.device, recorded_device)
        if saved is None and "trained_model" in notes.get(NOTE, {}):
            spec = _starting_from(spec, trained_model, path)
        if n_timesteps is not None:
            spec = _stretched(spec, n_timesteps, saved["steps"] if saved else 0)
        reopened = Reopened(folder, saved, missing_device)
        training = lead(spec, callbacks, reopened, stop_request, place, command)
        on_failure.pop_all()
    return training


def is_finished(path: Path, n_timesteps: int | None = None) -> bool:
    """Tell whether a resume, to that total, would have nothing to do."""
    summary = read_summary(path)
    total = read_record(path)["settings"].get("n_timesteps")
    if summary.get("status") != "finished" or not (path / FINAL_MODEL).exists():
        return False
    if n_timesteps not in (None, total):
        return False
    if summary.get("stopped_by"):
        return True
    return isinstance(total, int) and summary.get("steps", 0) >= total


def _with_options(spec: RunSpec, options: dict[str, Any]) -> RunSpec:
    needs_workers = options.get("env_timeout") or options.get("restart_workers")
    if needs_workers and spec.options.vec_env == "dummy":
        options = options | {"vec_env": "auto"}
    return spec.with_options(**options)


def _is_usable(device: str) -> bool:
    try:
        choose_device(device)
    except InputError:
        return False
    return True


def _newest_state(path: Path, device_name: str, recorded_device: str) -> dict[str, Any] | None:
    """Return the state to go on from, or None if the run has not begun."""
    device = choose_device(device_name)
    saved, faults = newest_whole(path, None if str(device) == recorded_device else device)
    require_little_lost(path, saved, faults)
    if saved is not None:
        for fault in faults:
            checkpoint = checkpoints_in(path)[saved["steps"]]
            logger.warning("%s Falling back to %s.", fault, checkpoint.name)
    return saved


def _starting_from(spec: RunSpec, model: Model | None, path: Path) -> RunSpec:
    if model is None:
        raise InputError(
            f"{path} was to start from a model in memory, and ended before its first checkpoint. "
            "Start it again with trained_agent=."
        )
    return replace(spec, trained_model=model)


def _scheduled(spec: RunSpec, progress: float) -> dict[str, float]:
    """Return the value of each schedule, the sides' included, at a share of the run."""
    values = dict(spec.settings.algorithm.by_progress(progress))
    for name, side in spec.settings.sides.items():
        own = side.settings.algorithm.by_progress(progress)
        values |= {f"{name}'s {key}": value for key, value in own.items()}
    return values


def _stretched(spec: RunSpec, n_timesteps: int, steps: int) -> RunSpec:
    """Raise the run's total, and say how its schedules jump at `steps`."""
    stretched = spec.with_settings({"n_timesteps": n_timesteps}, "-n")
    before = spec.settings.run.n_timesteps
    total = stretched.settings.run.n_timesteps
    if total < before:
        raise InputError(
            f"-n is the run's total, and can only be raised: it is {before:,} already."
        )
    if total > before:
        old = _scheduled(spec, steps / before)
        new = _scheduled(spec, steps / total)
        jumps = "".join(
            f"; {name} jumps from {old[name]:.3g} to {new[name]:.3g}"
            for name in old
            if old[name] != new[name]
        )
        logger.warning("The total rises from %s to %s steps%s.", f"{before:,}", f"{total:,}", jumps)
    return stretched

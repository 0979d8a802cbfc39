"""Opens a run's folder again, for training to go on in it."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from touchline.base.errors import InputError
from touchline.envs.recipe import EnvFactory
from touchline.models.model_file import FINAL_MODEL
from touchline.parts.hardware import choose_device
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec, recorded_spec
from touchline.runs.storage.checkpoints import checkpoints_in, newest_whole
from touchline.runs.storage.going_back import require_little_lost
from touchline.runs.storage.record import read_notes, read_record
from touchline.runs.storage.run_folder import RunFolder, read_summary
from touchline.runs.training import Training

logger = logging.getLogger("touchline")


def reopen(
    path: Path,
    n_timesteps: int | None = None,
    env: str | EnvFactory | None = None,
    trust: Iterable[str] = (),
    callbacks: Sequence[Any] = (),
    patience: float = 0,
    stop_request: StopRequest | None = None,
    **options: Any,
) -> Training:
    """`patience` is the seconds to wait for another process to let go of the run."""
    read_notes(path)  # before a lock is put into what may be no run
    with ExitStack() as on_failure:
        folder = on_failure.enter_context(RunFolder(path, patience))
        spec = recorded_spec(path, env, trust)
        recorded_device = spec.options.device
        needs_workers = spec.options.vec_env == "dummy" and (
            options.get("env_timeout") or options.get("restart_workers")
        )
        spec = spec.with_options(**options, **({"vec_env": "auto"} if needs_workers else {}))
        missing_device = None
        try:
            device = choose_device(spec.options.device)
        except InputError:  # a run that has begun goes on where it can, and records the difference
            if "device" in options or not checkpoints_in(path):
                raise
            missing_device, device = recorded_device, choose_device("auto")
            spec = spec.with_options(device="auto")
        saved, faults = newest_whole(path, None if str(device) == recorded_device else device)
        require_little_lost(path, saved, faults)
        if saved is not None:
            for fault in faults:
                logger.warning(
                    "%s Falling back to %s.", fault, checkpoints_in(path)[saved["steps"]].name
                )
        if n_timesteps is not None:
            spec = _stretched(spec, n_timesteps, saved["steps"] if saved else 0)
        training = Training(spec, callbacks, folder, saved, stop_request, missing_device)
        on_failure.pop_all()
    return training


def is_finished(path: Path, n_timesteps: int | None = None) -> bool:
    """Whether a resume, to that total, would have nothing to do."""
    summary, total = read_summary(path), read_record(path)["settings"].get("n_timesteps")
    if (
        summary.get("status") != "finished"
        or n_timesteps not in (None, total)
        or not (path / FINAL_MODEL).exists()
    ):
        return False
    return bool(summary.get("stopped_by")) or (
        isinstance(total, int) and summary.get("steps", 0) >= total
    )


def _stretched(spec: RunSpec, total: int, steps: int) -> RunSpec:
    stretched, before = (
        spec.with_settings({"n_timesteps": total}, "-n"),
        spec.settings.run.n_timesteps,
    )
    total, settings = stretched.settings.run.n_timesteps, spec.settings.algorithm
    if total < before:
        raise InputError(
            f"-n is the run's total, and can only be raised: it is {before:,} already."
        )
    if total > before:
        earlier = settings.by_progress(steps / before)
        later = settings.by_progress(steps / total)
        values = {name: (earlier[name], later[name]) for name in earlier}
        jumps = "".join(
            f"; {name} jumps from {old:.3g} to {new:.3g}"
            for name, (old, new) in values.items()
            if old != new
        )
        logger.warning("The total rises from %s to %s steps%s.", f"{before:,}", f"{total:,}", jumps)
    return stretched

"""Guards a run that has been further than the checkpoint from which it is to go on."""

import json
import shlex
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from touchline.base.errors import InputError
from touchline.base.files import Unreadable, reading
from touchline.models.locating import (
    BEST_MODEL,
    CHECKPOINTS,
    FINAL_MODEL,
    REPLAY_BUFFER,
    checkpoints_in,
)
from touchline.runs.storage.checkpoints import PARTS, files_after, parts_after
from touchline.runs.storage.record import CONFIG, RECORD
from touchline.runs.storage.run_folder import SUMMARY, read_summary
from touchline.runs.storage.set_aside import SetAside

# A shorter run that is unfinished just goes back, so that a sweep needs no one's help.
_SECONDS_WORTH_ASKING_ABOUT = 600
_OWN_FILES = (
    RECORD,
    CONFIG,
    SUMMARY,
    "evaluations.npz",
    "*.monitor.csv",
    FINAL_MODEL,
    BEST_MODEL,
    REPLAY_BUFFER,
    f"{CHECKPOINTS}/*.safetensors",
    f"{PARTS}/*/{CHECKPOINTS}/*.safetensors",
)


def require_little_lost(folder: Path, saved: dict[str, Any] | None, faults: list[str]) -> None:
    """Refuse to go back over most of a run. `faults` say why later checkpoints will not do."""
    summary = read_summary(folder)
    if saved is None:
        if faults:
            raise InputError("\n".join(["No checkpoint is whole.", *faults, _ways_on(folder)]))
        has_model = any((folder / name).exists() for name in (FINAL_MODEL, BEST_MODEL))
        if summary.get("steps") or has_model:
            raise InputError(f"{folder / CHECKPOINTS} holds no checkpoint. {_ways_on(folder)}")
        return
    had_finished = summary.get("status") == "finished"
    reached = max(checkpoints_in(folder))
    if had_finished:
        reached = max(reached, summary.get("steps", 0))
    is_long = summary.get("wall_seconds", 0) > _SECONDS_WORTH_ASKING_ABOUT
    if 2 * saved["steps"] < reached and (had_finished or is_long):
        lines = [
            *(faults or [f"{folder / CHECKPOINTS} has lost its last checkpoint."]),
            f"Resuming would go back from step {reached:,} to step {saved['steps']:,}.",
            _ways_on(folder),
        ]
        if not had_finished:
            lines.append("To go back all the same, move the later checkpoints out of the run.")
        raise InputError("\n".join(lines))


def set_aside_what_came_later(
    folder: Path, saved: dict[str, Any], curves: list[Path], aside: SetAside
) -> None:
    """If anything was saved after `saved`, keep a copy of the whole run, and clear that away."""
    later = files_after(folder, saved)
    if _steps_of(folder / FINAL_MODEL) > saved["steps"]:
        later += [folder / FINAL_MODEL, folder / REPLAY_BUFFER]
    if later:
        own = [path for pattern in _OWN_FILES for path in folder.glob(pattern)]
        aside.keep([*own, *curves], "The run as it was")
    for path in (*later, *parts_after(folder, saved["steps"])):
        path.unlink(missing_ok=True)


def _ways_on(folder: Path) -> str:
    checkpoints = reversed(checkpoints_in(folder).values())
    models = [folder / FINAL_MODEL, folder / BEST_MODEL, *checkpoints]
    model = next((path for path in models if _steps_of(path)), None)
    start = f"`touchline train -i {shlex.quote(str(model))}`" if model else "`touchline train -i`"
    return f"Nothing was changed. Put the files back, or start a new run from a model with {start}."


def _steps_of(model: Path) -> int:
    """Return the steps of the model in a file, or 0 if that is missing or damaged."""
    try:
        with reading(model):
            model.open("rb").close()
        with safe_open(model, "np") as file:
            return int(json.loads(file.metadata()["touchline_model"])["steps"])
    except Unreadable:
        raise
    except (FileNotFoundError, SafetensorError, LookupError, TypeError, ValueError):
        return 0

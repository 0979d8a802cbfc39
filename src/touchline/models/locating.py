"""Which file holds the model that a path means: in a run folder, Touchline's or the Zoo's."""

import re
from pathlib import Path

from touchline.base.errors import InputError, did_you_mean
from touchline.interop.sb3.zoo_folder import ZooFolder

FINAL_MODEL = "model.safetensors"
BEST_MODEL = "best_model.safetensors"
REPLAY_BUFFER = "replay_buffer.safetensors"
CHECKPOINTS = "checkpoints"

_CHECKPOINT_NAME = re.compile(r"(?:rolling|step)-(\d+)\.safetensors")


def locate(path: Path, best: bool = False, checkpoint: int | str | None = None) -> Path:
    """Return the model file that `path` is, or the one that is wanted from its run folder.

    That is the final model, or the `best`, or that of a `checkpoint` by its steps or as "last".
    """
    as_a_zip = Path(f"{path}.zip")
    if not path.exists() and as_a_zip.is_file():  # SB3 finds a zip without its suffix
        path = as_a_zip
    if not path.exists():
        nearby = [other.name for other in path.parent.glob("*")]
        hint = did_you_mean(path.name, nearby)
        raise InputError(f"There is no run folder or model file at {path}.{hint}")

    if path.is_dir():
        if checkpoint is not None and not best:
            return _checkpoint_in(path, checkpoint)
        return _model_in(path, best)
    is_the_best = path.stem == Path(BEST_MODEL).stem
    if checkpoint is not None or (best and not is_the_best):
        raise InputError(
            f"{path} is one model file. "
            "To load a run's best model or a checkpoint, give its folder."
        )
    return path


def checkpoints_in(run_folder: Path) -> dict[int, Path]:
    """Return a run's checkpoints by their steps, from the oldest."""
    found = []
    for path in run_folder.glob(f"{CHECKPOINTS}/*"):
        if match := _CHECKPOINT_NAME.fullmatch(path.name):
            found.append((int(match[1]), path))
    return dict(sorted(found))


def runs_below(folder: Path) -> str:
    """Return a sentence, after a space, for someone who has named a folder too high up.

    It is empty if the folder holds no runs.
    """
    if (folder / "study.json").exists():
        return (
            " It is a study: its runs are in trial_<N>, "
            "and the same `touchline tune` goes on with it."
        )
    patterns = ("*/config.yml", "*/*.zip", "*/*/config.yml", "*/*/*.zip")
    runs = [file.parent for pattern in patterns for file in folder.glob(pattern)]
    if not runs:
        return ""
    nearest = min(runs, key=lambda run: (len(run.parts), run))
    return f" Name a run inside it, such as {nearest}."


def _checkpoint_in(folder: Path, checkpoint: int | str) -> Path:
    zoo = ZooFolder.around(folder)
    files = zoo.checkpoints() if zoo else checkpoints_in(folder)
    steps = max(files, default=0) if checkpoint == "last" else checkpoint
    if steps not in files:
        raise InputError(
            f"{folder} has no checkpoint at '{checkpoint}'. It has these steps: {list(files)}."
        )
    return files[int(steps)]


def _model_in(folder: Path, best: bool) -> Path:
    zoo = ZooFolder.around(folder)
    final_file = zoo.final_model if zoo else folder / FINAL_MODEL
    best_file = zoo.best_model if zoo else folder / BEST_MODEL
    file = best_file if best else final_file
    if file.exists():
        return file
    hint = ""
    if best_file.exists():
        hint += " It has a best model: pass --load-best."
    if checkpoints_in(folder):
        hint += " It has checkpoints: resume it, or pass --load-last-checkpoint."
    raise InputError(f"{folder} holds no {file.name}.{hint or runs_below(folder)}")

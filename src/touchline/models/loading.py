"""Loading a model from its file or its run folder, Touchline's or the Zoo's."""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

from touchline.base.errors import InputError
from touchline.base.files import reading
from touchline.envs.format.step_format import SOLO
from touchline.envs.recipe import EnvFactory, EnvRecipe
from touchline.interop.env_choice import EnvChoice, StoredRecipe, layout_of
from touchline.interop.sb3.archive import is_zip
from touchline.interop.sb3.reader import import_zip
from touchline.models import model_file
from touchline.models.locating import FINAL_MODEL, checkpoints_in, locate
from touchline.models.model import Model
from touchline.models.moving import fitted_to
from touchline.parts.hardware import choose_device

logger = logging.getLogger("touchline")


def load(
    path: str | os.PathLike[str],
    *,
    best: bool = False,
    checkpoint: int | Literal["last"] | None = None,
    trust: str | Iterable[str] = (),
    device: str = "cpu",
    seed: int = 0,
    env: str | EnvFactory | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    algo: str | type | None = None,
) -> Model:
    """Return the model in a file or a run folder, Touchline's or the Zoo's.

    With `env` or `env_kwargs`, the env is made once to see that it fits, and shared policies move
    to its agents. Otherwise it need not be installed.

    Args:
        path: the file, or the folder, of which the final model is the usual one.
        best: take the run's model that evaluated best.
        checkpoint: take the model of the run's checkpoint at these steps, or of the "last".
        trust: the modules of your own that the file may import.
        device: where the network runs.
        seed: for sampled actions.
        env: an id or a function that takes the place of the model's env, under its wrappers.
        env_kwargs: arguments for the env, on top of the stored ones.
        algo: the class of your own algorithm, in place of the one that the file names.
    """
    choice = EnvChoice.checked(env, env_kwargs)
    file = locate(Path(path), best, checkpoint)
    model = load_for(file, choice, trust, device, seed, algo=algo)
    return for_its_env(model) if choice.changes_the_env else model


def for_its_env(model: Model) -> Model:
    """Make the model's env once, and return the model for that env's agents, or refuse it."""
    return fitted_to(model, layout_of(model.recipe(), model.needs))


def load_for(
    path: Path,
    env: EnvChoice | str | None,
    trust: str | Iterable[str],
    device: str = "cpu",
    seed: int = 0,
    statistics: str | None = None,
    to_train_in: EnvRecipe | None = None,
    algo: str | type | None = None,
) -> Model:
    """Load a model whose env is changed by `env`, and leave it to the caller to see that it fits.

    That env, the VecNormalize file `statistics` and the env `to_train_in` say what an SB3 zip
    leaves open. The other arguments are those of `load`.
    """
    choice = env if isinstance(env, EnvChoice) else EnvChoice(env)
    trusted = [trust] if isinstance(trust, str) else list(trust)
    file = locate(path)
    with reading(file):  # safetensors calls every file that it cannot open missing
        file.open("rb").close()

    if is_zip(file):
        if algo is not None:
            raise InputError(f"{file} is an SB3 zip, which tells its algorithm. Leave algo out.")
        imported = import_zip(file, choice, trusted, choose_device(device), statistics, to_train_in)
        model = Model(imported.algo, {SOLO: imported.policy}, imported.recipe, seed, is_team=False)
        model.steps = imported.steps
        return model

    stored = model_file.read(file, trusted, choose_device(device), algo)
    recipe = StoredRecipe(partial(EnvChoice.over, stored=stored.env, trusted=trusted), choice)
    model = Model(stored.algo, stored.policies, recipe, seed, stored.is_team, stored.sides)
    model.side_algos = stored.side_algos
    model.opponents = stored.opponents
    model.is_from_self_play = stored.is_from_self_play
    model.steps = stored.steps
    model.joined_agents = stored.joined_agents
    model.had_eval_env = _had_eval_env(file.parent)
    _warn_if_outdated(file, model.steps)
    return model


def _had_eval_env(folder: Path) -> bool:
    """Ask the record of the run around a model. The model itself needs no record."""
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        return json.loads((folder / "run.json").read_bytes()).get("eval_env") is not None
    return False


def _warn_if_outdated(file: Path, steps: int) -> None:
    if file.name != FINAL_MODEL:
        return
    latest = max(checkpoints_in(file.parent), default=0)
    if latest > steps:
        logger.warning(
            "%s is from step %s, and its run has since reached %s. "
            "Resume the run, or pass --load-last-checkpoint.",
            file,
            steps,
            latest,
        )

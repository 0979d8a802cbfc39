"""A run folder made from the Zoo's, or from an SB3 zip."""

import logging
import shutil
from pathlib import Path

import safetensors.numpy

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError
from touchline.base.files import write_json, write_whole
from touchline.envs.recipe import EnvRecipe
from touchline.interop.env_choice import EnvChoice
from touchline.interop.sb3.archive import is_zip
from touchline.interop.sb3.zoo_folder import ZooFolder
from touchline.models import model_file
from touchline.models.loading import load_for
from touchline.models.locating import BEST_MODEL, FINAL_MODEL, locate
from touchline.models.model import Model
from touchline.runs.storage.platform_facts import versions
from touchline.runs.storage.run_folder import FORMAT_VERSION, SUMMARY

ZOO_FACTS = "zoo.json"

logger = logging.getLogger("touchline")


def import_run(
    source: Path,
    output: Path,
    env: EnvChoice | str | None,
    trust: list[str],
    statistics: str | None,
) -> Model:
    """Make the run folder `output`, and return its final model.

    Of a whole Zoo folder, the best model and the logs come too. `statistics` is the path of a
    VecNormalize file, for a zip that has none beside it.
    """
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} is in use. Give --output a new or empty folder.")
    final = locate(source)
    zoo = ZooFolder.around(source if source.is_dir() else final)
    if not is_zip(final):
        raise InputError(f"{source} is neither a Zoo run folder nor an SB3 zip.")
    whole_run = zoo if source.is_dir() else None

    files = {FINAL_MODEL: final}
    if whole_run is not None and whole_run.best_model.exists():
        files[BEST_MODEL] = whole_run.best_model
    models = {
        name: load_for(file, env, trust, statistics=statistics) for name, file in files.items()
    }
    _write_models(models, output)
    model = models[FINAL_MODEL]
    _warn_of_normalisation(model, len(models) > 1, is_bare=zoo is None and statistics is None)
    if zoo is not None:
        _warn_if_unplayable(model)

    if whole_run is None:
        trained_in = model.recipe()
    else:
        _copy_history(source, whole_run, output)
        # The logs tell of the env that it was trained in, whichever it is to play.
        trained_in = EnvRecipe(whole_run.arguments["env"])
    summary = {
        "format_version": FORMAT_VERSION,
        "status": "imported",
        "algo": model.algo,
        "env": trained_in.name,
        "steps": model.steps,
        "seed": None if zoo is None else zoo.arguments.get("seed"),
        "versions": versions(),
    }
    write_json(output / SUMMARY, summary)
    return model


def _write_models(models: dict[str, Model], output: Path) -> None:
    contents = {
        name: safetensors.numpy.save(*model_file.contents(model)) for name, model in models.items()
    }
    output.mkdir(parents=True, exist_ok=True)  # only now, so that a refusal leaves nothing behind
    for name, content in contents.items():
        write_whole(output / name, content)


def _copy_history(source: Path, zoo: ZooFolder, output: Path) -> None:
    """Copy the logs, and store the settings, for the report."""
    for log in (*source.glob("*monitor.csv"), *source.glob("evaluations.npz")):
        shutil.copyfile(log, output / log.name)
    facts = {
        "format_version": FORMAT_VERSION,
        "settings": zoo.settings,
        "trained_agent": zoo.arguments.get("trained_agent") or None,
    }
    write_json(output / ZOO_FACTS, facts)


def _warn_of_normalisation(model: Model, has_best: bool, is_bare: bool) -> None:
    """Warn of statistics that may be wrong. A zip `is_bare` if it came without any."""
    is_normalised = any(policy.pipeline.moments for policy in model.policies.values())
    if is_normalised and has_best:
        logger.warning(
            "The Zoo keeps only the final normalisation, "
            "so the best model has that one, as it has there."
        )
    if is_bare and find_algorithm(model.algo).traits.replay:
        logger.warning(
            "This zip does not tell whether it was trained with VecNormalize. "
            "If so, pass --vecnormalize."
        )


def _warn_if_unplayable(model: Model) -> None:
    try:
        model.require_fit()
    except Exception as error:  # an old env's package can fail in any way
        logger.warning("The model predicts and exports, but cannot play its own env. %s", error)

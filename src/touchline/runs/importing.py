"""A run folder made from the Zoo's, or from an SB3 zip."""

import logging
import shutil
from pathlib import Path

import safetensors.numpy

from touchline.base.errors import InputError
from touchline.base.files import write_json, write_whole
from touchline.envs.recipe import EnvRecipe
from touchline.interop.env_choice import EnvChoice
from touchline.interop.sb3.archive import is_zip
from touchline.interop.sb3.zoo_folder import ZooFolder
from touchline.models import model_file
from touchline.models.model import Model
from touchline.runs.storage.platform_facts import versions
from touchline.runs.storage.run_folder import FORMAT_VERSION

ZOO_FACTS = "zoo.json"

logger = logging.getLogger("touchline")


def import_run(
    source: Path,
    output: Path,
    env: EnvChoice | str | None,
    trust: list[str],
    statistics: str | None,
) -> Model:
    """Returns the final model. Of a whole folder, the best model and the logs come too."""
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} is in use. Give --output a new or empty folder.")
    final = model_file.locate(source)
    zoo = ZooFolder.around(source if source.is_dir() else final)
    if not is_zip(final):
        raise InputError(f"{source} is neither a Zoo run folder nor an SB3 zip.")
    is_whole_run = zoo is not None and source.is_dir()
    files = {model_file.FINAL_MODEL: final}
    if zoo and is_whole_run and zoo.best_model.exists():
        files[model_file.BEST_MODEL] = zoo.best_model
    models = {
        name: model_file.load_for(file, env, trust, statistics=statistics)
        for name, file in files.items()
    }
    contents = {
        name: safetensors.numpy.save(*model_file.contents(model)) for name, model in models.items()
    }
    output.mkdir(parents=True, exist_ok=True)  # only now, so that a refusal leaves nothing behind
    for name, content in contents.items():
        write_whole(output / name, content)
    for log in (
        (*source.glob("*monitor.csv"), *source.glob("evaluations.npz")) if is_whole_run else ()
    ):
        shutil.copyfile(log, output / log.name)

    model = models[model_file.FINAL_MODEL]
    is_normalised = any(policy.pipeline.moments for policy in model.policies.values())
    if is_normalised and len(models) > 1:
        logger.warning(
            "The Zoo keeps only the final normalisation, so the best model has that one, as it has there."
        )
    if zoo is None and statistics is None and model.algo not in ("ppo", "a2c", "ppo_lstm"):
        logger.warning(
            "This zip does not tell whether it was trained with VecNormalize. If so, pass --vecnormalize."
        )
    if zoo is not None:
        _warn_if_unplayable(model)
    # The logs tell of the env that it was trained in, whichever it is to play.
    trained_in = EnvRecipe(zoo.arguments["env"]) if zoo and is_whole_run else model.recipe()
    facts = {
        "algo": model.algo,
        "env": trained_in.name,
        "steps": model.steps,
        "seed": zoo and zoo.arguments.get("seed"),
    }
    if zoo is not None and is_whole_run:  # for the report
        start = {"trained_agent": zoo.arguments.get("trained_agent") or None}
        write_json(
            output / ZOO_FACTS,
            {"format_version": FORMAT_VERSION, "settings": zoo.settings, **start},
        )
    write_json(
        output / "summary.json",
        {"format_version": FORMAT_VERSION, "status": "imported", **facts, "versions": versions()},
    )
    return model


def _warn_if_unplayable(model: Model) -> None:
    try:
        model.require_fit()
    except Exception as error:  # an old env's package can fail in any way
        logger.warning("The model predicts and exports, but cannot play its own env. %s", error)

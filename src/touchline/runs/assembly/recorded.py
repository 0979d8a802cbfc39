"""Makes a run's spec again from its record, under the trust rule."""

from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from touchline.algorithms import admit, admit_stored
from touchline.algorithms.protocol.record import label_of
from touchline.base.errors import InputError
from touchline.base.references import require_trust
from touchline.envs.recipe import EnvFactory
from touchline.envs.wrappers.entries import require_trusted_functions
from touchline.envs.wrappers.paths import import_factory
from touchline.runs.options import RunOptions
from touchline.runs.spec import RunSpec, settings_in
from touchline.runs.storage.record import CONFIG, RECORD, read_record
from touchline.settings import per_team
from touchline.settings.entries import sole_entry
from touchline.settings.players import modules_of
from touchline.settings.resolve import differing, resolve


def recorded_spec(
    folder: Path,
    trust: tuple[str, ...],
    env: str | EnvFactory | None = None,
    eval_env: str | EnvFactory | None = None,
    algo: str | type | None = None,
) -> RunSpec:
    """Return the spec of the run in `folder`.

    `env`, `eval_env` and `algo` stand in for the recorded ones, which a record cannot always name.
    """
    record = read_record(folder)
    record["algo"] = _algorithm(record["algo"], algo, trust)
    if env is None:
        env = _env(record["env"], "env", trust)
    if eval_env is not None and not record.get("eval_env"):
        raise InputError(
            "This run evaluates on its own env, and goes on as it began. Leave eval_env out."
        )
    if eval_env is None and record.get("eval_env"):
        eval_env = _env(record["eval_env"], "eval_env", trust)
    own = {"seed": record["seed"], "trained_agent": record["trained_agent"], "trust": trust}
    try:
        per_team.admit_algorithms(record["settings"], partial(admit_stored, trust=trust))
        settings = settings_in(folder, record)
        options = RunOptions(**record["options"] | own)
    except (LookupError, TypeError, ValidationError) as error:
        raise InputError(f"{folder / RECORD} is damaged: {error!r}") from error
    spec = RunSpec(record["algo"], env, settings, options, eval_env)
    require_trusted_functions(spec.training_recipe().wrappers, trust)
    require_trust(modules_of(settings.run.players), trust)
    if (folder / CONFIG).exists():
        _require_unedited(spec, folder / CONFIG)
    return spec


def _algorithm(recorded: str, given: str | type | None, trust: tuple[str, ...]) -> str:
    if given is None:
        return admit_stored(recorded, trust)
    name = admit(given)
    # A class may have moved, as from a notebook into a file. Its code is compared later.
    if label_of(name) != label_of(recorded):
        raise InputError(
            f"This run is of {recorded}, and not of {name}. "
            "To go on with another algorithm, start a new run with train(..., trained_agent=path)."
        )
    return name


def _env(source: dict[str, Any], argument: str, trust: tuple[str, ...]) -> str | EnvFactory:
    """Return the id or the function that a record names as its `argument`."""
    if source["factory"]:
        return import_factory(source["factory"], trust)
    if source["id"] is None:
        raise InputError(
            f"This run's {argument} came from a lambda or a local function. "
            f"In Python, pass it as {argument}=."
        )
    return source["id"]


def _require_unedited(spec: RunSpec, config: Path) -> None:
    written = resolve(spec.algo, sole_entry(config), {}).to_data()
    # The total is left out, as a kill may fall between the writing of the two files.
    changed = [key for key in differing(spec.settings.to_data(), written) if key != "n_timesteps"]
    if changed:
        raise InputError(
            f"{config} has been edited ({', '.join(changed)}), but a run goes on with the settings "
            "that it began with. Undo that, or start a new run from this one with "
            "`touchline train -i`."
        )

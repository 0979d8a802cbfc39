"""All that a run is made from, and its record in the run's folder."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from touchline.base.errors import InputError
from touchline.base.files import write_json, write_whole
from touchline.base.processes import usable_cores
from touchline.base.references import import_object, module_of, require_trust
from touchline.envs.pool.array_pool import count_workers
from touchline.envs.recipe import EnvFactory, EnvRecipe
from touchline.envs.wrappers.entries import require_trusted_functions
from touchline.parts.hardware import choose_device
from touchline.runs.options import RunOptions
from touchline.runs.storage.record import FORMAT_VERSION, RECORD, read_record
from touchline.settings.entries import Entry, sole_entry
from touchline.settings.resolve import ResolvedSettings, differing, resolve, revised, varied

CONFIG = "config.yml"


@dataclass(frozen=True)
class RunSpec:
    algo: str
    env: str | EnvFactory
    settings: ResolvedSettings
    options: RunOptions

    def recipe(self, eval_env: bool = False) -> EnvRecipe:
        run = self.settings.run
        kwargs = (
            run.eval_env_kwargs if eval_env and run.eval_env_kwargs is not None else run.env_kwargs
        )
        return EnvRecipe(self.env, kwargs, run.wrappers, self.options.gym_packages)

    def workers(self, n_envs: int) -> int:
        options = self.options
        # Only a worker can be timed out or restarted.
        vec_env = "subproc" if options.guards_envs else options.vec_env
        workers = count_workers(self.recipe(), n_envs, vec_env, options.workers)
        return workers if options.workers else self.share_of_cores(workers)

    def share_of_cores(self, wanted: int) -> int:
        """Of threads or workers. Where learning and collecting go on at once, each has half of the cores."""
        return (
            min(wanted, max(usable_cores() // 2, 1))
            if self.settings.learns_while_collecting
            else wanted
        )

    def check(self) -> None:
        """All the checks that need no running env."""
        self.recipe().factory()
        self.workers(self.settings.run.n_envs)
        choose_device(self.options.device)
        if encoder := self.settings.policy.policy_kwargs.own_encoder:
            import_object(encoder)

    def with_settings(self, changes: dict[str, Any], source: str) -> Self:
        return replace(self, settings=revised(self.algo, self.settings, changes, source))

    def with_values(self, values: dict[str, Any], source: str) -> Self:
        """As `with_settings`, where a key such as `policy_kwargs.net_arch` replaces only that part of its setting."""
        return replace(self, settings=varied(self.algo, self.settings, values, source))

    def with_options(self, **changes: Any) -> Self:
        return replace(self, options=RunOptions.checked(self.options.model_dump() | changes))

    def identity(self) -> dict[str, Any]:
        """The plain facts of which, with its settings and objects, an `Identity` is made."""
        env, start = self.recipe().to_data(), self.options.trained_agent
        return {
            "algo": self.algo,
            "env": {"id": env["id"], "factory": env["factory"]},
            "seed": self.options.seed,
            "trained_agent": start and str(start.resolve()),
        }


def write_record(spec: RunSpec, folder: Path, notes: dict[str, Any]) -> None:
    """`notes` are what the run itself wants remembered."""
    write_whole(folder / CONFIG, spec.settings.to_yaml(spec.recipe().name).encode())
    options = spec.options.model_dump(
        mode="json", exclude={"seed", "trained_agent", "trust", "log_folder"}
    )
    content = {
        "settings": spec.settings.to_data(),
        "origin": spec.settings.origin,
        "options": options,
        "notes": notes,
    }
    write_json(folder / RECORD, {"format_version": FORMAT_VERSION, **spec.identity(), **content})


def settings_in(folder: Path, record: dict[str, Any]) -> ResolvedSettings:
    entry = Entry(record["settings"], str(folder / RECORD), record["algo"])
    return replace(resolve(record["algo"], entry, {}), origin=record["origin"])


def recorded_spec(folder: Path, env: str | EnvFactory | None, trust: Iterable[str]) -> RunSpec:
    """`env` stands in for a function that the record cannot name."""
    record = read_record(folder)
    try:
        if env is None and (factory := record["env"]["factory"]):
            require_trust([module_of(factory)], trust)  # it is called, with arguments from the file
            env = import_object(factory)
        env = env or record["env"]["id"]
        if env is None:
            raise InputError(
                "This run's env came from a lambda or a local function. In Python, pass it as env=."
            )
        own = {
            "seed": record["seed"],
            "trained_agent": record["trained_agent"],
            "trust": tuple(trust),
        }
        spec = RunSpec(
            record["algo"], env, settings_in(folder, record), RunOptions(**record["options"] | own)
        )
    except (LookupError, TypeError, ValidationError) as error:
        raise InputError(f"{folder / RECORD} is damaged: {error!r}") from error
    require_trusted_functions(spec.settings.run.wrappers, spec.options.trust)
    if (folder / CONFIG).exists():
        _require_unedited(spec, folder / CONFIG)
    return spec


def _require_unedited(spec: RunSpec, config: Path) -> None:
    written = resolve(spec.algo, sole_entry(config), {}).to_data()
    # The total is left out, as a kill may fall between the writing of the two files.
    changed = [key for key in differing(spec.settings.to_data(), written) if key != "n_timesteps"]
    if changed:
        raise InputError(
            f"{config} has been edited ({', '.join(changed)}), but a run goes on with the settings that it began with. "
            "Undo that, or start a new run from this one with `touchline train -i`."
        )

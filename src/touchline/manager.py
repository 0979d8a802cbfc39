"""The front door: from names and settings to a run."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from touchline.base import seeds
from touchline.base.errors import InputError, did_you_mean
from touchline.envs.pool.gym_style import Pool
from touchline.envs.recipe import EnvFactory, EnvRecipe
from touchline.envs.registry import find_family, find_source
from touchline.models.model import Model
from touchline.models.model_file import load
from touchline.runs.observers.monitored_pool import MonitoredPool
from touchline.runs.options import RunOptions
from touchline.runs.resuming import is_finished, reopen
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec
from touchline.runs.storage.run_folder import read_summary
from touchline.runs.training import Training, check_before_starting, with_warm_start
from touchline.settings import sb3_habits
from touchline.settings.entries import find_entry
from touchline.settings.faults import validated
from touchline.settings.resolve import ResolvedSettings, resolve, setting_names
from touchline.studies.options import TuningOptions

if TYPE_CHECKING:
    from touchline.studies.tuning.search import Tuned, Tuning

# Settings that have a flag of their own, which gives None when it is left out.
_SHORTCUTS = (
    "n_timesteps",
    "env_kwargs",
    "eval_env_kwargs",
    "eval_freq",
    "eval_episodes",
    "n_eval_envs",
)
_ARGUMENTS = ("conf_file", "preset", "hyperparams", "callbacks")


@dataclass(frozen=True)
class Run:
    """A run that has ended: its folder, its final model, and the content of its `summary.json`."""

    path: Path
    model: Model
    summary: dict[str, Any]


class ExperimentManager:
    """Carries out one run, a stage at a time. Takes the flags of `touchline train`, and any setting by its name.

    `docs/python.md` lists them.
    """

    def __init__(
        self,
        algo: str | type,
        env: str | EnvFactory,
        *misplaced: Any,
        conf_file: str | os.PathLike[str] | None = None,
        preset: str | None = None,
        hyperparams: dict[str, Any] | None = None,
        callbacks: Sequence[Any] = (),
        **options: Any,
    ) -> None:
        self._algo, self._env = sb3_habits.algorithm_name(algo), env
        sb3_habits.check_env(env)
        if misplaced:
            raise InputError(
                f"All but the algorithm and the env is given by name, {sb3_habits.CALL}."
            )
        if not isinstance(hyperparams, Mapping | None):
            raise InputError(
                f"hyperparams must be a dict, as in {{'gamma': 0.9}}, not {hyperparams!r}."
            )
        options, settings = _options_and_settings(self._algo, sb3_habits.respelt(options))
        self._overrides, self._callbacks = _callbacks_apart(
            {**(hyperparams or {}), **settings}, callbacks
        )
        sb3_habits.check_schedules(self._overrides)
        self._conf_file, self._preset = None if conf_file is None else Path(conf_file), preset
        self._tuning = validated(
            TuningOptions, {k: options.pop(k) for k in TuningOptions.model_fields if k in options}
        )
        self._options = RunOptions.checked(options)
        self._has_seed = self._options.seed == options.get("seed")
        self._settings: ResolvedSettings | None = None
        self._training: Training | None = None

    @property
    def path(self) -> Path:
        """The run's folder, once `setup_experiment` has made it."""
        return self.training().path

    def read_hyperparameters(self) -> tuple[ResolvedSettings, dict[str, Any]]:
        """The validated settings, and the same as plain data. Neither the env nor its wrappers need be installed."""
        if self._settings is None:
            env_id = self._env if isinstance(self._env, str) else EnvRecipe(self._env).name
            entry = find_entry(self._algo, env_id, self._family(), self._conf_file, self._preset)
            settings = resolve(self._algo, entry, self._overrides)
            if self._tuning.trial_id is not None:
                from touchline.studies.tuning.study import trial_values

                spec = RunSpec(self._algo, self._env, settings, self._options)
                settings = resolve(
                    self._algo, entry, trial_values(spec, self._tuning, self._overrides)
                )
            if self._options.save_replay_buffer and not settings.has_replay:
                raise InputError(f"{self._algo} has no replay buffer to save.")
            self._settings = settings
        return self._settings, self._settings.to_data()

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> Pool:
        """A pool of the run's envs with their wrappers, for the caller to close. It gives single, raw frames.

        `eval_env` gives evaluation's arguments and seeds. Once the run has a folder, episodes are logged in
        a numbered folder inside it, unless `no_log` or `eval_env`.
        """
        options, recipe = self._options, self.spec().recipe(eval_env)
        seed = seeds.for_evaluation(options.seed) if eval_env else options.seed
        arguments: dict[str, Any] = {
            "seed": seed,
            "vec_env": options.vec_env,
            "workers": options.workers,
        }
        if no_log or eval_env or self._training is None:
            return Pool(recipe, n_envs, **arguments)
        return MonitoredPool(self.path, recipe, n_envs, **arguments)

    def setup_experiment(self) -> Model | None:
        """Start the envs, build the model and make the run's folder. For tuning it only checks, and returns None."""
        if self._tuning.optimize_hyperparameters:
            self._search()
            return None
        if self._training is not None:
            raise InputError(
                "This manager has set up its run already. Make a new one for another run."
            )
        self._tuning.require_unused()
        self._training = Training(self.spec(), self._callbacks)
        return self._training.model

    def learn(self, model: Model) -> None:
        """Train, and save the model. After Ctrl-C or SIGTERM it returns early, with a checkpoint to resume from."""
        self.training(model).run()

    def hyperparameters_optimization(self) -> "Tuned":
        """Search for better settings, or go on with the search that the log folder holds."""
        stop_request = StopRequest()
        tuned = self.tune(stop_request)
        stop_request.pass_on()
        assert tuned is not None
        return tuned

    def save_trained_model(self, model: Model) -> Path:
        return self.training(model).save_model()

    def close(self) -> None:
        """Close the envs of a run that was set up but not trained. `learn` closes them itself."""
        if self._training is not None:
            self._training.close()

    # The rest is internal.

    def spec(self) -> RunSpec:
        if isinstance(self._env, str):
            find_source(
                self._env, self._options.gym_packages
            )  # a misspelt id is the likelier fault, so it comes first
        return RunSpec(self._algo, self._env, self.read_hyperparameters()[0], self._options)

    def tune(self, stop_request: StopRequest) -> "Tuned | None":
        return self._search().run(stop_request)

    def dry_run(self) -> str:
        """The settings as a file, after all the checks that need no running env."""
        spec = self.spec()
        if self._tuning.optimize_hyperparameters:
            self._search()  # which leaves the device to be checked where the trials run
        else:
            check_before_starting(spec, self._callbacks)
            self._tuning.require_unused()
        settings = with_warm_start(spec)[0].settings
        return f"# From {' '.join(settings.origin.split())}\n{settings.to_yaml(spec.recipe().name)}"

    def training(self, model: Model | None = None) -> Training:
        if self._training is None or model not in (None, self._training.model):
            raise InputError(
                "Call this manager's setup_experiment() first, and pass on the model that it returns."
            )
        return self._training

    def _search(self) -> "Tuning":
        from touchline.studies.tuning.search import Tuning

        return Tuning(
            self.spec(), self._tuning, self._callbacks, self._has_seed, list(self._overrides)
        )

    def _family(self) -> str | None:
        try:
            return (
                find_family(self._env, self._options.gym_packages)
                if isinstance(self._env, str)
                else None
            )
        except InputError:
            return None  # reported when the env is made


def train(algo: str | type, env: str | EnvFactory, *misplaced: Any, **options: Any) -> Run:
    """Set up a run, train, and save the model. Takes what `ExperimentManager` takes.

    After Ctrl-C or SIGTERM it saves the model and a checkpoint, and then lets the signal take its course.
    """
    manager = ExperimentManager(algo, env, *misplaced, **options)
    if manager.setup_experiment() is None:
        raise InputError(
            "train() makes one run. To tune, call ExperimentManager(...).hyperparameters_optimization()."
        )
    return _carried_out(manager.training())


def resume(
    path: str | os.PathLike[str],
    *,
    n_timesteps: int | None = None,
    env: str | EnvFactory | None = None,
    callbacks: Sequence[Any] = (),
    trust: str | Iterable[str] = (),
    verbose: int = 1,
    device: str | None = None,
    **sb3_spellings: Any,
) -> Run:
    """Go on with a run from its newest whole checkpoint, in its own folder. `n_timesteps` raises its total.

    Give again the `callbacks` that were objects, and the `env` if that was a function.
    `device` replaces the recorded one.
    """
    given = sb3_habits.respelt(
        {"n_timesteps": n_timesteps, "verbose": verbose, "device": device} | sb3_spellings
    )
    n_timesteps = given.pop("n_timesteps")
    options = {key: value for key in ("verbose", "device") if (value := given.pop(key)) is not None}
    objects = _callback_objects(
        [*sb3_habits.listed(callbacks), *sb3_habits.listed(given.pop("callback", None))]
    )
    if given:
        raise InputError(
            f"resume() takes no {', '.join(given)}: a run goes on as it began. "
            "To change a setting, start a new run with train(..., trained_agent=path)."
        )
    if env is not None:
        sb3_habits.check_env(env)
    trusted = [trust] if isinstance(trust, str) else list(trust)
    if is_finished(path := Path(path), n_timesteps):
        return Run(path, load(path, trust=trusted), read_summary(path))
    return _carried_out(reopen(path, n_timesteps, env, trusted, objects, **options))


def _carried_out(training: Training) -> Run:
    training.run()
    training.stop_request.pass_on()
    return Run(training.path, training.model, training.summary())


def _options_and_settings(
    algo: str, arguments: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """None leaves an option at its default, but is a value for a setting such as `target_kl`."""
    option_names, known = (
        [*RunOptions.model_fields, *TuningOptions.model_fields],
        setting_names(algo),
    )
    options, settings = {}, {}
    for key, value in arguments.items():
        if key in option_names:
            options[key] = value
        elif key in known:
            if value is not None or key not in _SHORTCUTS:
                settings[key] = value
        elif advice := sb3_habits.advice_on(key):
            if value is not None:
                raise InputError(f"There is no option or setting '{key}'.{advice}")
        elif hint := did_you_mean(key, [*_ARGUMENTS, *option_names, *known]):
            raise InputError(f"There is no option or setting '{key}'.{hint}")
        elif value is not None:
            settings[key] = value  # to be judged with the rest
    return {key: value for key, value in options.items() if value is not None}, settings


def _callbacks_apart(settings: dict[str, Any], callbacks: Any) -> tuple[dict[str, Any], list[Any]]:
    """SB3 takes objects as `callback`, which here is the setting that names them."""
    given = sb3_habits.listed(settings.get("callback"))
    objects = [callback for callback in given if not sb3_habits.is_named(callback)]
    if objects:
        named = list(filter(sb3_habits.is_named, given))
        others = {key: value for key, value in settings.items() if key != "callback"}
        settings = others | {"callback": named} if named else others
    return settings, _callback_objects([*sb3_habits.listed(callbacks), *objects])


def _callback_objects(callbacks: list[Any]) -> list[Any]:
    for callback in callbacks:
        sb3_habits.check_callback_object(callback)
    return callbacks

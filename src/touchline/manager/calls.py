"""A whole run in one call."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from touchline.base.errors import InputError
from touchline.envs.recipe import EnvFactory
from touchline.manager.arguments import (
    checked_callbacks,
    without_none,
)
from touchline.manager.experiment_manager import ExperimentManager
from touchline.manager.run import Run
from touchline.runs.signals import StopRequest
from touchline.settings.named_objects import as_list
from touchline.settings.zoo import sb3_habits

if TYPE_CHECKING:
    from touchline.runs.training import Training


def train(algo: str | type, env: str | EnvFactory, *misplaced: Any, **options: Any) -> Run:
    """Set up a run, train, and save the model. It takes what `ExperimentManager` takes.

    After Ctrl-C or SIGTERM it saves the model and a checkpoint, and then lets the signal take its
    course.
    """
    manager = ExperimentManager(algo, env, *misplaced, **options)
    if manager.is_for_ray:
        stop_request = StopRequest()
        folder = manager.train_on_ray(stop_request)
        stop_request.pass_on()
        return _stored_run(folder, manager.spec().trusted, algo)
    if manager.setup_experiment() is None:
        raise InputError("train() makes one run. To tune, call touchline.tune(...).")
    return _carry_out(manager.training())


def resume(
    path: str | os.PathLike[str],
    *,
    n_timesteps: int | None = None,
    env: str | EnvFactory | None = None,
    eval_env: str | EnvFactory | None = None,
    algo: str | type | None = None,
    callbacks: Sequence[Any] = (),
    trust: str | Iterable[str] = (),
    verbose: int = 1,
    device: str | None = None,
    ranks: int | None = None,
    ray: str | bool | None = None,
    **sb3_spellings: Any,
) -> Run:
    """Go on with a run from its newest whole checkpoint, in its own folder.

    `n_timesteps` raises its total, `device` and `ranks` replace the recorded ones, and `ray` puts
    the ranks on Ray. Give again what a file cannot name: `callbacks` that were objects, an `env` or
    `eval_env` that was a function, and an `algo` that was a class of a notebook or a function.
    """
    given = {"n_timesteps": n_timesteps, "verbose": verbose, "device": device, **sb3_spellings}
    given = sb3_habits.respelt(given)
    n_timesteps = given.pop("n_timesteps")
    options = without_none({key: given.pop(key) for key in ("verbose", "device")})
    options |= without_none({"ranks": ranks})
    objects = checked_callbacks([*as_list(callbacks), *as_list(given.pop("callback", None))])
    if given:
        raise InputError(
            f"resume() takes no {', '.join(given)}: a run goes on as it began. "
            "To change a setting, start a new run with train(..., trained_agent=path)."
        )
    if env is not None:
        sb3_habits.check_env(env)
    if eval_env is not None:
        sb3_habits.check_env(eval_env, "eval_env")
    trusted = [trust] if isinstance(trust, str) else list(trust)

    from touchline.runs.resuming import is_finished, reopen

    folder = Path(path)
    if is_finished(folder, n_timesteps):
        return _stored_run(folder, trusted, algo)
    if ray:
        from touchline.studies.runners.ranks_on_ray import resume_on_ray

        stop_request = resume_on_ray(
            folder, ray, n_timesteps, env, trusted, objects, eval_env=eval_env, algo=algo, **options
        )
        stop_request.pass_on()
        return _stored_run(folder, trusted, algo)
    training = reopen(
        folder, n_timesteps, env, trusted, objects, eval_env=eval_env, algo=algo, **options
    )
    return _carry_out(training)


def _stored_run(folder: Path, trust: Iterable[str], algo: str | type | None) -> Run:
    from touchline.models.loading import load
    from touchline.runs.storage.run_folder import read_summary

    return Run(folder, load(folder, trust=list(trust), algo=algo), read_summary(folder))


def _carry_out(training: "Training") -> Run:
    training.run()
    training.stop_request.pass_on()
    return Run(training.path, training.model, training.summary())

"""Starts a run's pools of envs, one for training and one for evaluation."""

import math
from dataclasses import replace

from touchline.algorithms import find_algorithm
from touchline.base import seeds
from touchline.base.global_generators import seed_globals
from touchline.envs.adapters.protocol import MakeEnv
from touchline.envs.format.step_format import Layout, Needs
from touchline.envs.pool.array_pool import USUAL_TIMEOUT, ArrayPool
from touchline.envs.pool.metering import metered
from touchline.envs.wrappers.time_limits import with_backstop, with_time_limit
from touchline.interop import fit
from touchline.models.model import Model
from touchline.models.moving import fitted_to
from touchline.parts.hardware import choose_device
from touchline.parts.ranks import current_ranks
from touchline.runs.memory.checks import limit_for, require_room_for_envs
from touchline.runs.spec import RunSpec


def training_pool(spec: RunSpec, *, trains: bool = True) -> ArrayPool:
    """Start the envs that the run learns in, and seed the global generators.

    A run that is only built, as a check, and never `trains`, needs no room for learning.
    """
    run = spec.settings.run
    ranks = current_ranks()
    n_envs = run.n_envs // ranks.count
    seed = (spec.options.seed + ranks.rank * n_envs) % 2**32  # an env's seed goes by its number
    seed_globals(seed)
    needs = spec.needs(learning=True)
    traits = [find_algorithm(algo).traits for algo in spec.algos]
    # Rollouts of teams have a flag for each absent agent, which their losses heed.
    allows_absence = all(each.teams and each.rollouts for each in traits)
    needs = replace(needs, info_keys=run.info_keys, allows_absence=allows_absence)
    # A rollout lies on the device, whereas a replay is kept and saved by the host.
    is_on_gpu = choose_device(spec.options.device).type == "cuda"
    keeps_on_host = run.has_contest or any(each.replay or not each.rollouts for each in traits)
    needs = replace(needs, takes_tensors=is_on_gpu and not keeps_on_host)
    make_env = with_time_limit(spec.training_recipe().factory(), run.training_time_limit)
    require_room_for_envs(spec, make_env, needs, trains)
    return _pool(spec, make_env, n_envs, "n_envs", seed, needs)


def evaluation_pool(spec: RunSpec) -> ArrayPool:
    """Start the envs of the run's evaluations, and leave the global generators as they were."""
    run = spec.settings.run
    seed = seeds.for_evaluation(spec.options.seed)
    needs = replace(spec.needs(learning=False), allows_absence=True)
    n_envs = math.ceil(min(run.n_eval_envs, run.eval_episodes) / current_ranks().count)
    with seeds.borrowing_globals(seed):
        make_env = with_backstop(spec.recipe(eval_env=True).factory())
        return _pool(spec, make_env, n_envs, "n_eval_envs", seed, needs)


def require_fit_for_evaluation(spec: RunSpec, model: Model, pool: ArrayPool) -> None:
    """Refuse an evaluation env that the model cannot play."""
    if spec.eval_env is None:
        fitted_to(model, pool.layout)
    else:
        name = spec.recipe(eval_env=True).name
        fitted_to(model, pool.layout, f"The eval_env, {name}, does not fit the model")


def require_spaces_unchanged(spec: RunSpec, trained_in: Layout) -> None:
    """Refuse a `training_wrapper` that would give a model which cannot play its own env."""
    if not spec.settings.run.training_wrappers:
        return
    needs = spec.needs(learning=False)
    with seeds.borrowing_globals(0), ArrayPool(spec.recipe().factory(), 1, 0, needs=needs) as pool:
        differences = list(fit.in_layouts(trained_in, pool.layout))
    fit.refuse(
        differences,
        "training_wrapper changes the env's spaces, so the model would not fit the env that it is "
        "evaluated and used in. Make that wrapper an env_wrapper",
    )


def _pool(
    spec: RunSpec, make_env: MakeEnv, n_envs: int, setting: str, seed: int, needs: Needs
) -> ArrayPool:
    """Start a pool. `setting` is the one to blame if `n_envs` are too many for the memory."""
    return ArrayPool(
        metered(make_env, n_envs, setting, limit_for(spec)),
        n_envs,
        seed,
        spec.workers(n_envs),
        needs,
        timeout=spec.options.env_timeout or USUAL_TIMEOUT,
        restarts=spec.options.restart_workers,
    )

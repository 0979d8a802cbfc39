"""Builds a run's envs, model and loop from its spec."""

from dataclasses import replace
from functools import partial

import torch

from touchline.algorithms import find_algorithm
from touchline.algorithms.protocol.trainer import Plan
from touchline.base import seeds
from touchline.base.errors import InputError
from touchline.base.global_generators import seed_globals
from touchline.envs.format.step_format import Needs
from touchline.envs.pool.array_pool import USUAL_TIMEOUT, ArrayPool
from touchline.envs.pool.metering import metered
from touchline.envs.pool.slices import MakeEnv
from touchline.envs.wrappers.time_limits import with_backstop, with_time_limit
from touchline.models.model import Model
from touchline.parts.hardware import choose_device, using_threads
from touchline.runs.loop import Loop
from touchline.runs.memory.checks import limit_for, require_room_for_envs, require_room_for_learning
from touchline.runs.precision import Bf16Loop, cnns_in_bf16
from touchline.runs.spec import RunSpec
from touchline.runs.warm_start import WarmStart


def training_pool(spec: RunSpec, *, trains: bool = True) -> ArrayPool:
    """A run that is only built, as a check, and never `trains`, needs no room for what training allocates."""
    run, seed = spec.settings.run, spec.options.seed
    seed_globals(seed)
    needs = spec.settings.policy.needs(run.action_masks, learning=True)
    needs = replace(needs, info_keys=run.info_keys)
    make_env = with_time_limit(spec.recipe().factory(), run.training_time_limit)
    require_room_for_envs(spec, make_env, needs, trains)
    return _pool(
        spec, metered(make_env, run.n_envs, "n_envs", limit_for(spec)), run.n_envs, seed, needs
    )


def evaluation_pool(spec: RunSpec) -> ArrayPool:
    run, seed = spec.settings.run, seeds.for_evaluation(spec.options.seed)
    needs = spec.settings.policy.needs(run.action_masks, learning=False)
    with seeds.borrowing_globals(seed):
        make_env = with_backstop(spec.recipe(eval_env=True).factory())
        n_envs = min(run.n_eval_envs, run.eval_episodes)
        return _pool(
            spec, metered(make_env, n_envs, "n_eval_envs", limit_for(spec)), n_envs, seed, needs
        )


def build_loop(
    spec: RunSpec, pool: ArrayPool, start: WarmStart | None, *, trains: bool = True
) -> Loop:
    settings, seed, layout = spec.settings, spec.options.seed, pool.layout
    record = find_algorithm(spec.algo)
    _require_trainable(spec, pool)
    if start is not None:
        start.require_fit(layout)
    require_room_for_learning(spec, layout, trains)
    device = choose_device(spec.options.device)
    torch.manual_seed(seeds.derive(seed, "weights"))
    with using_threads(1):  # orthogonal weights would otherwise depend on the machine's cores
        policies = {
            name: record.make_policy(group, settings.policy, device, layout.state_space)
            for name, group in layout.groups.items()
        }
    if start is not None:
        start.give_weights(policies, layout)
    cnns = cnns_in_bf16(policies.values(), settings.run.precision, device)
    compute_reward = (
        partial(pool.call_first, "compute_reward") if pool.has("compute_reward") else None
    )

    run = settings.run
    plan = Plan(run.n_timesteps, run.n_envs, seed, spec.options.compile, compute_reward)
    build = partial(record.algorithm.build, settings.algorithm, plan=plan)
    model = Model(spec.algo, policies, spec.recipe, seed, layout.is_team)
    parts = pool, model, build, settings.run.n_timesteps
    loop = Bf16Loop(cnns, *parts) if cnns else Loop(*parts)
    if start is not None and loop.replay is not None:
        start.give_replay(loop.replay)
    return loop


def _pool(spec: RunSpec, make_env: MakeEnv, n_envs: int, seed: int, needs: Needs) -> ArrayPool:
    timeout, restarts = spec.options.env_timeout or USUAL_TIMEOUT, spec.options.restart_workers
    return ArrayPool(
        make_env, n_envs, seed, spec.workers(n_envs), needs, timeout=timeout, restarts=restarts
    )


def _require_trainable(spec: RunSpec, pool: ArrayPool) -> None:
    if pool.has("obs_rms"):
        raise InputError(
            "The env normalises its own observations, with statistics that a model cannot keep. "
            "Remove NormalizeObservation, and set normalize: true."
        )
    if pool.layout.is_team and not find_algorithm(spec.algo).traits.teams:
        raise InputError(
            f"{spec.algo} trains one agent, and this env has a team. Use mappo, rmappo or ippo."
        )
    if pool.layout.is_team and spec.settings.run.info_keys:
        raise InputError(
            "monitor_kwargs: info_keywords needs one agent's info, and this env has a team."
        )

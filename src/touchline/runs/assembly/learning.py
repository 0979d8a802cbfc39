"""Builds a run's policies, its algorithm and the loop that drives them."""

from dataclasses import replace
from functools import partial

import torch

from touchline.algorithms import ALGORITHMS, find_algorithm
from touchline.algorithms.protocol.offline import OfflinePlan
from touchline.algorithms.protocol.plan import Plan
from touchline.base import seeds
from touchline.base.errors import InputError, did_you_mean
from touchline.envs.format.step_format import Layout
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models.model import Model
from touchline.parts.hardware import choose_device, using_threads
from touchline.parts.ranks import current_ranks
from touchline.runs.assembly.demonstrations import (
    Bf16OfflineLoop,
    OfflineLoop,
    fill_replay,
    read_for,
)
from touchline.runs.assembly.parties import build_parties
from touchline.runs.assembly.pools import require_spaces_unchanged
from touchline.runs.assembly.precision import Bf16Loop, cnns_in_bf16
from touchline.runs.competition.assembly import join_contest
from touchline.runs.competition.layouts import learners_layouts
from touchline.runs.loop import Loop
from touchline.runs.memory.checks import require_room_for_learning
from touchline.runs.spec import Party, RunSpec
from touchline.runs.warm_start import WarmStart


def build_loop(
    spec: RunSpec,
    pool: ArrayPool,
    start: WarmStart | None,
    *,
    trains: bool = True,
    is_new: bool = True,
) -> Loop:
    """Build the loop that learns in `pool`, with new weights or with those of `start`.

    A run that is only built, as a check, and never `trains`, needs no room for learning. One that
    is not new gets its replay from a checkpoint, and so not from any demonstrations.
    """
    _require_trainable(spec, pool)
    require_spaces_unchanged(spec, pool.layout)
    layout, *others = learners_layouts(spec.settings.run, pool.layout)
    learning = pool.layout if others else layout
    if start is not None:
        start.require_fit(learning)
    require_room_for_learning(spec, pool.layout, trains)

    device = choose_device(spec.options.device)
    model = _new_model(spec, spec.parties(pool.layout), learning, device)
    if start is not None:
        start.give_weights(model)
    model, contest = join_contest(spec, pool, model)

    run = spec.settings.run
    compute_reward = None
    if pool.has("compute_reward"):
        compute_reward = partial(pool.call_first, "compute_reward")
    seed = seeds.for_rank(spec.options.seed, current_ranks().rank)
    plan = Plan(run.n_timesteps, run.n_envs, seed, spec.options.compile, compute_reward)
    is_offline = find_algorithm(spec.algo).traits.offline
    if is_offline:
        plan = OfflinePlan(**vars(plan), demonstrations=read_for(spec, pool.layout))
    build = partial(build_parties, spec.parties(pool.layout), plan)
    cnns = cnns_in_bf16(model.policies.values(), run.precision, device)
    in_fp32, in_bf16 = (OfflineLoop, Bf16OfflineLoop) if is_offline else (Loop, Bf16Loop)
    make_loop = partial(in_bf16, cnns) if cnns else in_fp32
    loop = make_loop(pool, model, build, run.n_timesteps, contest)
    if start is not None and loop.replays:
        start.give_replays(loop.replays)
    if is_new and loop.replays and run.demonstrations is not None:
        fill_replay(spec, loop)
    return loop


def _new_model(spec: RunSpec, parties: list[Party], layout: Layout, device: torch.device) -> Model:
    party_of = {name: party for party in parties for name in party.layout.groups}
    policies = {}
    torch.manual_seed(seeds.derive(spec.options.seed, "weights"))
    with using_threads(1):  # orthogonal weights would otherwise depend on the machine's cores
        for name, group in layout.groups.items():
            own = party_of[name].spec
            state_space = party_of[name].layout.state_space
            record = find_algorithm(own.algo)
            policies[name] = record.make_policy(group, own.settings.policy, device, state_space)
    # A model must not keep alive the one that it started from.
    recipe = replace(spec, trained_model=None).recipe
    sides = spec.needs(learning=False).sides
    model = Model(spec.algo, policies, recipe, spec.options.seed, layout.is_team, sides)
    model.side_algos = {name: side.algo for name, side in spec.settings.sides.items()}
    model.had_eval_env = spec.eval_env is not None
    model.joined_agents = layout.joined_agents
    return model


def _require_trainable(spec: RunSpec, pool: ArrayPool) -> None:
    if pool.has("obs_rms"):
        raise InputError(
            "The env normalises its own observations, with statistics that a model cannot keep. "
            "Remove NormalizeObservation, and set normalize: true."
        )
    if pool.layout.takes_turns:
        _require_taking_turns(spec)
    elif pool.layout.is_team and not find_algorithm(spec.algo).traits.teams:
        raise InputError(
            f"{spec.algo} trains one agent, and this env has a team. Use mappo, rmappo or ippo."
        )
    _require_sides_known(spec, pool.layout)
    if pool.layout.is_team and spec.settings.run.info_keys:
        raise InputError(
            "monitor_kwargs: info_keywords needs one agent's info, and this env has a team."
        )


def _require_taking_turns(spec: RunSpec) -> None:
    """Refuse an algorithm that would take a wait for a step, or for the end of an episode."""
    for record in map(find_algorithm, spec.algos):
        if not record.traits.turns:
            others = ", ".join(name for name, each in ALGORITHMS.items() if each.traits.turns)
            raise InputError(f"{record.label} cannot train on a turn-based game. Use {others}.")


def _require_sides_known(spec: RunSpec, layout: Layout) -> None:
    """Refuse sides that the env lacks. A trained model may play without some of its agents."""
    sides = spec.needs(learning=True).sides
    if (sides.teams or sides.apart) and not layout.is_team:
        raise InputError("teams and per_team are about a team's sides, and this env has one agent.")
    sides.require_names_known([agent for agents in layout.sides.values() for agent in agents])
    for side in sides.teams:
        if side not in layout.sides:
            raise InputError(f"teams.{side} has no agents, as each is named on another side.")
    for side in sides.apart:
        if side in spec.settings.run.opponents:
            raise InputError(f"per_team: {side} has an opponent, which does not learn.")
        if side not in layout.sides:
            raise InputError(
                f"per_team: the env has no side '{side}'. Its sides are {', '.join(layout.sides)}, "
                f"unless `teams` declares others.{did_you_mean(side, layout.sides)}"
            )

"""Puts a run together. Its folder is made last, so that bad input leaves nothing behind."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from touchline.algorithms import find_algorithm
from touchline.envs.adapters.global_state import warn_of_unwrapped_state
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models.competition.games import opponents_of, seat_all
from touchline.models.competition.model_player import ModelPlayer
from touchline.models.competition.naming import find_player
from touchline.models.competition.sides import require_sides, two_sides
from touchline.parts.hardware import choose_device, choose_threads
from touchline.runs.assembly.checks import check_spec
from touchline.runs.assembly.learning import build_loop
from touchline.runs.assembly.notes import first_notes
from touchline.runs.assembly.pools import evaluation_pool, require_fit_for_evaluation, training_pool
from touchline.runs.competition.assembly import with_teams_found
from touchline.runs.identity.marks import NOTE, objects_of, require_same_demonstrations
from touchline.runs.idle_settings import idle_settings
from touchline.runs.loop import Loop
from touchline.runs.observers.callback_list import CallbackList
from touchline.runs.observers.env_calls import EnvCalls
from touchline.runs.observers.periodic_evaluation import Evaluator, check_best_by
from touchline.runs.observers.rating import RatingEvaluator
from touchline.runs.ranks.choices import choose_exchange
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec
from touchline.runs.storage.checkpoints import Checkpoints, part_folder
from touchline.runs.storage.record import read_notes
from touchline.runs.storage.run_folder import RunFolder, create_for
from touchline.runs.storage.set_aside import SetAside
from touchline.runs.training.journal import Journal
from touchline.runs.warm_start import with_warm_start
from touchline.settings.faults import describe

logger = logging.getLogger("touchline")


class Reopened(NamedTuple):
    """A run that has its folder already.

    Attributes:
        saved: the state in its newest whole checkpoint, or None if it has not begun.
        missing_device: a recorded device that it cannot have today. The record keeps that one,
            as it may be back.
    """

    folder: RunFolder
    saved: dict[str, Any] | None
    missing_device: str | None


@dataclass(frozen=True)
class Setup:
    """All that a run is made of. Its `spec` has the threads, device and workers filled in."""

    spec: RunSpec
    path: Path
    loop: Loop
    callbacks: CallbackList
    env_calls: EnvCalls
    evaluator: Evaluator | None
    checkpoints: Checkpoints
    aside: SetAside
    journal: Journal


def set_up(
    spec: RunSpec,
    callbacks: Sequence[Any],
    reopened: Reopened | None,
    stop_request: StopRequest,
    resources: ExitStack,
    command: str | None = None,
) -> Setup:
    """Check and build a run. `resources` gets its envs, and the lock on its folder.

    `command` is what a launcher's restart will know a new run by.
    """
    check_spec(spec)
    callback_list = CallbackList(spec.settings.run, callbacks, spec.algo)
    start = None
    is_new = reopened is None or reopened.saved is None
    if reopened is not None and (is_new or find_algorithm(spec.algo).traits.offline):
        require_same_demonstrations(spec, read_notes(reopened.folder.path))
    if is_new:
        spec, start = with_warm_start(spec)
    spec = with_teams_found(spec)

    pool = resources.enter_context(training_pool(spec))
    loop = build_loop(spec, pool, start, is_new=is_new)
    if reopened is None:
        for fault in idle_settings(spec, pool.layout, loop):
            logger.warning("%s.", describe(fault))
    warn_of_unwrapped_state(loop.layout)
    eval_pool = None
    if spec.settings.run.eval_freq > 0:
        eval_pool = resources.enter_context(evaluation_pool(spec))
        require_fit_for_evaluation(spec, loop.model, eval_pool)
        make_evaluator = _evaluator_for(spec, loop, eval_pool)
    else:
        check_best_by(spec.settings.run, None)
    spec = _with_choices_made(spec, loop)
    ranks = loop.ranks
    ranks.joins_rollouts = ranks.count > 1 and spec.options.exchange == "rollouts"

    recorded = spec
    if reopened is None:
        notes = first_notes(spec) | {NOTE: objects_of(spec, callbacks)}
        notes |= {"command": command} if command else {}
        path = resources.enter_context(RunFolder(create_for(spec))).path
    else:
        notes = read_notes(reopened.folder.path)
        path = resources.enter_context(reopened.folder).path
        if reopened.missing_device is not None:
            recorded = spec.with_options(device=reopened.missing_device)

    evaluator = None
    if eval_pool is not None:
        seed = spec.options.seed
        # Ranks could not agree at once to cut an evaluation short.
        stopping = stop_request if ranks.count == 1 else lambda: False
        evaluator = make_evaluator(loop.model, eval_pool, spec.settings.run, path, seed, stopping)
    own_folder = part_folder(path, ranks.rank, ranks.count)
    return Setup(
        spec=spec,
        path=path,
        loop=loop,
        callbacks=callback_list,
        env_calls=EnvCalls(loop.pool),
        evaluator=evaluator,
        checkpoints=Checkpoints(own_folder, [replay.store for replay in loop.replays]),
        aside=SetAside(path),
        journal=Journal(recorded, path, notes),
    )


def _evaluator_for(spec: RunSpec, loop: Loop, pool: ArrayPool) -> Callable[..., Evaluator]:
    """Refuse players or a `best_by` that do not suit the evaluation envs, and choose the class."""
    run = spec.settings.run
    if run.self_play is None:
        if run.opponents:
            require_sides(pool.layout, run.opponents)
            seat_all(pool, opponents_of(loop.model), 0)
        check_best_by(run, loop.model.part_of(pool.layout))
        return Evaluator
    anchor = find_player(run.self_play.anchor, spec.trusted)
    for player in (anchor, ModelPlayer("in training", loop.model.policies)):
        seat_all(pool, dict.fromkeys(two_sides(pool.layout, "self_play"), player), 0)
    check_best_by(run, loop.layout)
    return partial(RatingEvaluator, anchor=anchor, has_one_policy=len(loop.layout.sides) == 1)


def _with_choices_made(spec: RunSpec, loop: Loop) -> RunSpec:
    """Fix the threads, device, workers and exchange, so that a resumed run uses the same ones."""
    choices: dict[str, Any] = {"device": str(choose_device(spec.options.device))}
    shards = 1
    if loop.ranks.count > 1:
        choices["exchange"] = choose_exchange(spec, loop)
        shards = loop.ranks.count if choices["exchange"] == "gradients" else 1
    if spec.options.num_threads is None:
        threads = max(
            choose_threads(loop.model.policies[group].operations, batch_size // shards)
            for group, batch_size in loop.algorithm.batch_sizes().items()
        )
        choices["num_threads"] = spec.share_of_cores(threads)
    if loop.pool.workers:
        choices["workers"] = loop.pool.workers
    elif spec.options.vec_env != "native":
        choices["vec_env"] = "dummy"
    return spec.with_options(**choices)

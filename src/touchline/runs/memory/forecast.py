"""Estimates for runs that are not being started, for which a few envs are made and weighed."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout

from touchline.base import seeds
from touchline.base.errors import InputError, RunError
from touchline.base.memory_limit import in_units, memory_limit
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.pool.metering import resident_bytes
from touchline.runs.competition.assembly import with_teams_found
from touchline.runs.memory.checks import estimate
from touchline.runs.memory.estimate import Estimate
from touchline.runs.memory.learning import NETWORKS
from touchline.runs.spec import RunSpec
from touchline.runs.warm_start import with_warm_start

_A_BARE_WORKER = 45_000_000  # bytes, before it imports an env's package


def forecast(spec: RunSpec) -> Estimate:
    """Estimate a run's memory from up to two envs, which are made in this process.

    The global generators are left as they were.
    """
    spec, _ = with_warm_start(spec)
    with redirect_stdout(sys.stderr):
        spec = with_teams_found(spec)
    run = spec.settings.run
    needs = spec.needs(learning=True)
    with seeds.borrowing_globals(0), redirect_stdout(sys.stderr), ExitStack() as pools:
        make_env = spec.training_recipe().factory()
        before = resident_bytes()
        layout = pools.enter_context(ArrayPool(make_env, 1, 0, needs=needs)).layout
        with_one = resident_bytes()
        an_env = 0
        if run.n_envs > 1 or run.eval_freq > 0:
            # The first env also paid for imports, so a second is weighed.
            pools.enter_context(ArrayPool(make_env, 1, 0, needs=needs))
            an_env = max(resident_bytes() - with_one, 0)
        imports = max(with_one - before - an_env, 0)
        estimate(spec, layout)  # it loads the parts of torch that a run would
        process = resident_bytes() - 2 * an_env
    measured = {"process": process, "worker": _A_BARE_WORKER + imports, "env": an_env}
    return estimate(spec, layout, measured)


def memory_report(spec: RunSpec) -> str:
    """Return a dry run's table. It refuses nothing, as the run may be meant for another machine."""
    try:
        return forecast(spec).table()
    except (InputError, RunError) as error:
        reason = str(error).splitlines()[0]
        return f"Memory: no estimate, as the env could not be made here. {reason}"


def require_room_together(specs: Sequence[RunSpec]) -> None:
    """Refuse runs that are to start together here, if as many of the smallest could not fit."""
    if len(specs) < 2:
        return
    different = {(spec.algo, spec.settings.to_yaml(spec.recipe().name)): spec for spec in specs}
    smallest = min(map(_lasting_bytes, different.values()))
    processes = sum(1 + spec.workers(spec.settings.run.n_envs) for spec in specs)
    limit = memory_limit(processes)
    if len(specs) * smallest > limit.size:
        advice = f"Each needs {in_units(smallest)} or more. Lower --n-jobs."
        raise limit.refusal(f"Running {len(specs)} runs at once", len(specs) * smallest, advice)


def _lasting_bytes(spec: RunSpec) -> int:
    """Return a lower bound on what a run holds on the host throughout.

    That is 0 for a run that will fail by itself, as it should not stop the others.
    """
    on_the_cpu = spec.with_options(device="cpu", trained_agent=None)  # so that no GPU is woken
    try:
        found = forecast(on_the_cpu)
    except (InputError, RunError):
        return 0
    if found.refusal():
        return 0
    # Runs need not be in the same phase at once, and their networks may be on a GPU.
    lasting = [share for share in found.shares if share.phase is None and share.name != NETWORKS]
    return sum(share.least for share in lasting)

"""Estimates for runs that are not being started, for which a few envs are made and weighed."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout, suppress

from touchline.base import seeds
from touchline.base.errors import InputError, RunError
from touchline.base.memory_limit import in_units, memory_limit
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.pool.metering import resident_bytes
from touchline.runs.memory.checks import estimate
from touchline.runs.memory.estimate import Estimate, Share
from touchline.runs.memory.shares import NETWORKS
from touchline.runs.spec import RunSpec
from touchline.runs.training import with_warm_start

_A_BARE_WORKER = 45_000_000  # bytes, before it imports an env's package


def forecast(spec: RunSpec) -> Estimate:
    """It makes up to two envs in this process, and leaves the global generators as they were."""
    spec = with_warm_start(spec)[0]
    run = spec.settings.run
    needs = spec.settings.policy.needs(run.action_masks, learning=True)
    with seeds.borrowing_globals(0), redirect_stdout(sys.stderr), ExitStack() as pools:
        make_env = spec.recipe().factory()
        before = resident_bytes()
        layout = pools.enter_context(ArrayPool(make_env, 1, 0, needs=needs)).layout
        with_one = resident_bytes()
        each = 0
        if (
            run.n_envs > 1 or run.eval_freq > 0
        ):  # the first env also paid for imports, so a second is weighed
            pools.enter_context(ArrayPool(make_env, 1, 0, needs=needs))
            each = max(resident_bytes() - with_one, 0)
        imports = max(with_one - before - each, 0)
        estimate(spec, layout)  # it loads the parts of torch that a run would
        process = resident_bytes() - 2 * each
    return estimate(
        spec, layout, {"process": process, "worker": _A_BARE_WORKER + imports, "env": each}
    )


def memory_report(spec: RunSpec) -> str:
    """For a dry run, which may be on a smaller machine than the run, or on one where the env cannot start."""
    try:
        return forecast(spec).table()
    except (InputError, RunError) as error:
        return (
            f"Memory: no estimate, as the env could not be made here. {str(error).splitlines()[0]}"
        )


def require_room_together(specs: Sequence[RunSpec]) -> None:
    """Refuse runs that are to start together on this machine, if as many of the smallest could not fit."""
    if len(specs) < 2:
        return
    sizes = []
    different = {(spec.algo, spec.settings.to_yaml(spec.recipe().name)): spec for spec in specs}
    for spec in different.values():
        size = 0
        with suppress(
            InputError, RunError
        ):  # that run fails by itself, and does not stop the others
            found = forecast(
                spec.with_options(device="cpu", trained_agent=None)
            )  # no GPU is woken to be asked
            size = (
                0
                if found.refusal()
                else sum(share.least for share in found.shares if _stays_on_the_host(share))
            )
        sizes.append(size)
    limit = memory_limit(sum(1 + spec.workers(spec.settings.run.n_envs) for spec in specs))
    if len(specs) * min(sizes) > limit.size:
        advice = f"Each needs {in_units(min(sizes))} or more. Lower --n-jobs."
        raise limit.refusal(f"Running {len(specs)} runs at once", len(specs) * min(sizes), advice)


def _stays_on_the_host(share: Share) -> bool:
    """Runs need not be in the same phase at once, and their networks may be on a GPU."""
    return share.phase is None and share.name != NETWORKS

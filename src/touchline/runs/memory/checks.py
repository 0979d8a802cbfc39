"""Judges a run's memory twice: before its envs are made, and before its networks are."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import torch

from touchline.algorithms import find_algorithm
from touchline.base.memory_limit import Limit, in_units, memory_limit
from touchline.envs.adapters.protocol import BatchedFactory, MakeEnv
from touchline.envs.format.step_format import Layout, Needs
from touchline.envs.pool.metering import resident_bytes
from touchline.parts.hardware import choose_device
from touchline.parts.ranks import current_ranks
from touchline.parts.sizing.footprint import Footprint, unbuilt, weigh
from touchline.runs.memory.estimate import Estimate, Place, Share
from touchline.runs.memory.learning import GroupShares, joint_shares
from touchline.runs.memory.processes import process_shares
from touchline.runs.ranks.checks import as_one_rank_has_it
from touchline.runs.spec import Party, RunSpec

logger = logging.getLogger("touchline")


def require_room_for_envs(spec: RunSpec, make_env: MakeEnv, needs: Needs, trains: bool) -> None:
    """Refuse a run that its settings alone show to be too large.

    Only a batched env, which is made all at once, is looked at beforehand. A user's function is
    not called for that, as a simulator may be slow to start, or start only once.
    """
    _judged(estimate(spec, None), trains).require_room()
    if isinstance(make_env, BatchedFactory) and isinstance(spec.env, str):
        with closing(make_env.make_slice(range(1), 0, needs)) as sample:
            layout = sample.layouts()[0]
        _judged(_estimate(spec, layout, {}), trains).require_room()


def require_room_for_learning(spec: RunSpec, layout: Layout, trains: bool) -> None:
    """Refuse a run that cannot fit with these spaces, and warn of one that is not expected to."""
    measured = {"process": resident_bytes()}
    found = _judged(estimate(spec, layout, measured, trains), trains)
    found.require_room()
    for place, limit in found.limits.items():
        if found.likely(place) > limit.size:
            needed = in_units(found.likely(place))
            logger.warning(
                "This run may need %s of memory, and %s. --dry-run shows what for.", needed, limit
            )


def estimate(
    spec: RunSpec,
    layout: Layout | None,
    measured: Mapping[str, int] | None = None,
    trains: bool = True,
) -> Estimate:
    """Estimate a run's memory. Without a `layout`, that is what the settings alone show.

    `measured` may give the bytes of this `process`, of a `worker` and of an `env`.
    """
    measured = measured or {}
    rough = _estimate(spec, layout, measured)
    # Weighing encodes a real observation, for which a run that is too large may have no room.
    if layout is None or _judged(rough, trains).refusal():
        return rough
    return _estimate(spec, layout, measured, weighs=True)


def limit_for(spec: RunSpec) -> Limit:
    """Return the host's limit, for the run's process and the workers of its two pools."""
    run = spec.settings.run
    limit = memory_limit(1 + spec.workers(run.n_envs) + spec.workers(run.n_eval_envs))
    sharers = current_ranks().count_on_host
    if sharers == 1:
        return limit
    return Limit(limit.size // sharers, f"for each of {sharers} ranks, {limit.whose}")


def _judged(found: Estimate, trains: bool) -> Estimate:
    """Return the part of an estimate by which the run is to be judged."""
    return found if trains else found.without_training()


def _estimate(
    spec: RunSpec,
    layout: Layout | None,
    measured: Mapping[str, int],
    weighs: bool = False,
) -> Estimate:
    spec = as_one_rank_has_it(spec, current_ranks().count)
    device = choose_device(spec.options.device)
    place: Place = "gpu" if device.type == "cuda" else "host"
    shares = process_shares(spec, layout, measured)
    if layout is None:
        # Only the env shows whether `per_team` leaves a side to the run's own algorithm.
        for own in [spec.of_side(side) for side in spec.settings.sides] or [spec]:
            shares += GroupShares(own, None, Footprint(view=own.settings.policy.frame_stack), place)
    else:
        for party in spec.parties(layout):
            shares += _shares_of(party, place, weighs)
    limits: dict[Place, Limit] = {"host": limit_for(spec)}
    if place == "gpu" and layout is not None:
        _, total = torch.cuda.mem_get_info(device)
        limits["gpu"] = Limit(total, f"the GPU ({device}) has")
    return Estimate(_joined(shares), limits)


def _shares_of(party: Party, place: Place, weighs: bool) -> Iterator[Share]:
    """Yield what one algorithm's groups need. Their networks are built only if it `weighs` them."""
    spec = party.spec
    find_footprint: Callable[..., Footprint] = unbuilt
    if weighs:
        find_footprint = partial(weigh, make_network=find_algorithm(spec.algo).algorithm.Network)
    for group in party.layout.groups.values():
        footprint = find_footprint(group, spec.settings.policy, party.layout.state_space)
        yield from GroupShares(spec, group, footprint, place)
    yield from joint_shares(spec, party.layout, place)


def _joined(shares: Sequence[Share]) -> list[Share]:
    """Make one share of all groups' parts of a kind."""
    joined: dict[str, Share] = {}
    for share in shares:
        earlier = joined.get(share.name)
        joined[share.name] = share if earlier is None else _both(earlier, share)
    return list(joined.values())


def _both(first: Share, second: Share) -> Share:
    # Groups gather and learn in turn, so only what stays adds up.
    join: Callable[..., int] = sum if second.phase is None or second.stays else max
    larger = first if first.least >= second.least else second
    least = join([first.least, second.least])
    likely = join([first.likely, second.likely])
    return replace(larger, least=least, likely=likely)

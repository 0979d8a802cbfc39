"""The moments at which memory is judged: before a run's envs are made, and before its networks are."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch

from touchline.algorithms import find_algorithm
from touchline.base.memory_limit import Limit, in_units, memory_limit
from touchline.envs.format.step_format import Layout, Needs
from touchline.envs.pool.metering import resident_bytes
from touchline.envs.pool.slices import Batched, MakeEnv
from touchline.parts.hardware import choose_device
from touchline.parts.sizing.footprint import Footprint, unbuilt, weigh
from touchline.runs.memory.estimate import Estimate, Place, Share
from touchline.runs.memory.shares import GroupShares, process_shares
from touchline.runs.spec import RunSpec

logger = logging.getLogger("touchline")


def require_room_for_envs(spec: RunSpec, make_env: MakeEnv, needs: Needs, trains: bool) -> None:
    """Before any env is made. Only a batched env, which is made all at once, is looked at beforehand."""
    _judged(estimate(spec, None), trains).require_room()
    if isinstance(make_env, Batched):
        layout = make_env.make_slice(range(1), 0, needs).layouts()[0]
        _judged(_estimate(spec, layout, unbuilt, {}), trains).require_room()


def require_room_for_learning(spec: RunSpec, layout: Layout, trains: bool) -> None:
    """Once the spaces are known. It also warns of a run that may fit, but is not expected to."""
    found = _judged(estimate(spec, layout, {"process": resident_bytes()}, trains), trains)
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
    """Without a `layout`, it is what the settings alone show."""
    rough = _estimate(spec, layout, unbuilt, measured or {})
    # Weighing encodes one real observation, which a run that is already too large may have no room for.
    if layout is None or _judged(rough, trains).refusal():
        return rough
    network = find_algorithm(spec.algo).algorithm.Network
    return _estimate(spec, layout, partial(weigh, make_network=network), measured or {})


def _judged(found: Estimate, trains: bool) -> Estimate:
    return found if trains else found.without_training()


def _estimate(
    spec: RunSpec,
    layout: Layout | None,
    find_footprint: Callable[..., Footprint],
    measured: Mapping[str, int],
) -> Estimate:
    settings, device = spec.settings, choose_device(spec.options.device)
    place: Place = "gpu" if device.type == "cuda" else "host"
    shares = process_shares(spec, layout, isinstance(spec.recipe().factory(), Batched), measured)
    if layout is None:
        shares += GroupShares(spec, None, Footprint(view=settings.policy.frame_stack), place)
    else:
        for group in layout.groups.values():
            footprint = find_footprint(group, settings.policy, layout.state_space)
            shares += GroupShares(spec, group, footprint, place)
    limits: dict[Place, Limit] = {"host": limit_for(spec)}
    if place == "gpu" and layout is not None:
        limits["gpu"] = Limit(torch.cuda.mem_get_info(device)[1], f"the GPU ({device}) has")
    return Estimate(_joined(shares), limits)


def limit_for(spec: RunSpec) -> Limit:
    """The host's, for the run's process and the workers of its two pools."""
    run = spec.settings.run
    return memory_limit(1 + spec.workers(run.n_envs) + spec.workers(run.n_eval_envs))


def _joined(shares: Sequence[Share]) -> list[Share]:
    """One share for all groups' parts of a kind. Groups gather and learn in turn, so only what stays adds up."""
    joined: dict[str, Share] = {}
    for share in shares:
        if (earlier := joined.get(share.name)) is not None:
            join: Callable[..., int] = sum if share.phase is None or share.stays else max
            least, likely = join([earlier.least, share.least]), join([earlier.likely, share.likely])
            share = replace(
                max(earlier, share, key=lambda each: each.least), least=least, likely=likely
            )
        joined[share.name] = share
    return list(joined.values())

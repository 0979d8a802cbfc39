"""What a run must be like to be shared among ranks. It needs no torch."""

import math
from dataclasses import replace
from typing import Any

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError
from touchline.runs.spec import RunSpec
from touchline.settings.resolve import ResolvedSettings

_SHARED_SIZES = ("batch_size", "buffer_size")


def check_for_ranks(spec: RunSpec) -> None:
    """Refuse a run that its ranks cannot share evenly, or at all."""
    options = spec.options
    count = options.ranks or 1
    if options.ranks is None and (options.exchange != "auto" or options.rank_timeout):
        raise InputError("exchange and rank_timeout are for a run on several ranks. Add --ranks.")
    if count == 1:
        return
    for record in map(find_algorithm, spec.algos):
        if record.traits.exchange is None:
            raise InputError(
                f"{record.label} cannot train on several ranks. That takes an algorithm whose "
                "updater learns from rollouts or a replay, as ppo's and sac's do."
            )
        if options.exchange not in ("auto", *record.traits.exchanges):
            raise InputError(f"{record.label} cannot exchange {options.exchange} between ranks.")
    if spec.settings.run.demonstrations is not None:
        raise InputError("Demonstrations cannot fill the replay buffers of several ranks.")
    if options.save_replay_buffer:
        raise InputError(
            "save_replay_buffer writes one buffer, and each rank has its own. They are in the "
            "checkpoints, from which `resume -n` trains on."
        )
    _require_even_shares(spec, count)


def as_one_rank_has_it(spec: RunSpec, count: int) -> RunSpec:
    """Return the spec with one rank's share of the sizes, by which its memory is estimated."""
    return spec if count == 1 else replace(spec, settings=_share_of(spec.settings, count))


def _share_of(settings: ResolvedSettings, count: int) -> ResolvedSettings:
    sizes = {key: size // count for key, size in _sizes_in(settings.algorithm).items()}
    envs = {key: -(-getattr(settings.run, key) // count) for key in ("n_envs", "n_eval_envs")}
    sides = {
        name: side._replace(settings=_share_of(side.settings, count))
        for name, side in settings.sides.items()
    }
    algorithm = settings.algorithm.model_copy(update=sizes)
    return replace(
        settings, run=settings.run.model_copy(update=envs), algorithm=algorithm, sides=sides
    )


def _sizes_in(settings: Any) -> dict[str, int]:
    sizes = {key: getattr(settings, key, None) for key in _SHARED_SIZES}
    return {key: size for key, size in sizes.items() if isinstance(size, int)}


def _require_even_shares(spec: RunSpec, count: int) -> None:
    sizes = [("n_envs", spec.settings.run.n_envs)]
    for settings in spec.settings.with_sides:
        sizes += _sizes_in(settings.algorithm).items()
    if spec.options.exchange == "rollouts":
        sizes = [(key, size) for key, size in sizes if key != "batch_size"]
    uneven = [f"{key} is {size:,}" for key, size in dict.fromkeys(sizes) if size % count]
    if uneven:
        shared = math.gcd(*(size for _, size in sizes))
        fitting = [str(ranks) for ranks in range(1, shared + 1) if shared % ranks == 0]
        raise InputError(
            f"{' and '.join(uneven)}, which {count} ranks cannot share evenly. Sizes are totals "
            f"over all ranks, so give a new run a multiple of {count} with -params. The numbers "
            f"of ranks that fit as it is: {', '.join(fitting)}."
        )

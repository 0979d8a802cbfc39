"""Chooses a rank's GPU, and what the ranks exchange. Neither depends on any timing."""

import torch

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError
from touchline.parts.hardware import choose_device
from touchline.parts.networks.encoders import ConvNet
from touchline.runs.loop import Loop
from touchline.runs.ranks.places import Place
from touchline.runs.spec import RunSpec

# A core's rate of arithmetic, a fast link, and the waits of one update's few exchanges.
_OPERATIONS_A_SECOND = 50e9
_BYTES_A_SECOND = 1.25e9
_SECONDS_OF_LATENCY = 1e-3


def device_for(name: str, place: Place) -> str:
    """Return the CPU, or the GPU with the rank's number on its host."""
    if name.startswith("cuda:") and name != "cuda:0":
        raise InputError(
            "Each rank takes the next GPU, so say --device cuda, and choose the cards with "
            "CUDA_VISIBLE_DEVICES."
        )
    if choose_device(name).type == "cpu":
        return "cpu"
    cards = torch.cuda.device_count()
    if cards < place.count_on_host:
        raise InputError(
            f"Each rank needs a GPU of its own, and this machine has {cards} for "
            f"{place.count_on_host} ranks. Use fewer ranks, or --device cpu."
        )
    return f"cuda:{place.rank_on_host}" if place.rank_on_host else "cuda"


def choose_exchange(spec: RunSpec, loop: Loop) -> str:
    """Return "rollouts" if averaging an update's gradients takes longer than sharing it saves."""
    if spec.options.exchange != "auto":
        return spec.options.exchange
    records = [find_algorithm(algo) for algo in spec.algos]
    possible = set.intersection(*(set(record.traits.exchanges) for record in records))
    if not possible:
        raise InputError(
            f"{' and '.join(record.label for record in records)} cannot share ranks, as one "
            "exchanges only rollouts and another only gradients."
        )
    if len(possible) == 1:
        return possible.pop()
    policies = loop.model.policies
    has_images = any(isinstance(x, ConvNet) for each in policies.values() for x in each.modules())
    # A user's algorithm may learn from more than the rollout.
    if has_images or not all(record.is_built_in for record in records):
        return "gradients"
    sizes = loop.algorithm.batch_sizes()
    operations = 3 * sum(policies[group].operations * size for group, size in sizes.items())
    saved = (1 - 1 / loop.ranks.count) * operations / _OPERATIONS_A_SECOND
    weights = sum(weight.nbytes for updater in loop.updaters for weight in updater.weights)
    spent = len(loop.updaters) * _SECONDS_OF_LATENCY + 2 * weights / _BYTES_A_SECOND
    return "rollouts" if spent > saved else "gradients"

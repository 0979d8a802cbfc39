"""Choices of device, threads and driver. They follow from the settings and the machine, never from timing."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from touchline.envs.array_pool import usable_cores
from touchline.errors import InputError

# Below this many multiplications in a minibatch's forward pass, a second thread costs more than it gives.
_WORK_FOR_THREADS = 20_000_000
_MOST_THREADS = 8
# Compiling saves about a millisecond an update, and takes about ten seconds.
_UPDATES_THAT_REPAY_COMPILING = 7_000


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index.isdigit() or name == "cuda")):
        raise InputError(f"The device must be auto, cpu, cuda or cuda:N, not '{name}'.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"The device '{name}' is not available: torch sees {torch.cuda.device_count()} GPUs.")
    return torch.device(name)


def is_small(network: nn.Module, batch_size: int) -> bool:
    """Whether an update's cost is mostly the overhead of its operations."""
    if any(isinstance(layer, nn.Conv2d) for layer in network.modules()):
        return False
    return sum(weight.numel() for weight in network.parameters()) * batch_size < _WORK_FOR_THREADS


def choose_threads(network: nn.Module, batch_size: int) -> int:
    return 1 if is_small(network, batch_size) else min(usable_cores(), _MOST_THREADS)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def repays_compiling(network: nn.Module, batch_size: int, updates: int) -> bool:
    return is_small(network, batch_size) and updates >= _UPDATES_THAT_REPAY_COMPILING

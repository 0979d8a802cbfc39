"""Choices of device, threads and driver. They follow from the settings and the machine, never from timing."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from touchline.errors import InputError
from touchline.processes import usable_cores

# Below this many floating-point operations in a minibatch's forward pass, an update is mostly overhead.
_SMALL_UPDATE = 40e6
# Above this many it is all matrix products, which compiling leaves as they are.
_BOUND_BY_PRODUCTS = 400e6
_MOST_THREADS = 8
# Compiling saves one or two milliseconds an update, and takes some fifteen seconds.
_UPDATES_THAT_REPAY_COMPILING = 7_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index.isdigit() or name == "cuda")):
        raise InputError(f"The device must be auto, cpu, cuda or cuda:N, not '{name}'.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"The device '{name}' is not available: torch sees {torch.cuda.device_count()} GPUs.")
    return torch.device(name)


def has_bf16(device: torch.device) -> bool:
    """In its own instructions. Without them, bf16 is slower than 32 bits."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def has_room_for(size: int, device: torch.device) -> bool:
    """Whether it is a GPU that can hold this many bytes, and leave as many for networks and other runs."""
    return device.type == "cuda" and 2 * size <= torch.cuda.mem_get_info(device)[0]


def choose_threads(operations: int, batch_size: int) -> int:
    return 1 if operations * batch_size < _SMALL_UPDATE else min(usable_cores(), _MOST_THREADS)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """glibc would hand a CNN's activations back to the kernel after each update, and then fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # the most that it accepts
        mallopt(_M_TRIM_THRESHOLD, 2**30)


def repays_compiling(operations: int, batch_size: int, updates: int) -> bool:
    return operations * batch_size < _BOUND_BY_PRODUCTS and updates >= _UPDATES_THAT_REPAY_COMPILING

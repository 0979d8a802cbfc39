"""Choices of device, threads and driver. They follow from settings and machine, never timing."""

import ctypes
import logging
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from touchline.base.errors import InputError
from touchline.base.processes import usable_cores

# Below this many operations in a minibatch's forward pass, an update is mostly overhead.
_SMALL_UPDATE = 40e6
# Above this many it is all matrix products, for which compiling can do little.
_BOUND_BY_PRODUCTS = 2e9
_MOST_THREADS = 8
# Compiling saves one or two milliseconds an update, and takes a second or two.
_UPDATES_THAT_REPAY_COMPILING = 1_000
# Native acting saves about 50 microseconds a step of the envs, and takes half a second to build.
_STEPS_THAT_REPAY_COMPILING = 10_000
# Above this many operations in a step's forward pass, torch's products and threads are as quick.
_LARGEST_NATIVE_STEP = 100e6
# From malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3

logger = logging.getLogger("touchline")


def choose_device(name: str) -> torch.device:
    """Return the device that `--device` names, or raise InputError if it cannot be used."""
    if name == "auto":
        return _best_device()
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index.isdigit() or name == "cuda")):
        raise InputError(f"The device must be auto, cpu, cuda or cuda:N, not '{name}'.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        count = torch.cuda.device_count()
        raise InputError(f"The device '{name}' is not available: torch sees {count} GPUs.")
    if kind == "cuda" and (fault := fault_of_gpu(int(index or 0))):
        raise InputError(f"The device '{name}' cannot be used: {fault}.")
    return torch.device(name)


def fault_of_gpu(index: int) -> str | None:
    """Say why the installed torch has no kernels for a card, or return None if it has."""
    built_for = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built_for:  # a build for AMD's cards names them otherwise
        return None
    major, minor = torch.cuda.get_device_capability(index)
    for kind, built_major, built_minor in built_for:
        is_new_enough = (major, minor) >= (int(built_major), int(built_minor))
        # Binaries (sm) serve one major version. PTX (compute) is compiled for any later card.
        if is_new_enough and (kind == "compute" or major == int(built_major)):
            return None
    name = torch.cuda.get_device_name(index)
    return f"torch {torch.__version__} is not built for the {name} (capability {major}.{minor})"


def _best_device() -> torch.device:
    faults = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        fault = fault_of_gpu(index)
        if fault is None:
            return torch.device(f"cuda:{index}" if index else "cuda")
        faults.append(fault)
    if faults:
        _warn_once(f"Using the CPU, since {faults[0]}.")
    return torch.device("cpu")


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """Return the tensor on `device`. It goes to a GPU through pinned memory, without a wait."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextmanager
def using_device(device: torch.device) -> Iterator[None]:
    """Make a run's GPU the current one, and have cuDNN choose kernels that repeat bit for bit."""
    if device.type != "cuda":
        yield
        return
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        with torch.cuda.device(device):
            yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


def has_bf16(device: torch.device) -> bool:
    """Tell whether the device has bf16 instructions, without which bf16 is slower than fp32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def has_room_for(size: int, device: torch.device) -> bool:
    """Tell whether it is a GPU that can hold `size` bytes, and leave as many for all else."""
    return device.type == "cuda" and 2 * size <= torch.cuda.mem_get_info(device)[0]


def choose_threads(operations: int, batch_size: int) -> int:
    """Choose torch's threads for a network that takes `operations` on one step of one env."""
    return 1 if operations * batch_size < _SMALL_UPDATE else min(usable_cores(), _MOST_THREADS)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Give torch this many threads, and afterwards as many as it had."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """Stop glibc from returning a CNN's activations to the kernel after each update."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # the most that it accepts
        mallopt(_M_TRIM_THRESHOLD, 2**30)


def repays_compiling(operations: int, batch_size: int, updates: int) -> bool:
    """Tell whether this many updates save more time by compiling than that takes."""
    is_small = operations * batch_size < _BOUND_BY_PRODUCTS
    return is_small and updates >= _UPDATES_THAT_REPAY_COMPILING


def repays_native_acting(operations: int, n_envs: int, n_timesteps: int, compiles: bool) -> bool:
    """Tell whether to act natively, in a run that `compiles` its updates or that does not."""
    is_long = n_timesteps // n_envs >= _STEPS_THAT_REPAY_COMPILING
    return operations * n_envs < _LARGEST_NATIVE_STEP and (compiles or is_long)

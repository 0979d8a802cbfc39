"""Pretend GPUs: CPU tensors that claim to be on a card, and are held to CUDA's rules.

Real numbers flow, so a run under `pretend()` trains. These raise, as they do on a card: mixed
devices, `.numpy()` of a device tensor, a wait for the host inside a graph, a capture on another
card's stream, and the gradient of an LSTM in eval mode. It knows nothing of kernels, memory or
speed.
"""

import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import torch

from pretend_gpu.cards import Card, Cards
from pretend_gpu.graphs import Graph, capturing
from pretend_gpu.placement import Placement

__all__ = ["Card", "pretend"]


@contextmanager
def pretend(*cards):
    """Put these cards, or one modern one, in the machine. Yields their `Cards`."""
    machine = Cards(cards or [Card()])
    stand_ins = machine.cuda_functions() | {
        "CUDAGraph": Graph,
        "graph": partial(capturing, machine),
    }
    run_thread = threading.Thread.run
    group = torch.optim.Optimizer._group_tensors_by_device_and_dtype

    def run_thread_with_placement(thread):
        with Placement(machine):
            run_thread(thread)

    def group_by_claimed_device(lists, with_indices=False):
        # Torch groups in C++, which sees the true device.
        groups = group(lists, with_indices).items()
        return {(members[0][0][0].device, dtype): members for (_, dtype), members in groups}

    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **stand_ins))
        stack.enter_context(patch.object(threading.Thread, "run", run_thread_with_placement))
        stack.enter_context(
            patch.object(
                torch.optim.Optimizer,
                "_group_tensors_by_device_and_dtype",
                staticmethod(group_by_claimed_device),
            )
        )
        stack.enter_context(Placement(machine))
        yield machine

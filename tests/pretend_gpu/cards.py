"""The cards in a pretend machine, and what `torch.cuda` says of them."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import torch

BUILT_FOR = ["sm_75", "sm_80", "sm_90", "compute_90"]


@dataclass(frozen=True)
class Card:
    name: str = "Pretend GPU"
    capability: tuple[int, int] = (7, 5)
    memory: int = 2**36


class Cards:
    def __init__(self, cards):
        self.cards = list(cards)
        self.current = 0
        self.touched = set()  # the cards that have been given memory or work
        self.waits = 0  # how often the host has waited for a card
        self.replays = 0  # of CUDA graphs
        self.capturing_thread = None
        self.forbids_other_threads = True  # as all modes of capture but "thread_local" do
        self.shared_capture_stream = None

    @property
    def is_capturing(self):
        return self.capturing_thread == threading.get_ident()

    def index_of(self, device):
        """The card that a device stands for, or None for any other device."""
        if isinstance(device, int):
            return device
        device = torch.device("cuda" if device is None else device)
        if device.type != "cuda":
            return None
        return self.current if device.index is None else device.index

    def touch(self, index):
        if index >= len(self.cards):
            raise RuntimeError("CUDA error: invalid device ordinal")
        if self.cards[index].capability < (7, 5):
            raise RuntimeError("CUDA error: no kernel image is available for this device")
        self.touched.add(index)

    def wait(self, cause):
        is_forbidden = self.capturing_thread is not None and self.forbids_other_threads
        if is_forbidden or self.is_capturing:
            raise RuntimeError(f"CUDA error: {cause} is not permitted when a stream is capturing")
        self.waits += 1

    def new_stream(self, device=None):
        return SimpleNamespace(card=self.index_of(device))

    @contextmanager
    def selecting(self, device):
        before = self.current
        self.current = self.index_of(device)
        try:
            yield
        finally:
            self.current = before

    def cuda_functions(self):
        def card(device=None):
            return self.cards[self.index_of(device)]

        return {
            "is_available": lambda: True,
            "device_count": lambda: len(self.cards),
            "current_device": lambda: self.current,
            "device": self.selecting,
            "get_arch_list": lambda: BUILT_FOR,
            "get_device_name": lambda device=None: card(device).name,
            "get_device_capability": lambda device=None: card(device).capability,
            "is_bf16_supported": lambda including_emulation=True: (
                including_emulation or card().capability >= (8, 0)
            ),
            "mem_get_info": lambda device=None: (card(device).memory, card(device).memory),
            "synchronize": lambda device=None: self.wait("synchronize"),
            "Stream": self.new_stream,
            "current_stream": self.new_stream,
            "stream": lambda stream: self.selecting(stream.card),
            "is_current_stream_capturing": lambda: self.is_capturing,
        }

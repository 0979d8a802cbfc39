"""bf16 arithmetic for training alone. Any other use of the model gets what its file would give."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from touchline.base.errors import InputError
from touchline.parts.experience.policy import Policy
from touchline.parts.hardware import has_bf16
from touchline.parts.networks.encoders import ConvNet
from touchline.runs.loop import Loop
from touchline.runs.progress import Progress


def cnns_in_bf16(policies: Iterable[Policy], precision: str, device: torch.device) -> list[ConvNet]:
    """Return the CNNs that training is to run in bf16, by the setting `precision`."""
    modules = (module for policy in policies for module in policy.modules())
    cnns = [module for module in modules if isinstance(module, ConvNet)]
    if precision == "bf16" and not cnns:
        raise InputError("precision: bf16 is for the built-in CNNs, and this network has none.")
    uses_bf16 = precision == "bf16" or (precision == "auto" and has_bf16(device))
    return cnns if uses_bf16 else []


class Bf16Loop(Loop):
    """Has the CNNs in bf16 within each step. Between steps, observers find them in fp32."""

    def __init__(self, cnns: list[ConvNet], *arguments: Any) -> None:
        self._cnns = cnns
        # The copies that an algorithm makes, as targets or to learn in a thread, stay in bf16.
        with self._in_bf16():
            super().__init__(*arguments)

    def collect(self) -> Progress:
        with self._in_bf16():
            return super().collect()

    def _learn(self, progress: Progress) -> None:
        with self._in_bf16():
            super()._learn(progress)

    @contextmanager
    def _in_bf16(self) -> Iterator[None]:
        for cnn in self._cnns:
            cnn.in_bf16 = True
        try:
            yield
        finally:
            for cnn in self._cnns:
                cnn.in_bf16 = False

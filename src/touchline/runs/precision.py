"""bf16 arithmetic for training alone. Whoever else uses the model gets the actions that its file would give."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from touchline.base.errors import InputError
from touchline.parts.experience.policy import Policy
from touchline.parts.hardware import has_bf16
from touchline.parts.networks.encoders import ConvNet
from touchline.runs.loop import Loop, Progress


def cnns_in_bf16(policies: Iterable[Policy], precision: str, device: torch.device) -> list[ConvNet]:
    """Those that the setting `precision` has training run in bf16."""
    cnns = [
        module for policy in policies for module in policy.modules() if isinstance(module, ConvNet)
    ]
    if precision == "bf16" and not cnns:
        raise InputError("precision: bf16 is for the built-in CNNs, and this network has none.")
    return cnns if precision == "bf16" or (precision == "auto" and has_bf16(device)) else []


class Bf16Loop(Loop):
    """The CNNs are in bf16 within each step. Between steps, evaluations and callbacks find them in fp32."""

    def __init__(self, cnns: list[ConvNet], *arguments: Any) -> None:
        self._cnns = cnns
        with (
            self._in_bf16()
        ):  # the copies that an algorithm makes, as targets or to learn in a thread, stay so
            super().__init__(*arguments)

    def __iter__(self) -> Iterator[Progress]:
        steps = super().__iter__()
        while True:
            with self._in_bf16():
                progress = next(steps, None)
            if progress is None:
                return
            yield progress

    @contextmanager
    def _in_bf16(self) -> Iterator[None]:
        for cnn in self._cnns:
            cnn.in_bf16 = True
        try:
            yield
        finally:
            for cnn in self._cnns:
                cnn.in_bf16 = False

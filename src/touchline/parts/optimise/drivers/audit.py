"""Finds out whether a loss reads Python state, which a trace or a CUDA graph would freeze.

From time to time the loss is run eagerly, and each call that it makes to torch is written down.
If that list differs from the first one, the compiled step no longer computes the same loss.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from touchline.parts.experience.batch import Batch
from touchline.parts.networks.encoders import tracing
from touchline.parts.networks.view import Tensors
from touchline.parts.optimise.drivers.native import CannotCompile
from touchline.parts.optimise.drivers.readings import Readings
from touchline.parts.optimise.objective import Objective

# An audit costs as much as dozens of compiled updates. State mostly changes between rounds.
_LEAST_UPDATES_BETWEEN = 16
_MOST_UPDATES_BETWEEN = 128
_UPDATES_BETWEEN_WHILE_QUIET = 1024  # while no value that the loss names has changed


class _Transcript(TorchFunctionMode):
    """Lists each call with its Python arguments, and with where each of its tensors came from."""

    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()
        self.entries: list[Any] = []
        # Tensors such as weights, with their values before. Kept alive, their ids stay theirs.
        self.outside: dict[int, tuple[Tensor, Tensor]] = {}
        self._made = list(inputs)
        self._number_of = {id(tensor): number for number, tensor in enumerate(inputs)}

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        entries = list(map(self._entry_for, tree_leaves((args, kwargs))))
        result = function(*args, **(kwargs or {}))
        outputs = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        if outputs or result is None:  # a question, as of a shape, is no part of a trace
            self.entries += [getattr(function, "__name__", None), *entries]
        for output in outputs:
            self._number_of.setdefault(id(output), len(self._made))
            self._made.append(output)
        return result

    def _entry_for(self, argument: Any) -> Any:
        if isinstance(argument, np.ndarray):
            return argument.tobytes()
        if not isinstance(argument, Tensor):
            return repr(argument)
        if id(argument) in self._number_of:
            return self._number_of[id(argument)]
        if id(argument) not in self.outside:
            self.outside[id(argument)] = (argument, argument.clone())
        return ("outside", id(argument))


class Audit:
    """Compares a loss's calls with those that it made when it first met inputs of the same form."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._first: dict[object, tuple[list[Any], Any]] = {}
        self._readings = Readings(None)
        self._updates = 0
        self._last_audit = 0
        self._last_look = 0  # at the readings
        self._round_has_ended = False

    def end_round(self) -> None:
        self._round_has_ended = True

    def is_due(self, form: object) -> bool:
        """Call it before each update. It tells whether to `check` first."""
        self._updates += 1
        since = self._updates - self._last_look
        has_ended = self._round_has_ended
        self._round_has_ended = False
        if form not in self._first or self._updates <= _LEAST_UPDATES_BETWEEN:
            return True
        if since < _LEAST_UPDATES_BETWEEN or not (has_ended or since >= _MOST_UPDATES_BETWEEN):
            return False
        self._last_look = self._updates
        is_overdue = self._updates - self._last_audit >= _UPDATES_BETWEEN_WHILE_QUIET
        return is_overdue or self._readings.may_have_changed()

    def check(self, form: object, batch: Batch, coefficients: Tensors) -> None:
        """Run the loss, and raise CannotCompile if a compiled step would not do the same."""
        self._last_audit = self._last_look = self._updates
        with self._objective.in_training_mode():
            transcript = self._transcribe(batch, coefficients)
        self._readings = Readings(self._objective.loss)
        first, _ = self._first.setdefault(form, (transcript.entries, transcript.outside))
        if transcript.entries != first:
            raise CannotCompile(
                f"{self._objective.name} depends on a Python value that has changed. Pass it as a "
                "coefficient"
            )

    @torch.no_grad()
    def _transcribe(self, batch: Batch, coefficients: Tensors) -> _Transcript:
        inputs = [*batch.columns.values(), *coefficients.values()]
        cards = [inputs[0].device] if inputs[0].is_cuda and torch.cuda.is_initialized() else []
        transcript = _Transcript(inputs)
        holder = getattr(self._objective.loss, "__self__", None)
        attributes = getattr(holder, "__dict__", {})
        before = dict(attributes)
        lists = [(each, len(each)) for each in before.values() if isinstance(each, list)]
        with torch.random.fork_rng(cards), tracing(), transcript:
            self._objective.forward(batch, coefficients)

        # A replay would not repeat what the loss does on the side, and this run must not count.
        has_effects = any(value is not before.get(name) for name, value in attributes.items())
        attributes.clear()
        attributes.update(before)
        for each, length in lists:
            has_effects |= len(each) != length
            del each[length:]
        for tensor, earlier in transcript.outside.values():
            if not torch.equal(tensor, earlier):
                # A compiled step repeats a change in a frozen weight, such as a running mean.
                has_effects |= tensor.requires_grad or not isinstance(tensor, torch.nn.Parameter)
                tensor.copy_(earlier)
        if has_effects:
            raise CannotCompile(f"{self._objective.name} changes the algorithm's attributes")
        return transcript

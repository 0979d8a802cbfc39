"""Runs a pure function of tensors as native code, from NumPy arrays to NumPy arrays.

Between two env steps there is little arithmetic, and each call to torch would cost more than all
of it. So after the first call torch is not called, except to ask where the weights lie.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import getitem
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from touchline.parts.networks.encoders import tracing
from touchline.parts.networks.view import Tensors
from touchline.parts.optimise.drivers.native import CannotCompile, compile_natively, find_compiler

logger = logging.getLogger("touchline")


class _Constants(TorchFunctionMode):
    """Turns what a function makes with `torch.tensor`, such as a space's bounds, into arguments.

    It notes those tensors in `made`. Given `stand_ins`, it hands those out in their place.
    """

    def __init__(self, stand_ins: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.made: list[Tensor] = []
        self._stand_ins = None if stand_ins is None else iter(stand_ins)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is torch.tensor and self._stand_ins is not None:
            return next(self._stand_ins)
        result = func(*args, **(kwargs or {}))
        if func is torch.tensor:
            self.made.append(result.clone())
        return result


class ArrayFunction:
    """A function of named tensors, which is built at its first call for arrays of those shapes.

    It may return tensors in any nest of tuples and dicts, and new arrays come back in that nest.
    It may read the weights and buffers of `modules`, and change the buffers in place. If it cannot
    be compiled, torch runs it.
    """

    def __init__(self, function: Callable[[Tensors], Any], modules: Iterable[nn.Module]) -> None:
        self._function = function
        # A tensor is looked up where its module keeps it, since the module may replace it.
        self._places: list[tuple[Any, str]] = [
            (table, name)
            for module in nn.ModuleList(modules).modules()
            for table in (module._parameters, module._buffers)
            for name, tensor in table.items()
            if tensor is not None
        ]
        self._tables: list[Any] = []  # with the names, the places that the code reads
        self._names: list[str] = []
        self._native: Any = None
        self._constants: list[Tensor] = []
        self._addresses: list[int] | None = None
        self._has_failed = False

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> Any:
        if list(map(Tensor.data_ptr, map(getitem, self._tables, self._names))) != self._addresses:
            self._bind(arrays)
        if self._has_failed:
            return self._in_torch(arrays)
        for name, array in self._inputs:
            array[...] = arrays[name]
        if self._run():
            raise IndexError("index out of range in a compiled function")
        return self._nest(map(np.ndarray.copy, self._outputs))

    def _bind(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Point the code at the modules' tensors, which a compiled update moves."""
        self._tables = []
        self._names = []
        self._addresses = []
        held = list(dict.fromkeys(table[name] for table, name in self._places))
        with torch.inference_mode(False), torch.no_grad():
            inputs = {name: _as_tensor(array) for name, array in arrays.items()}
            arguments = [*inputs.values(), *held]
            try:
                if self._native is None or not self._native.fits(arguments + self._constants):
                    self._build(inputs, held)
                self._run, results = self._native.bound_to(arguments + self._constants)
            except CannotCompile as error:
                self._has_failed = True
                if find_compiler() is not None:  # the updates have said if there is none
                    logger.warning("Acting goes on without compiling, as %s.", error)
                return
        is_used = dict(zip(arguments, self._native.is_used, strict=False))
        for table, name in self._places:
            if is_used[table[name]]:
                self._tables.append(table)
                self._names.append(name)
                self._addresses.append(table[name].data_ptr())
        self._inputs = [(name, each.numpy()) for name, each in inputs.items() if is_used[each]]
        self._outputs = [result.numpy() for result in results]

    def _build(self, inputs: Tensors, held: list[Tensor]) -> None:
        arguments = [*inputs.values(), *held]
        homes = [tensor.data for tensor in held]

        def on_stand_ins(stand_ins: Sequence[Tensor], constants: _Constants) -> list[Tensor]:
            try:
                for tensor, stand_in in zip(held, stand_ins[len(inputs) :], strict=False):
                    tensor.data = stand_in
                with constants:
                    returned = self._function(dict(zip(inputs, stand_ins, strict=False)))
                self._nest = _nester(returned)
                leaves, _ = tree_flatten(returned)
                # A weight that is returned as it is must stay its stand-in.
                return [leaf.detach() for leaf in leaves if isinstance(leaf, Tensor)]
            finally:
                for tensor, home in zip(held, homes, strict=True):
                    tensor.data = home

        def traceable(*stand_ins: Tensor) -> list[Tensor]:
            return on_stand_ins(stand_ins, _Constants(stand_ins[len(arguments) :]))

        with tracing():
            found = _Constants()
            on_stand_ins([argument.detach().clone() for argument in arguments], found)
            self._constants = found.made
            self._native = compile_natively(traceable, arguments + self._constants)

    @torch.no_grad()
    def _in_torch(self, arrays: Mapping[str, np.ndarray]) -> Any:
        returned = self._function({name: _as_tensor(array) for name, array in arrays.items()})
        return tree_map_only(Tensor, lambda tensor: tensor.numpy(force=True).copy(), returned)


def _as_tensor(array: np.ndarray) -> Tensor:
    """Copy an array to torch's own memory, as torch's products round by alignment."""
    return torch.from_numpy(array.copy()).clone()


def _nester(example: Any) -> Callable[[Iterable[np.ndarray]], Any]:
    """Return a function that puts arrays in the places of the example's tensors, in order."""
    if isinstance(example, Tensor):
        return next  # type: ignore[return-value]
    if type(example) is dict and all(isinstance(each, Tensor) for each in example.values()):
        names = list(example)
        return lambda arrays: dict(zip(names, arrays))  # noqa: B905 (`strict` is slower)
    leaves, shape = tree_flatten(example)

    def nest(arrays: Iterable[np.ndarray]) -> Any:
        rest = iter(arrays)
        return tree_unflatten([next(rest) if torch.is_tensor(x) else x for x in leaves], shape)

    return nest

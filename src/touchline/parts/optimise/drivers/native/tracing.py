"""Runs a function once, on copies of its arguments, and records what torch does."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.nn import functional
from torch.overrides import TorchFunctionMode, handle_torch_function
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from touchline.parts.optimise.drivers.native.decompositions import DECOMPOSITIONS
from touchline.parts.optimise.drivers.native.primitives import RULES
from touchline.parts.optimise.drivers.native.program import CannotCompile
from touchline.parts.optimise.drivers.native.recording import OUTSIDE_TENSOR, Recording

_UNMARKED_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
_VIEWS_IN_PLACE = ("squeeze_", "unsqueeze_", "t_", "transpose_", "detach_")
_READS_A_VALUE = "the loss reads a tensor's value in Python, as `if` and .item() do"
_REFUSALS = {"lift_fresh": OUTSIDE_TENSOR, "_local_scalar_dense": _READS_A_VALUE}


class Form(NamedTuple):
    """All that compiled code assumes about a tensor."""

    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype

    def empty(self) -> Tensor:
        """Return a new tensor of this form."""
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype)


class Trace(NamedTuple):
    """A recorded function. Its slots are the numbers, the arguments and then the results."""

    recording: Recording
    arguments: list[Form]
    results: list[Form]


class _NoRule(CannotCompile):
    def __init__(self, name: str) -> None:
        super().__init__(f"the operation {name} is not compiled")


def called_back(vector: Tensor, change: Callable[[Tensor], object]) -> Tensor:
    """In a trace, return a copy of the vector that `change` is to change in place at each call.

    It is not called during the trace, and no gradient passes through it.
    """
    return handle_torch_function(called_back, (vector,), vector, change)


class _PythonCalls(TorchFunctionMode):
    """Sees the calls that `_Tracer` would miss, or meet too late."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (Tensor.tolist, Tensor.numpy, Tensor.__array__):
            raise CannotCompile(_READS_A_VALUE)
        if func is called_back:
            with _disable_current_modes(), torch.no_grad():
                return self._recording.call_back(*args)
        if func is functional.one_hot:
            func = _one_hot
        return func(*args, **(kwargs or {}))


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Torch's own reads the indices' values, in order to check them."""
    if num_classes < 0:
        raise CannotCompile("one_hot needs its num_classes")
    return tensor.new_zeros(*tensor.shape, num_classes).scatter(-1, tensor[..., None], 1)


class _Tracer(TorchDispatchMode):
    """Sees each operation below autograd, so the backward pass's too."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # to be skipped, torch's compiler would have to be imported

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = func.overloadpacket.__name__
        kwargs = kwargs or {}
        if name in _REFUSALS:
            raise CannotCompile(_REFUSALS[name])
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise CannotCompile("the network draws random numbers")
        if func.namespace != "aten" or any(each.is_out for each in func._schema.arguments):
            raise _NoRule(name)
        with self:
            result = func.decompose(*args, **kwargs)
            if result is NotImplemented and name in DECOMPOSITIONS:
                result = DECOMPOSITIONS[name](*args, **kwargs)
        if result is not NotImplemented:
            return result
        if func.is_view or name in _UNMARKED_VIEWS or name in _VIEWS_IN_PLACE:
            return func(*args, **kwargs)
        if name in RULES:
            result = func(*args, **kwargs)
            if name in ("add", "sub", "div"):  # their options have been decomposed away
                args, kwargs = args[:2], {}
            RULES[name](self._recording, result, *args, **kwargs)
            return result
        try:
            with self:
                return _in_other_terms(func, name, args, kwargs)
        except _NoRule:
            raise _NoRule(name) from None  # the user knows this one, and not its parts


def _in_other_terms(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if name.endswith("_") and hasattr(torch.ops.aten, name[:-1]):
        return args[0].copy_(getattr(torch.ops.aten, name[:-1])(*args, **kwargs))
    if func in decomposition_table:
        result = decomposition_table[func](*args, **kwargs)
        if result is not NotImplemented:
            return result
    raise _NoRule(name)


def trace(function: Callable[..., Any], arguments: Sequence[Tensor]) -> Trace:
    """Record a function that returns a tensor, or a sequence of them."""
    recording = Recording()
    examples = [argument.detach().clone() for argument in arguments]
    forms = [_form_of(example) for example in examples]
    for example in examples:
        recording.add_slot(example)
    with _PythonCalls(recording), _Tracer(recording):
        returned = function(*examples)
    results = []
    for tensor in [returned] if isinstance(returned, Tensor) else returned:
        result = torch.empty(tensor.shape, dtype=tensor.dtype)
        recording.add_slot(result)
        recording.store(result.shape, recording.access(result), recording.access(tensor))
        results.append(_form_of(result))
    return Trace(recording, forms, results)


def _form_of(tensor: Tensor) -> Form:
    return Form(tensor.shape, tensor.stride(), tensor.dtype)

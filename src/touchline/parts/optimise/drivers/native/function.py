"""From a function of tensors to a callable that runs it as native code."""

import ctypes
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from touchline.parts.optimise.drivers.native.chunks import chunked
from touchline.parts.optimise.drivers.native.fusion import fused
from touchline.parts.optimise.drivers.native.huddle import openmp_parallel
from touchline.parts.optimise.drivers.native.library import find_compiler, load_library
from touchline.parts.optimise.drivers.native.program import CannotCompile, buffers_of
from touchline.parts.optimise.drivers.native.source import handwritten, write_source
from touchline.parts.optimise.drivers.native.threads import ThreadChoice, may_use_threads
from touchline.parts.optimise.drivers.native.tracing import Trace, trace

# A value that two loops compute must be the same in both, so no product is fused with a sum.
_FLAGS_FOR_LOOPS = ("-ffp-contract=off", "-fwrapv")
_FLAGS_FOR_RUNTIME = ("-ffp-contract=fast",)
_SHARED_ARENA_BYTES = 2**20
_CallBack = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_this_thread = threading.local()


class _SharedArena(threading.local):
    """A thread's small functions share their temporaries, so as to leave more of the cache."""

    def __init__(self) -> None:
        self.memory = torch.empty(_SHARED_ARENA_BYTES, dtype=torch.uint8, device="cpu")
        self.pointer = ctypes.c_void_p(self.memory.data_ptr())


_shared_arena = _SharedArena()


class _Runtime(ctypes.Structure):
    """See runtime.h."""

    _fields_ = (
        ("multiply", ctypes.c_void_p),
        ("argsort", ctypes.c_void_p),
        ("share", ctypes.c_void_p),
        ("parallel", ctypes.c_void_p),
        ("threads", ctypes.c_int64),
        ("call_back", _CallBack),
    )


class _Changes:
    """Runs the Python functions that native code calls back. An error waits until that returns."""

    def __init__(self, changes: Sequence[tuple[Callable[[Tensor], object], Tensor]]) -> None:
        self._changes = changes
        self._error: BaseException | None = None

    def __call__(self, changed: int, given: int, number: int) -> int:
        try:
            change, vector = self._changes[number]
            ctypes.memmove(vector.data_ptr(), given, vector.nbytes)
            change(vector)
            ctypes.memmove(changed, vector.data_ptr(), vector.nbytes)
        except BaseException as error:
            self._error = error
            return 1
        return 0

    def take_error(self) -> BaseException | None:
        error, self._error = self._error, None
        return error


def _load_runtime() -> _Runtime:
    library = load_library("runtime", handwritten("runtime.h", "runtime.c"), *_FLAGS_FOR_RUNTIME)
    functions = (library.multiply, library.argsort, library.share, openmp_parallel())
    return _Runtime(*(ctypes.cast(each or 0, ctypes.c_void_p) for each in functions))


class NativeFunction:
    """A built function. Its temporaries lie in one arena, so one thread may call it at a time.

    Attributes:
        is_used: for each argument, whether the code reads or writes it.
        result_forms: the shape and type of each result.
    """

    def __init__(self, traced: Trace) -> None:
        recording = traced.recording
        whole_steps = fused(recording.steps)
        steps = chunked(whole_steps)
        source = write_source(steps)
        self._runtime = _load_runtime()
        self._changes = _Changes(recording.changes)
        if recording.changes:
            self._runtime.call_back = _CallBack(self._changes)
        self._run = load_library("step", source.text, *_FLAGS_FOR_LOOPS).run
        self._choice = ThreadChoice() if any(map(may_use_threads, steps)) else None
        self._forms = traced.arguments
        self.result_forms = traced.results
        self._arena = torch.empty(source.arena_bytes, dtype=torch.uint8)
        self._numbers = [
            torch.tensor(numbers, dtype=dtype) for dtype, numbers in recording.numbers.items()
        ]
        self._first_argument = len(self._numbers)
        self._slots: Any = (ctypes.c_void_p * len(recording.slots))(
            *map(Tensor.data_ptr, self._numbers)
        )
        arena = ctypes.c_void_p(self._arena.data_ptr())
        self._runtime_pointer = ctypes.byref(self._runtime)
        self._parameters = (self._runtime_pointer, arena, self._slots)
        self._own_arena = arena if source.arena_bytes > _SHARED_ARENA_BYTES else None
        used = {buffer for step in steps for buffer in buffers_of(step)}
        self.is_used = [buffer in used for buffer in recording.slots[self._first_argument :]]
        written = {step.target.buffer for step in whole_steps if step.target is not None}
        self._is_changed = [buffer in written for buffer in recording.slots[self._first_argument :]]

    def __call__(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Return the function's results. Raises IndexError if an index is out of range."""
        if not self.fits(arguments):
            return self._call_on_copies(arguments)
        results = [form.empty() for form in self.result_forms]
        self.run_at(list(map(Tensor.data_ptr, (*arguments, *results))))
        return results

    def run_at(self, addresses: list[int]) -> None:
        """Run with the last arguments, and then the results, at these addresses.

        The arguments before them stay where they were. The caller answers for each one's form.
        """
        self._slots[-len(addresses) :] = addresses
        arena = self._own_arena or _shared_arena.pointer
        if self._choice is None:
            has_failed = self._run(self._runtime_pointer, arena, self._slots)
        else:
            self._choice.arrange_for_native_code()
            self._runtime.threads = torch.get_num_threads() if self._choice.uses_threads else 1
            started = time.perf_counter()
            has_failed = self._run(self._runtime_pointer, arena, self._slots)
            self._choice.note(time.perf_counter() - started)
        if has_failed:
            error = self._changes.take_error()
            raise error or IndexError("index out of range in a compiled function")

    def fits(self, arguments: Sequence[Tensor], are_all: bool = True) -> bool:
        """Tell whether all arguments, or the first, have the forms that the code assumes."""
        forms = self._forms if are_all else self._forms[: len(arguments)]
        return [(each.shape, each.stride(), each.dtype) for each in arguments] == forms

    def bound_to(self, arguments: Sequence[Tensor]) -> tuple[Callable[[], int], list[Tensor]]:
        """Return a bare call on one thread, and the results that it fills.

        The caller keeps all tensors alive and in place. The call returns 1 at a bad index.
        """
        if not self.fits(arguments):
            raise CannotCompile("a tensor is not dense")
        results = [form.empty() for form in self.result_forms]
        self._slots[self._first_argument :] = list(map(Tensor.data_ptr, (*arguments, *results)))
        self._runtime.threads = 1
        return partial(self._run, *self._parameters), results

    @torch.no_grad()
    def _call_on_copies(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Lay out anew any argument whose strides are not those that the code assumes."""
        copies = []
        for argument, form in zip(arguments, self._forms, strict=True):
            if (argument.shape, argument.dtype) != (form.shape, form.dtype):
                raise CannotCompile("the shape or type of a tensor has changed")
            fits = argument.stride() == form.strides
            copies.append(argument if fits else form.empty().copy_(argument))
        results = self(copies)
        for argument, copy, is_changed in zip(arguments, copies, self._is_changed, strict=False):
            if is_changed and copy is not argument:
                argument.copy_(copy)
        return results


def compile_natively(function: Callable[..., Any], arguments: Sequence[Tensor]) -> NativeFunction:
    """Compile `function` for arguments on the CPU, with the shapes and types of these.

    The function returns a tensor or a sequence of them. It may change in place an argument that
    shares no memory with another. This call changes none.
    """
    if find_compiler() is None:
        raise CannotCompile("there is no C compiler (see `touchline doctor`)")
    if not all(argument.is_cpu for argument in arguments):
        raise CannotCompile("a tensor is not on the CPU")
    started = time.monotonic()
    try:
        return NativeFunction(trace(function, arguments))
    except CannotCompile:
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        raise CannotCompile(f"{type(error).__name__}: {first_line}") from error
    finally:
        _this_thread.seconds = seconds_compiling() + time.monotonic() - started


def load_handwritten(name: str) -> ctypes.CDLL:
    """Build, or find in the cache, the library of a C file in this folder."""
    if find_compiler() is None:
        raise CannotCompile("there is no C compiler (see `touchline doctor`)")
    try:
        return load_library(name, handwritten(f"{name}.c"), *_FLAGS_FOR_LOOPS)
    except OSError as error:
        raise CannotCompile(str(error)) from error


def seconds_compiling() -> float:
    """Return the time that this thread has spent on tracing, building and loading functions."""
    return getattr(_this_thread, "seconds", 0.0)

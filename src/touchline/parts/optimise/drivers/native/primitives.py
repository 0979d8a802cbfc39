"""The operations that become loops and calls. Torch's others are written in terms of these.

Each rule gets the recording, the result that torch computed, and the operation's arguments.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from touchline.parts.optimise.drivers.native.program import (
    Access,
    Call,
    CannotCompile,
    Formula,
    Product,
    parts_of,
)
from touchline.parts.optimise.drivers.native.recording import Recording, cast, literal, within

ADD = "{0} + {1}"
# Unlike C's fmax and fmin, these pass a NaN on.
_MAXIMUM = "({0} > {1}) | ({0} != {0}) ? {0} : {1}"
_MINIMUM = "({0} < {1}) | ({0} != {0}) ? {0} : {1}"
# A reduction over so few elements is written out, so that it fuses with what follows.
_MOST_WRITTEN_OUT = 3

# Operands are converted to the result's type. The functions are those of elementwise.h.
_OWN_FUNCTIONS = ("exp", "expm1", "log", "log1p", "tanh")
_C_FUNCTIONS = (
    *("sqrt", "exp2", "log2", "log10", "erf", "erfc", "lgamma"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"),
)
_ARITHMETIC = {
    "add": ADD,
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "abs": "{0} <= 0 ? 0 - {0} : {0}",
    "sign": "({0} > 0) - ({0} < 0)",
    "reciprocal": "1 / {0}",
    "maximum": _MAXIMUM,
    "minimum": _MINIMUM,
    "relu": "{0} < 0 ? 0 : {0}",
    "threshold_backward": "{1} <= {2} ? 0 : {0}",
    "tanh_backward": "{0} * (1 - {1} * {1})",
    "sigmoid": "1 / (1 + OWN(exp, -{0}))",
    "sigmoid_backward": "{0} * (1 - {1}) * {1}",
    "lerp": "{2} < 0.5f ? {0} + {2} * ({1} - {0}) : {1} - (1 - {2}) * ({1} - {0})",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "logical_and": "{0} & {1}",
    "logical_or": "{0} | {1}",
    "logical_xor": "{0} ^ {1}",
    "logical_not": "{0} ^ 1",
    "rsqrt": "1 / LIBM(sqrt, {0})",
    "atan2": "LIBM(atan2, {0}, {1})",
    **{name: f"OWN({name}, {{0}})" for name in _OWN_FUNCTIONS},
    **{name: f"LIBM({name}, {{0}})" for name in _C_FUNCTIONS},
}
_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "round": "rint"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_POWERS = {
    0: "1",
    1: "{0}",
    2: "{0} * {0}",
    3: "{0} * {0} * {0}",
    0.5: "LIBM(sqrt, {0})",
    -0.5: "1 / LIBM(sqrt, {0})",
    -1: "1 / {0}",
    -2: "1 / ({0} * {0})",
}


def _arithmetic(text: str, recording: Recording, result: Tensor, *given: Any) -> None:
    operands = tuple(recording.operand(each, result.shape, result.dtype) for each in given)
    value = Formula(within(result.dtype, text), result.dtype, operands)
    # Along an axis on which all operands are expanded, as a mean's gradient is, once is enough.
    strides = [part.strides for part in parts_of(value) if isinstance(part, Access)]
    varies = [any(each[axis] for each in strides) for axis in range(result.ndim)]
    shape = [size if varies[axis] else min(size, 1) for axis, size in enumerate(result.shape)]
    if shape == list(result.shape):
        recording.define(result, value)
    else:
        distinct = result.new_empty(shape)
        recording.define(distinct, value)
        _copy(recording, result, distinct)


def _comparison(sign: str, recording: Recording, result: Tensor, left: Any, right: Any) -> None:
    dtype = torch.result_type(left, right)
    operands = tuple(recording.operand(each, result.shape, dtype) for each in (left, right))
    recording.define(result, Formula(f"{{0}} {sign} {{1}}", torch.bool, operands))


def _rounding(function: str, recording: Recording, result: Tensor, tensor: Tensor) -> None:
    text = f"LIBM({function}, {{0}})" if result.is_floating_point() else "{0}"
    _arithmetic(text, recording, result, tensor)


def _where(recording: Recording, result: Tensor, condition: Tensor, *choices: Any) -> None:
    test = recording.operand(condition, result.shape, torch.bool)
    values = [recording.operand(each, result.shape, result.dtype) for each in choices]
    recording.define(result, Formula("{0} ? {1} : {2}", result.dtype, (test, *values)))


def _pow(recording: Recording, result: Tensor, base: Any, exponent: Any) -> None:
    if not isinstance(exponent, Tensor) and exponent in _POWERS:
        _arithmetic(_POWERS[exponent], recording, result, base)
    elif result.is_floating_point():
        _arithmetic("LIBM(pow, {0}, {1})", recording, result, base, exponent)
    else:
        raise CannotCompile("this power of integers is not compiled")


def _remainder(
    has_divisors_sign: bool, recording: Recording, result: Tensor, dividend: Any, divisor: Any
) -> None:
    if result.is_floating_point():
        rest = "LIBM(fmod, {0}, {1})"
    elif isinstance(divisor, int) and divisor > 0:  # in C, a division by 0 ends the process
        rest = "({0} % {1})"
    else:
        raise CannotCompile("integers are divided by something other than a positive constant")
    text = f"({rest} != 0) & (({rest} < 0) != ({{1}} < 0)) ? {rest} + {{1}} : {rest}"
    _arithmetic(text if has_divisors_sign else rest, recording, result, dividend, divisor)


def _bitwise_not(recording: Recording, result: Tensor, tensor: Tensor) -> None:
    _arithmetic("{0} ^ 1" if result.dtype == torch.bool else "~{0}", recording, result, tensor)


def _copy(recording: Recording, result: Tensor, source: Any, **_: Any) -> None:
    recording.define(result, recording.operand(source, result.shape, result.dtype))


def _copy_into(recording: Recording, result: Tensor, _: Tensor, source: Any, *rest: Any) -> None:
    value = recording.operand(source, result.shape, result.dtype)
    target = recording.access(result)
    assert target.buffer is not None
    if target.buffer.slot is None and target.buffer.size == result.numel():
        recording.define(result, value)  # a buffer that is written only once can be fused away
    else:
        recording.store(result.shape, target, value)


def _empty(recording: Recording, result: Tensor, *_: Any, **options: Any) -> None:
    recording.add_temporary(result)


def _constant(number: int, recording: Recording, result: Tensor, *_: Any, **options: Any) -> None:
    recording.define(result, literal(number, result.dtype))


def _full(recording: Recording, result: Tensor, *given: Any, **_: Any) -> None:
    _copy(recording, result, given[-1])


def _arange(recording: Recording, result: Tensor, *given: float, **_: Any) -> None:
    start = given[0] if len(given) > 1 else 0
    step = given[2] if len(given) > 2 else 1
    dtype = torch.float64 if result.is_floating_point() else torch.int64
    if isinstance(start, int) and isinstance(step, int):
        recording.define(result, Access(None, start, (step,)))
        return
    numbers = [recording.operand(each, result.shape, dtype) for each in (start, step)]
    count = cast(Access(None, 0, (1,)), dtype)
    recording.define(result, Formula("{0} + {1} * {2}", dtype, (*numbers, count)))


def _reduction(
    combine: str,
    recording: Recording,
    result: Tensor,
    tensor: Tensor,
    dims: Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> None:
    axes = sorted(dim % tensor.ndim for dim in dims or range(tensor.ndim)) if tensor.ndim else []
    kept_shape = [1 if axis in axes else size for axis, size in enumerate(tensor.shape)]
    if 0 < math.prod(tensor.shape[axis] for axis in axes) <= _MOST_WRITTEN_OUT:
        terms = [tensor]
        for axis in reversed(axes):
            terms = [part for term in terms for part in term.unbind(axis)]
        total, *others = (
            recording.operand(term.view(result.shape), result.shape, result.dtype) for term in terms
        )
        for other in others:
            total = Formula(within(result.dtype, combine), result.dtype, (total, other))
        recording.define(result, total)
        return
    recording.define(result, neutral_of(combine, result.dtype))
    target = recording.access(result.view(kept_shape), tensor.shape)
    recording.store(tensor.shape, target, recording.access(tensor), combine)


def neutral_of(combine: str, dtype: torch.dtype) -> Formula:
    """Return the value from which a reduction starts."""
    if combine == ADD:
        return literal(0, dtype)
    if dtype.is_floating_point:
        return literal(-math.inf if combine == _MAXIMUM else math.inf, dtype)
    if dtype == torch.bool:
        return literal(combine == _MINIMUM, dtype)
    limits = torch.iinfo(dtype)
    return literal(limits.min if combine == _MAXIMUM else limits.max, dtype)


def _product(recording: Recording, result: Tensor, left: Tensor, right: Tensor) -> None:
    if left.shape[-1] == 1:
        _arithmetic("{0} * {1}", recording, result, left, right)
        return
    if result.dtype != torch.float32:
        raise CannotCompile(f"matrix products of {result.dtype} are not compiled")
    if not left.numel() or not right.numel():
        _constant(0, recording, result)
        return
    recording.add_temporary(result)
    matrices = [each if each.ndim == 3 else each[None] for each in (result, left, right)]
    target, rows, columns = matrices
    shape = (*target.shape, left.shape[-1])
    spread = (target[..., None], rows[:, :, None], columns.transpose(1, 2)[:, None])
    target_access, left_access, right_access = (recording.access(each, shape) for each in spread)
    recording.steps.append(Product(shape, target_access, left_access, right_access))


def _sort(
    recording: Recording,
    result: tuple[Tensor, Tensor],
    tensor: Tensor,
    dim: int = -1,
    descending: bool = False,
    stable: bool | None = None,
) -> None:
    if tensor.dtype != torch.float32 or not tensor.ndim or not tensor.numel():
        raise CannotCompile("only vectors of float32 are sorted")
    values, indices = result
    rows = torch.empty(tensor.movedim(dim, -1).shape)
    order = torch.empty(rows.shape, dtype=torch.int64)
    recording.define(rows, recording.access(tensor.movedim(dim, -1)))
    recording.add_temporary(order)
    width = rows.shape[-1]
    arguments = (recording.access(rows), rows.numel() // width, width, int(descending))
    recording.steps.append(Call("argsort", recording.access(order), arguments))
    recording.define(indices, recording.access(order.movedim(-1, dim)))
    recording.define(values, _along(recording, rows.movedim(-1, dim), dim, order.movedim(-1, dim)))


def _along(recording: Recording, tensor: Tensor, dim: int, index: Tensor) -> Access:
    """Return the elements that `gather` reads and `scatter` writes, over the index's shape."""
    access = recording.access(tensor)
    strides = list(access.strides)
    lookup = recording.lookup(index, index.shape, tensor.shape[dim], strides[dim])
    strides[dim] = 0
    return access._replace(strides=tuple(strides), lookups=(lookup,))


def _gather(
    recording: Recording, result: Tensor, tensor: Tensor, dim: int, index: Tensor, **_: Any
) -> None:
    recording.define(result, _along(recording, tensor, dim, index))


def _scatter(
    combine: str | None,
    recording: Recording,
    result: Tensor,
    tensor: Tensor,
    dim: int,
    index: Tensor,
    source: Any,
) -> None:
    _copy(recording, result, tensor)
    if isinstance(source, Tensor):
        source = source[tuple(map(slice, index.shape))]
    value = recording.operand(source, index.shape, result.dtype)
    recording.store(index.shape, _along(recording, result, dim, index), value, combine)


def _indexed(
    recording: Recording, tensor: Tensor, indices: Sequence[Tensor | None], wraps: bool
) -> tuple[list[int], Access]:
    """Return the shape and the elements of `tensor[indices]`, where None is a whole axis."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    block = torch.broadcast_tensors(*given.values())[0].shape
    # As in NumPy, the indices' axes come first unless the indices stand side by side.
    place = min(given) if max(given) - min(given) < len(given) else 0
    whole = [axis for axis in range(tensor.ndim) if axis not in given]
    access = recording.access(tensor)
    shape = [tensor.shape[axis] for axis in whole]
    strides = [access.strides[axis] for axis in whole]
    shape[place:place] = block
    strides[place:place] = [0] * len(block)
    trailing = (..., *[None] * (len(whole) - place))
    lookups = tuple(
        recording.lookup(index[trailing], shape, tensor.shape[axis], access.strides[axis], wraps)
        for axis, index in given.items()
    )
    return shape, access._replace(strides=tuple(strides), lookups=lookups)


def _index(recording: Recording, result: Tensor, tensor: Tensor, indices: list[Any]) -> None:
    recording.define(result, _indexed(recording, tensor, indices, wraps=True)[1])


def _index_select(
    recording: Recording, result: Tensor, tensor: Tensor, dim: int, index: Tensor
) -> None:
    indices = [*[None] * (dim % tensor.ndim), index.view(-1)]
    recording.define(result, _indexed(recording, tensor, indices, wraps=False)[1])


def _index_put(
    recording: Recording,
    result: Tensor,
    tensor: Tensor,
    indices: list[Any],
    values: Tensor,
    accumulate: bool = False,
) -> None:
    _copy(recording, result, tensor)
    shape, target = _indexed(recording, result, indices, wraps=True)
    combine = ADD if accumulate else None
    recording.store(shape, target, recording.access(values, shape), combine)


RULES: dict[str, Callable[..., None]] = {
    **{name: partial(_arithmetic, text) for name, text in _ARITHMETIC.items()},
    **{name: partial(_comparison, sign) for name, sign in _COMPARISONS.items()},
    **{name: partial(_rounding, function) for name, function in _ROUNDINGS.items()},
    **dict.fromkeys(("clone", "_to_copy", "scalar_tensor"), _copy),
    **dict.fromkeys(("copy_", "fill_"), _copy_into),
    **dict.fromkeys(("empty", "empty_like", "empty_strided", "new_empty"), _empty),
    **dict.fromkeys(("zeros", "zeros_like", "new_zeros"), partial(_constant, 0)),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), partial(_constant, 1)),
    **dict.fromkeys(("full", "full_like", "new_full"), _full),
    **dict.fromkeys(("mm", "bmm"), _product),
    **dict.fromkeys(("index", "_unsafe_index"), _index),
    **dict.fromkeys(("index_put", "_unsafe_index_put"), _index_put),
    "where": _where,
    "pow": _pow,
    "remainder": partial(_remainder, True),
    "fmod": partial(_remainder, False),
    "bitwise_not": _bitwise_not,
    "arange": _arange,
    "sum": partial(_reduction, ADD),
    "amax": partial(_reduction, _MAXIMUM),
    "amin": partial(_reduction, _MINIMUM),
    "sort": _sort,
    "gather": _gather,
    "index_select": _index_select,
    "scatter": partial(_scatter, None),
    "scatter_add": partial(_scatter, ADD),
}

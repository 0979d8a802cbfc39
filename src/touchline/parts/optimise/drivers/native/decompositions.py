"""Operations in terms of simpler ones, where torch has no such form or one that does not suit.

One that returns NotImplemented leaves that case to the primitive of the same name.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from touchline.parts.optimise.drivers.native.program import CannotCompile

aten: Any = torch.ops.aten
Dims = list[int] | None
# A running sum is a masked sum for each element, so its cost is the square of its length.
_LONGEST_RUNNING_SUM = 512
# Torch's codes for a loss's reduction.
_NONE = 0
_MEAN = 1


def _scaled(operation: Callable[..., Tensor], left: Tensor, right: Any, alpha: float = 1) -> Any:
    return NotImplemented if alpha == 1 else operation(left, right * alpha)


def _rsub(tensor: Tensor, other: Any, alpha: float = 1) -> Tensor:
    if not isinstance(other, Tensor):
        other = torch.full((), other, dtype=torch.result_type(tensor, other))
    return torch.sub(other, tensor, alpha=alpha)


def _div(left: Tensor, right: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return NotImplemented
    multiple = left - (left.remainder(right) if rounding_mode == "floor" else left.fmod(right))
    quotient = multiple / right if multiple.is_floating_point() else multiple.double() / right
    return quotient.round().to(multiple.dtype)


def _clamp(tensor: Tensor, min: Any = None, max: Any = None) -> Tensor:
    for bound, tighten in ((min, torch.maximum), (max, torch.minimum)):
        if isinstance(bound, Tensor):
            tensor = tighten(tensor, bound)
        elif bound is not None:
            tensor = tighten(tensor, torch.full((), bound, dtype=torch.result_type(tensor, bound)))
    return tensor


def _masked_fill(tensor: Tensor, mask: Tensor, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        value = tensor.new_full((), value)
    return torch.where(mask, value.to(tensor.dtype), tensor)


def _shrink_backward(gradient: Tensor, tensor: Tensor, limit: float) -> Tensor:
    return gradient.masked_fill(tensor.abs() <= limit, 0)


def _affine(bias: Tensor, left: Tensor, right: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    product = left @ right if alpha == 1 else left @ right * alpha
    return product.add(bias, alpha=beta) if beta else product


def _cat(tensors: list[Tensor], dim: int = 0) -> Tensor:
    tensors = [each for each in tensors if each.shape != (0,)] or tensors[:1]
    dtype = tensors[0].dtype
    for tensor in tensors:
        dtype = torch.promote_types(dtype, tensor.dtype)
    sizes = [tensor.shape[dim] for tensor in tensors]
    shape = list(tensors[0].shape)
    shape[dim] = sum(sizes)
    result = torch.empty(shape, dtype=dtype)
    for part, tensor in zip(result.split(sizes, dim), tensors, strict=True):
        part.copy_(tensor)
    return result


def _stack(tensors: list[Tensor], dim: int = 0) -> Tensor:
    return _cat([tensor.unsqueeze(dim) for tensor in tensors], dim)


def _into_view(view: Callable[..., Tensor], tensor: Tensor, source: Tensor, *where: Any) -> Tensor:
    result = tensor.clone()
    view(result, *where).copy_(source)
    return result


def _view_backward(
    view: Callable[..., Tensor], gradient: Tensor, shape: list[int], *where: Any
) -> Tensor:
    return _into_view(view, gradient.new_zeros(shape), gradient, *where)


def _pad(tensor: Tensor, pads: list[int], value: float = 0) -> Tensor:
    for axis, (before, after) in enumerate(zip(pads[::2], pads[1::2], strict=True)):
        rows = tensor.movedim(~axis, 0)
        rows = rows[max(-before, 0) : len(rows) + min(after, 0)]
        ends = [rows.new_full((max(each, 0), *rows.shape[1:]), value) for each in (before, after)]
        tensor = _cat([ends[0], rows, ends[1]]).movedim(0, ~axis)
    return tensor.contiguous()


def _mean(tensor: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    total = tensor.sum(dim, keepdim, dtype=dtype)
    return total / (tensor.numel() // max(total.numel(), 1))


def _var_mean(
    tensor: Tensor, dim: Dims = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    mean = _mean(tensor, dim, keepdim=True)
    squares = (tensor - mean).square().sum(dim, keepdim)
    freedom = tensor.numel() // max(mean.numel(), 1) - (1 if correction is None else correction)
    return squares / max(freedom, 0), mean.view(squares.shape)


def _norm(
    tensor: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    tensor = tensor.to(dtype or tensor.dtype)
    if ord == 2:
        return tensor.square().sum(dim, keepdim).sqrt()
    if ord == 0:
        return (tensor != 0).sum(dim, keepdim, dtype=tensor.dtype)
    if math.isinf(ord):
        return (torch.amax if ord > 0 else torch.amin)(tensor.abs(), dim or (), keepdim)
    return tensor.abs().pow(ord).sum(dim, keepdim).pow(1 / ord)


def _extreme(
    reduce: Callable[..., Tensor], tensor: Tensor, dim: int | None = None, keepdim: bool = False
) -> Any:
    """Return the extreme of all, or along an axis the extremes and where each first occurs."""
    if dim is None:
        return reduce(tensor)
    best = reduce(tensor, dim, True)
    size = tensor.shape[dim]
    places = torch.arange(size, dtype=torch.int32).view(-1, *[1] * (~dim % tensor.ndim))
    first = places.masked_fill((tensor != best) & (tensor == tensor), size).amin(dim, keepdim)
    return best.view(first.shape), first.long()


def _place_of_extreme(
    reduce: Callable[..., Tensor], tensor: Tensor, dim: int | None = None, keepdim: bool = False
) -> Tensor:
    if dim is None:
        return _extreme(reduce, tensor.flatten(), 0)[1].view([1] * tensor.ndim if keepdim else [])
    return _extreme(reduce, tensor, dim, keepdim)[1]


def _truth(
    reduce: Callable[..., Tensor], tensor: Tensor, dim: Any = None, keepdim: bool = False
) -> Tensor:
    return reduce(tensor != 0, () if dim is None else dim, keepdim)


def _topk(
    tensor: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, ...]:
    return tuple(each.narrow(dim, 0, k).contiguous() for each in tensor.sort(dim, largest))


def _cumsum(tensor: Tensor, dim: int, dtype: Any = None) -> Tensor:
    if tensor.shape[dim] > _LONGEST_RUNNING_SUM:
        raise CannotCompile(f"a cumsum over more than {_LONGEST_RUNNING_SUM} is not compiled")
    places = torch.arange(tensor.shape[dim])
    terms = tensor.movedim(dim, -1)[..., None].masked_fill(places[:, None] > places, 0)
    return terms.sum(-2, dtype=dtype).movedim(-1, dim).contiguous()


def _flip(tensor: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims:
        tensor = tensor.index_select(dim, torch.arange(tensor.shape[dim] - 1, -1, -1))
    return tensor


def _index_add(tensor: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    spread = index.view(-1, *[1] * (~dim % tensor.ndim)).expand(source.shape)
    return tensor.scatter_add(dim, spread, source * alpha)


def _repeat(tensor: Tensor, repeats: list[int]) -> Tensor:
    sizes = [1] * (len(repeats) - tensor.ndim) + list(tensor.shape)
    pairs = list(zip(repeats, sizes, strict=True))
    spread = tensor.reshape([each for size in sizes for each in (1, size)])
    spread = spread.expand([each for pair in pairs for each in pair])
    return spread.clone(memory_format=torch.contiguous_format).view(list(map(math.prod, pairs)))


def _log_softmax(logits: Tensor, dim: int, half_to_float: bool) -> Tensor:
    shifted = logits - logits.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


def _log_softmax_backward(gradient: Tensor, output: Tensor, dim: int, dtype: Any) -> Tensor:
    return gradient - output.exp() * gradient.sum(dim, keepdim=True)


def _layer_norm(
    tensor: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    variance, mean = _var_mean(tensor, list(range(-len(shape), 0)), correction=0, keepdim=True)
    scale = (variance + eps).rsqrt()
    output = (tensor - mean) * scale
    output = output if weight is None else output * weight
    output = output if bias is None else output + bias
    return output.contiguous(), mean, scale


def _layer_norm_backward(
    gradient: Tensor,
    tensor: Tensor,
    shape: list[int],
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    are_wanted: list[bool],
) -> tuple[Tensor | None, ...]:
    dims = list(range(-len(shape), 0))
    normal = (tensor - mean) * scale
    inner = gradient if weight is None else gradient * weight
    removed = _mean(inner, dims, True) + normal * _mean(inner * normal, dims, True)
    gradients = (
        (inner - removed) * scale,
        (gradient * normal).sum_to_size(shape),
        gradient.sum_to_size(shape),
    )
    return tuple(
        each if wanted else None for each, wanted in zip(gradients, are_wanted, strict=True)
    )


def _huber(values: Tensor, targets: Tensor, reduction: int = _MEAN, delta: float = 1) -> Tensor:
    size = (values - targets).abs()
    losses = torch.where(size < delta, 0.5 * size * size, delta * (size - 0.5 * delta))
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


def _huber_backward(
    gradient: Tensor, values: Tensor, targets: Tensor, reduction: int, delta: float
) -> Tensor:
    count = values.numel() if reduction == _MEAN else 1
    return (values - targets).clamp(-delta, delta) * gradient / count


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "add": partial(_scaled, torch.add),
    "sub": partial(_scaled, torch.sub),
    "rsub": _rsub,
    "div": _div,
    "floor_divide": partial(_div, rounding_mode="floor"),
    "sgn": torch.sign,
    "isnan": lambda tensor: tensor != tensor,
    "isinf": lambda tensor: tensor.abs() == math.inf,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda tensor, bound: _clamp(tensor, None, bound),
    "masked_fill": _masked_fill,
    "zero_": lambda tensor: tensor.fill_(0),
    "addmm": _affine,
    "baddbmm": _affine,
    "mv": lambda matrix, vector: (matrix * vector).sum(1),
    "dot": lambda left, right: (left * right).sum(),
    "cat": _cat,
    "stack": _stack,
    "slice_scatter": partial(_into_view, aten.slice),
    "select_scatter": partial(_into_view, aten.select),
    "diagonal_scatter": partial(_into_view, aten.diagonal),
    "hardshrink_backward": _shrink_backward,
    "softshrink_backward": _shrink_backward,
    "mean": _mean,
    "var_mean": _var_mean,
    "var": lambda *given, **options: _var_mean(*given, **options)[0],
    "std": lambda *given, **options: _var_mean(*given, **options)[0].sqrt(),
    "linalg_vector_norm": _norm,
    "max": partial(_extreme, torch.amax),
    "min": partial(_extreme, torch.amin),
    "argmax": partial(_place_of_extreme, torch.amax),
    "argmin": partial(_place_of_extreme, torch.amin),
    "any": partial(_truth, torch.amax),
    "all": partial(_truth, torch.amin),
    "topk": _topk,
    "cumsum": _cumsum,
    "flip": _flip,
    "index_add": _index_add,
    "repeat": _repeat,
    "constant_pad_nd": _pad,
    # Torch has forms of the rest. But those import sympy, and the built-in algorithms need these.
    "slice_backward": partial(_view_backward, aten.slice),
    "select_backward": partial(_view_backward, aten.select),
    "_log_softmax": _log_softmax,
    "_log_softmax_backward_data": _log_softmax_backward,
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_backward,
    "huber_loss": _huber,
    "huber_loss_backward": _huber_backward,
}

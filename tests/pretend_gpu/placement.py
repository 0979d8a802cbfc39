"""Tracks which pretend card each tensor is on, by a mark on its storage, and enforces the rules."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_UNCHECKED = {
    *("device", "_parse_to", "_has_compatible_shallow_copy_type", "untyped_storage", "backward"),
    *("data_ptr", "dim", "size", "stride", "numel", "__len__", "__hash__"),
}
# Their results, or the shapes of those, depend on numbers that only the card knows.
_WAITING = {
    *("item", "tolist", "equal", "allclose", "nonzero", "masked_select", "unique"),
    *("__bool__", "__int__", "__float__", "__index__", "__format__"),
}


def card_of(tensor):
    """The index of the tensor's card, or None if it is on the host."""
    return getattr(tensor.untyped_storage(), "pretend_card", None)


def _is_pinned(tensor):
    return getattr(tensor.untyped_storage(), "pretend_pinned", False)


def _copy_of(tensor):
    return torch.empty_like(tensor).copy_(tensor)


class Placement(TorchFunctionMode):
    def __init__(self, machine):
        super().__init__()
        self.machine = machine

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name in _UNCHECKED or name == "__set__":
            return function(*args, **kwargs)
        special = {
            "__get__": self._attribute,
            "to": self._to,
            "cpu": self._to,
            "cuda": self._to,
            "pin_memory": self._pin_memory,
            "copy_": self._copy,
            "numpy": self._numpy,
            "__array__": self._numpy,
            "__getitem__": self._index,
            "__setitem__": self._index,
        }
        return special.get(name, self._operation)(function, *args, **kwargs)

    def _put(self, tensor, card):
        if card is not None:
            self.machine.touch(card)
            tensor.untyped_storage().pretend_card = card
        return tensor

    def _attribute(self, getter, tensor, *rest):
        value = getter(tensor, *rest)
        card = card_of(tensor)
        if card is None:
            return value
        if isinstance(value, Tensor):  # such as its gradient
            return self._put(value, card)
        claims = {"device": torch.device("cuda", card), "is_cpu": False, "is_cuda": True}
        return claims.get(getter.__self__.__name__, value)

    def _to(self, method, tensor, *args, copy=False, **kwargs):
        if method.__name__ != "to":
            args = (torch.device(method.__name__, *args),)
        device, dtype, non_blocking, memory_format = torch._C._nn._parse_to(*args, **kwargs)
        if device is not None and device.type == "meta":
            return method(tensor, *args, **kwargs)
        source = card_of(tensor)
        target = source if device is None else self.machine.index_of(device)
        if source != target and not (non_blocking and _is_pinned(tensor)):
            self.machine.wait("a copy between devices")
        result = tensor.to(
            dtype=dtype or tensor.dtype,
            copy=copy or source != target,
            memory_format=memory_format or torch.preserve_format,
        )
        return self._put(result, target)

    def _pin_memory(self, method, tensor):
        if card_of(tensor) is not None:
            raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
        self.machine.touch(self.machine.current)
        pinned = _copy_of(tensor)
        pinned.untyped_storage().pretend_pinned = True
        return pinned

    def _copy(self, method, target, source, non_blocking=False):
        is_across = isinstance(source, Tensor) and card_of(source) != card_of(target)
        if is_across and not (non_blocking and _is_pinned(source)):
            self.machine.wait("a copy between devices")
        return method(target, source)

    def _numpy(self, method, tensor, *args, **kwargs):
        if card_of(tensor) is None:
            return method(tensor, *args, **kwargs)
        if not kwargs.get("force"):
            raise TypeError(f"can't convert cuda:{card_of(tensor)} device type tensor to numpy")
        self.machine.wait("numpy")
        return method(tensor, *args, **kwargs).copy()

    def _index(self, method, tensor, index, *value):
        """A tensor on a card may be indexed from the host, at the cost of a wait."""
        card = card_of(tensor)
        for part in (leaf for leaf in tree_leaves(index) if isinstance(leaf, Tensor)):
            if card_of(part) not in (None, card):
                raise RuntimeError("indices should be on the CPU or on the tensor's device")
            if card is not None and (card_of(part) is None or part.dtype == torch.bool):
                self.machine.wait("indexing")
        if value and isinstance(value[0], Tensor) and value[0].ndim and card_of(value[0]) != card:
            raise RuntimeError("Expected all tensors to be on the same device, in an assignment")
        result = method(tensor, index, *value)
        return result if value else self._put(result, card)

    def _operation(self, function, /, *args, **kwargs):
        name = getattr(function, "__name__", "")
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if kwargs.get("device") is None:
            card = self._common_card(name, inputs)
        else:
            card = self.machine.index_of(kwargs["device"])
            if card is not None:
                kwargs["device"] = "cpu"
        if card is None:
            return function(*args, **kwargs)

        if name in _WAITING or name in ("tensor", "as_tensor", "new_tensor"):
            self.machine.wait(name)
        outputs = function(*args, **kwargs)
        if name == "as_tensor":
            outputs = outputs.clone()
        if name in ("lstm", "gru"):
            _refuse_gradients_in_eval_mode(outputs[0], is_training=args[6])
        for output in tree_leaves(outputs):
            if isinstance(output, Tensor) and not any(output is each for each in inputs):
                self._put(output, card)
        return outputs

    def _common_card(self, name, inputs):
        # A 0-d tensor on the host counts as a number, except where tensors are joined.
        placed = [t for t in inputs if t.ndim or card_of(t) is not None or name in ("stack", "cat")]
        cards = set(map(card_of, placed))
        if len(cards) > 1:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}: {cards}")
        return next(iter(cards), None)


def _refuse_gradients_in_eval_mode(output, is_training):
    def refuse(gradient):
        raise RuntimeError("cudnn RNN backward can only be called in training mode")

    if output.requires_grad and not is_training:
        output.register_hook(refuse)

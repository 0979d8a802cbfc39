"""Builds a network on torch's meta device, where tensors have shapes and take no memory."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from touchline.parts.networks.network import Network, NetworkSpec
from touchline.parts.settings.network import NetworkKwargs

META = torch.device("meta")

_MOST_NUMBERS = 2**50  # in one tensor. Not far above this, torch cannot count its bytes.
_MOST_LAYERS = 16  # any beyond these are counted and not built, as building takes time
_ATTENTION_MATRICES = 4  # at least, in a transformer's block: queries, keys, values and output
_LSTM_MATRICES = 8  # in a layer: four gates, each on the input and on the memory
_FILLS = ("uniform_", "normal_", "kaiming_uniform_", "div_")  # in place, so they set no shape


class Uncountable(Exception):
    """A tensor would have more `numbers` than torch can describe."""

    def __init__(self, numbers: int) -> None:
        self.numbers = numbers


class StandIn(nn.Module):
    """The smallest that a user's encoder could be.

    Theirs is built only once, for the run itself, as it may load or cache weights.
    """

    def __init__(self, space: spaces.Space) -> None:
        super().__init__()

    def forward(self, observations: Any) -> Tensor:
        """Return one feature, [row, 1], for a tensor [row, ...] or a dict of them."""
        if not isinstance(observations, Tensor):
            observations = next(iter(observations.values()))
        return observations.new_empty(len(observations), 1)


def build_on_meta(make_network: Callable[[NetworkSpec], Network], spec: NetworkSpec) -> Network:
    """Build a network that has only shapes. Raises Uncountable if a tensor is too large."""
    with META, _WithoutFilling():
        return make_network(spec)


def build_of_zeros(make_network: Callable[[NetworkSpec], Network], spec: NetworkSpec) -> Network:
    """Build a network on the CPU whose weights are all 0, which must be known to be small."""
    with _WithoutFilling():
        network = make_network(spec)
    for weight in network.parameters():
        weight.detach().zero_()
    return network


def quick_to_build(settings: NetworkKwargs) -> tuple[NetworkKwargs, int]:
    """Return settings without what is slow to build, or is not ours to build twice.

    Also returns the least number of weights in the layers that were cut off.
    """
    given = dict(settings)
    changes: dict[str, Any] = {}
    weights_cut = 0
    if settings.own_encoder:
        changes["features_extractor_class"] = f"{__name__}.{StandIn.__name__}"
        changes["features_extractor_kwargs"] = {}
    if "ortho_init" in given:
        changes["ortho_init"] = False  # it sets no shape

    net_arch = given.get("net_arch")
    if isinstance(net_arch, list):
        changes["net_arch"] = _first_layers(net_arch)
        weights_cut += _weights_beyond(net_arch)
    elif net_arch is not None:
        towers = {tower: _first_layers(widths) for tower, widths in net_arch}
        changes["net_arch"] = net_arch.model_copy(update=towers)
        weights_cut += sum(_weights_beyond(widths) for _, widths in net_arch)

    lstm_layers_cut = given.get("n_lstm_layers", 1) - _MOST_LAYERS
    if lstm_layers_cut > 0:
        changes["n_lstm_layers"] = _MOST_LAYERS
        weights_cut += lstm_layers_cut * _LSTM_MATRICES * given["lstm_hidden_size"] ** 2

    blocks_cut = given.get("n_blocks", 1) - _MOST_LAYERS
    if blocks_cut > 0 and "width" in given:
        changes["n_blocks"] = _MOST_LAYERS
        weights_cut += blocks_cut * _ATTENTION_MATRICES * given["width"] ** 2
    return settings.model_copy(update=changes), weights_cut


def _first_layers(widths: list[int]) -> list[int]:
    """Cut a deep MLP short. It ends on one unit, so that its output layer is not overrated."""
    return widths if len(widths) <= _MOST_LAYERS else [*widths[:_MOST_LAYERS], 1]


def _weights_beyond(widths: list[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths[_MOST_LAYERS - 1 :]))


class _WithoutFilling(TorchFunctionMode):
    """Leaves out the filling of tensors, for which the meta device imports torch's compiler."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") in _FILLS:
            return args[0] if args else kwargs["tensor"]
        if func in (torch.empty, torch.zeros, torch.full) and args:
            shape = args[0] if isinstance(args[0], tuple | list) else args
            numbers = math.prod(shape)
            if numbers > _MOST_NUMBERS:
                raise Uncountable(numbers)
        return func(*args, **kwargs)

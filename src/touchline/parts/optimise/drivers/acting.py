"""A forward pass of acting, run eagerly, as native code or as a CUDA graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from touchline.parts.experience.feed import Feed
from touchline.parts.networks.encoders import OwnEncoder
from touchline.parts.networks.network import Network
from touchline.parts.networks.view import Tensors, View, view_in
from touchline.parts.optimise.drivers.graphs import graphed_acting
from touchline.parts.optimise.drivers.on_arrays import ArrayFunction

_DRAWS = "draws"
_MOST_SHAPES = 8  # each costs a build


def is_pure_network(network: Network) -> bool:
    """Tell whether a network is declared pure, and no stranger's layer has been put into it since.

    Nothing audits acting, so a trace would keep whatever such a layer read of Python's state.
    """
    known = {"torch", "touchline", type(network).__module__.partition(".")[0]}
    return network.pure and all(
        type(layer).__module__.partition(".")[0] in known
        and not isinstance(layer, OwnEncoder)
        and not (layer._forward_hooks or layer._forward_pre_hooks)
        for layer in network.modules()
    )


class Acting:
    """A function of a view, and perhaps of random draws, that returns tensors in any nest.

    Args:
        function: called as `function(view)` or `function(view, draws)`.
        feeds: it runs as native code while all of these are native.
        modules: gives those that it reads. None means that it is not pure, and must run eagerly.
        wants_graphs: whether to replay it as a CUDA graph.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        feeds: Sequence[Feed],
        modules: Callable[[], Iterable[nn.Module]] | None,
        wants_graphs: bool,
    ) -> None:
        self._function = function
        self._feeds = feeds
        self._modules = modules
        self._in_torch = graphed_acting(function) if wants_graphs else function
        self._built: dict[Any, ArrayFunction] = {}
        self.__qualname__ = "acting"  # a checkpoint takes it for a function, which has no state

    def __call__(self, view: View, draws: Tensor | None = None) -> Any:
        """Run it on a view and draws that are on the device, and return tensors there."""
        if self._modules is not None and all(feed.is_native for feed in self._feeds):
            columns = view.columns() if draws is None else view.columns() | {_DRAWS: draws}
            arrays = {name: column.numpy(force=True) for name, column in columns.items()}
            form = tuple((name, array.shape, array.dtype) for name, array in arrays.items())
            if form in self._built or len(self._built) < _MOST_SHAPES:
                return _as_tensors(self._natively(form, arrays))
        return self._in_torch(view) if draws is None else self._in_torch(view, draws)

    def on(self, feed: Feed, draws: np.ndarray | None = None) -> Any:
        """Run it on the feed's view, and return NumPy arrays. Natively, this is the quicker way."""
        if feed.is_native and self._modules is not None:
            if draws is None:
                return self._natively(feed, feed.columns)
            form = (feed, draws.shape, draws.dtype)
            return self._natively(form, {**feed.columns, _DRAWS: draws})
        policy = feed.policy
        given = [] if draws is None else [policy.moved(_as_tensors(draws))]
        with torch.inference_mode():
            returned = self._in_torch(policy.on_device(feed.view), *given)
        if isinstance(returned, Tensor):
            return returned.numpy(force=True)
        return tree_map_only(Tensor, lambda tensor: tensor.numpy(force=True), returned)

    def followed_by(self, finish: Callable[[Any], Any]) -> "Acting":
        """Return this with a pure function of its results after it, for use on a native feed."""

        def both(*arguments: Any) -> Any:
            return finish(self._function(*arguments))

        return Acting(both, self._feeds, self._modules, wants_graphs=False)

    def _natively(self, form: Any, arrays: Mapping[str, np.ndarray]) -> Any:
        built = self._built.get(form)
        if built is None:
            assert self._modules is not None
            built = self._built[form] = ArrayFunction(self._on_columns, self._modules())
        return built(arrays)

    def _on_columns(self, columns: Tensors) -> Any:
        draws = [columns[_DRAWS]] if _DRAWS in columns else []
        return self._function(view_in(columns), *draws)


def _as_tensors(returned: Any) -> Any:
    """Copy arrays to torch's own memory, as torch's products round by alignment."""
    if isinstance(returned, np.ndarray):
        return torch.from_numpy(returned).clone()
    return tree_map_only(np.ndarray, _as_tensors, returned)

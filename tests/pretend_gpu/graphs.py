"""A pretend CUDA graph. As on a card, a capture changes nothing, and a replay runs no Python."""

import threading
from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class Graph:
    """The operations of a capture, tied to the very memory that they read and wrote."""

    def __init__(self):
        self.machine = None
        self.operations = []

    def replay(self):
        self.machine.replays += 1
        with torch._C.DisableTorchFunction(), torch.inference_mode():
            for operation, args, kwargs, outputs in self.operations:
                results = operation(*args, **kwargs)
                for output, result in zip(tree_leaves(outputs), tree_leaves(results), strict=True):
                    if isinstance(output, torch.Tensor) and output.data_ptr() != result.data_ptr():
                        output.copy_(result)


class _Recorder(TorchDispatchMode):
    def __init__(self, graph):
        super().__init__()
        self.graph = graph
        self.overwritten = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            if operation.namespace != "aten" or torch.Tag.inplace_view in operation.tags:
                return operation(*args, **kwargs)
            for tensor in _written_by(operation, args, kwargs):
                self.overwritten.append((tensor.detach(), tensor.clone()))
            outputs = operation(*args, **kwargs)
            frozen = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs, outputs))
        self.graph.operations.append((operation, *frozen))
        return outputs

    def undo(self):
        with torch._C.DisableTorchFunction(), torch.inference_mode():
            for tensor, before in reversed(self.overwritten):
                tensor.copy_(before)


def _written_by(operation, args, kwargs):
    declared = operation._schema.arguments
    values = dict(zip((argument.name for argument in declared), args, strict=False)) | kwargs
    names = [argument.name for argument in declared if argument.is_write]
    return [leaf for name in names for leaf in tree_leaves(values.get(name)) if leaf is not None]


@contextmanager
def capturing(machine, graph, stream=None, capture_error_mode="global"):
    if stream is None:  # torch makes one, on the card that is current at the first capture
        machine.shared_capture_stream = machine.shared_capture_stream or machine.new_stream()
        stream = machine.shared_capture_stream
    if stream.card != machine.current:
        raise RuntimeError(f"The capture stream is on card {stream.card}, not {machine.current}")
    graph.machine = machine
    recorder = _Recorder(graph)
    machine.capturing_thread = threading.get_ident()
    machine.forbids_other_threads = capture_error_mode != "thread_local"
    try:
        with recorder:
            yield
    finally:
        machine.capturing_thread = None
        recorder.undo()

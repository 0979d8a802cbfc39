"""Keeps torch's own compiler from being imported, which would take a second and 70 MB."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from torch.optim import Optimizer
from torch.utils import flop_counter

# The methods below import it only to tell it to pass them over. They look under this name first.
_PREPARED = "__dynamo_disable"


@contextmanager
def without_dynamo() -> Iterator[None]:
    """Let FLOPs be counted, and an optimiser be made, saved or loaded. Its `step` needs Dynamo."""
    counting = getattr(flop_counter, "_FlopCounterMode", None)
    methods = [Optimizer.add_param_group, Optimizer.state_dict, Optimizer.load_state_dict]
    methods += [counting.__torch_dispatch__] if counting else []
    functions = [getattr(method, "__wrapped__", method) for method in methods]
    if "torch._dynamo" in sys.modules:
        functions = []
    for function in functions:
        setattr(function, _PREPARED, function)
    try:
        yield
    finally:
        for function in functions:
            vars(function).pop(_PREPARED, None)

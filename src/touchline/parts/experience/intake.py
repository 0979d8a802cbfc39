"""What a native feed makes of a step's numbers: one pure function, and a view made of arrays."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from touchline.parts.experience.normalisers import RewardScaler
from touchline.parts.experience.pipeline import Pipeline
from touchline.parts.networks.view import Tensors, View, view_in

Arrays = dict[str, np.ndarray]
"""NumPy arrays by name."""

Compiler = Callable[[Callable[[Tensors], Any], Iterable[nn.Module]], Callable[[Arrays], Any]]
"""Turns a function of named tensors, which reads some modules, into a function of arrays."""


class Seen:
    """One step's view, as tensors or as NumPy arrays. Each form is made only if it is asked for."""

    __slots__ = ("_columns", "_view")

    def __init__(self, view: View | None = None, columns: Arrays | None = None) -> None:
        self._view = view
        self._columns = columns or {}

    @property
    def view(self) -> View:
        """The view, in torch's own memory, as torch's products round by alignment."""
        if self._view is None:
            columns = self._columns.items()
            self._view = view_in({name: torch.from_numpy(each).clone() for name, each in columns})
        return self._view

    @property
    def columns(self) -> Arrays:
        """The view's columns. Once the view has been handed out, they show any change to it."""
        if self._view is None:
            return self._columns
        return {name: each.numpy(force=True) for name, each in self._view.columns().items()}


class Intake:
    """Updates the statistics, normalises, stacks and scales rewards, in one native call.

    Args:
        pipelines: by the part of a view that each makes, "observations" or "state".
        raw: under the same names, the pool's arrays that each reads.
        scaler: the rewards', or None.
        compiler: builds the call.
    """

    def __init__(
        self,
        pipelines: Mapping[str, Pipeline],
        raw: Mapping[str, Mapping[str, np.ndarray]],
        scaler: RewardScaler | None,
        compiler: Compiler,
    ) -> None:
        self._pipelines = pipelines
        self._scaler = scaler
        self._raw = {f"{part}/{key}": raw[part][key] for part in pipelines for key in raw[part]}
        self._is_stacked = any(pipeline.frame_stack > 1 for pipeline in pipelines.values())
        modules = [*pipelines.values(), *([] if scaler is None else [scaler.moments])]
        self._native = compiler(self._take_in, modules)
        is_plain = all(pipeline.only_casts for pipeline in pipelines.values())
        self._only_casts = is_plain and scaler is None

    def __call__(self, earlier: Seen, step: Arrays) -> Arrays:
        """Return the pipelines' columns of the next view, and with a scaler the "rewards".

        Args:
            earlier: the view before.
            step: "present" and "starts" for each row, and "resets" for each env. A scaler also
                reads "rewards", "ended" and "counted".
        """
        if self._only_casts:
            return {name: array.astype(np.float32) for name, array in self._raw.items()}
        step |= self._raw
        if self._is_stacked:
            stacks = earlier.columns
            step |= {f"earlier {name}": stacks[name] for name in self._raw}
        if self._scaler is None:
            return self._native(step)
        step["returns"] = self._scaler.returns
        results = self._native(step)
        self._scaler.returns = results.pop("returns")
        return results

    def _take_in(self, step: Tensors) -> Tensors:
        results = {}
        for part, pipeline in self._pipelines.items():
            is_state = part == "state"  # which has a row for each env, and is never absent
            raw = {key: step[f"{part}/{key}"] for key in pipeline.inputs}
            for key, moments in pipeline.moments.items():
                moments.traced_update(raw[key], None if is_state else step["present"])
            starts = step["resets" if is_state else "starts"]
            stacks = {key: step.get(f"earlier {part}/{key}") for key in raw}
            for key, stack in pipeline.traced(raw, stacks, starts).items():
                results[f"{part}/{key}"] = stack
        if self._scaler is not None:
            results["rewards"], results["returns"] = self._scaler.traced(
                step["rewards"], step["ended"], step["counted"], step["returns"]
            )
        return results

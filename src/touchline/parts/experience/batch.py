"""Named columns of tensors, which is the form in which every loss gets its data."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from touchline.base.errors import InputError, did_you_mean
from touchline.envs.format.spaces import ROOT
from touchline.parts.networks.view import Tensors, View, view_in

NEXT = "next_"
_SHARED = "shared/"
_PART = "parts/"
_ALIGNMENT = 64


class Packing:
    """Columns end to end in one block of `memory`, which native code fills again and again.

    Attributes:
        arrays: each column's part of the memory.
        form: that of a batch of these columns.
        offsets: where each begins, in bytes.
    """

    def __init__(self, columns: Mapping[str, tuple[tuple[int, ...], np.dtype]]) -> None:
        self._columns = dict(columns)
        self.offsets: list[int] = []
        size = 0
        for shape, dtype in columns.values():
            self.offsets.append(size)
            size += math.ceil(math.prod(shape) * dtype.itemsize / _ALIGNMENT) * _ALIGNMENT
        self.memory = (ctypes.c_char * size)()
        self.arrays = self.arrays_in(self.memory)
        self.form = Batch({name: torch.from_numpy(x) for name, x in self.arrays.items()}).form

    def arrays_in(self, memory: Any) -> dict[str, np.ndarray]:
        """Return the columns in the memory, or in a copy of it."""
        places = zip(self._columns.items(), self.offsets, strict=True)
        return {name: np.ndarray(*form, memory, offset) for (name, form), offset in places}


class Batch:
    """Columns of tensors, each [row, ...], which are read as attributes: `batch.actions`.

    A subclass documents the columns that it has. Assigning to a column replaces it, and `add`
    makes a new one.

    Attributes:
        columns: all tensors by name, the view's included.
    """

    columns: Tensors
    _form: tuple[Any, ...] | None

    def __init__(self, columns: Mapping[str, Tensor]) -> None:
        # Columns are attributes too, which is quicker than `__getattr__`.
        vars(self).update(columns, columns=dict(columns), _form=None)

    @classmethod
    def from_packing(cls, packing: Packing) -> Self:
        """Return a copy of the packed columns. They become tensors only if Python reads them."""
        batch = cls.__new__(cls)
        memory = type(packing.memory).from_buffer_copy(packing.memory)
        vars(batch).update(_packed=(packing, memory), _form=packing.form)
        return batch

    @staticmethod
    def joined(batches: Mapping[str, "Batch"]) -> "Batch":
        """Join batches of equal length, such as each group's, so that one loss reads them all."""
        lengths = {name: len(batch) for name, batch in batches.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"Joined batches share their rows, but these have {lengths} of them.")
        return Batch(
            {
                f"{_PART}{name}/{key}": column
                for name, batch in batches.items()
                for key, column in batch.columns.items()
            }
        )

    @staticmethod
    def concatenated(batches: Sequence["Batch"]) -> "Batch":
        """Put batches with the same columns end to end, along their first axis."""
        first = batches[0]
        return type(first)(
            {name: torch.cat([each.columns[name] for each in batches]) for name in first.columns}
        )

    def part(self, name: str) -> "Batch":
        """Return one of the batches that were `joined`."""
        prefix = f"{_PART}{name}/"
        own = [key for key in self.columns if key.startswith(prefix)]
        if not own:
            raise InputError(f"This batch was not joined from one named '{name}'.")
        return Batch({key.removeprefix(prefix): self.columns[key] for key in own})

    @property
    def view(self) -> View:
        """What a network reads."""
        return view_in(self.columns)

    @property
    def next_view(self) -> View:
        """What each step led to. At an episode's end that is its last observation."""
        view = view_in(self.columns, NEXT)
        if not view.observations:
            raise InputError(
                "This batch has no next observations. For a rollout's, set "
                "`uses_next_observations = True` in the algorithm's class."
            )
        return view

    @property
    def observations(self) -> Any:
        """The normalised, stacked observations: one tensor, or for a Dict or Tuple a dict of them.

        Discrete observations are one-hot. Images are uint8, with their channels last.
        """
        return _unwrapped(self.view.observations)

    @property
    def next_observations(self) -> Any:
        """The `observations` of `next_view`."""
        return _unwrapped(self.next_view.observations)

    def add(self, **columns: Any) -> Self:
        """Add or replace columns, whose leading axes must be the batch's, and return the batch."""
        example = self._example()
        for name, value in columns.items():
            self._require_writable(name)
            column = torch.as_tensor(value, device=example.device).detach()
            if column.dtype == torch.float64:
                column = column.float()
            self._require_fit(name, column)
            self.columns[name] = vars(self)[name] = column.contiguous()
        vars(self)["_form"] = None
        return self

    def with_shared(self, **tensors: Tensor) -> Self:
        """Return a batch that also has `tensors`, which every minibatch gets whole."""
        return type(self)(self.columns | {_SHARED + name: each for name, each in tensors.items()})

    def minibatch(self, rows: Tensor) -> "Batch":
        """Return a copy of the rows with these indices."""
        return type(self)(self._gathered(rows))

    def all_rows(self) -> Tensor:
        """Return the indices of all rows."""
        return torch.arange(len(self), device=self._example().device)

    @property
    def form(self) -> tuple[Any, ...]:
        """The names, shapes and types of the columns, for which compiled code is made."""
        if self._form is None:
            form = tuple((name, each.shape, each.dtype) for name, each in self.columns.items())
            vars(self)["_form"] = form
            return form
        return self._form

    def addresses(self) -> list[int] | None:
        """Return where each column lies, for native code. That is None unless all are dense."""
        if packed := vars(self).get("_packed"):
            start = ctypes.addressof(packed[1])
            return [start + offset for offset in packed[0].offsets]
        columns = self.columns.values()
        is_dense = all(map(Tensor.is_contiguous, columns))
        return list(map(Tensor.data_ptr, columns)) if is_dense else None

    def __getstate__(self) -> dict[str, Any]:
        self._unpack()
        return vars(self)

    def __len__(self) -> int:
        return len(self._example())

    def __contains__(self, name: str) -> bool:
        return name in self.columns or _SHARED + name in self.columns

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def __getattr__(self, name: str) -> Tensor:
        if "_packed" in vars(self):
            self._unpack()
            return getattr(self, name)
        columns = vars(self).get("columns", {})
        if _SHARED + name in columns:
            return columns[_SHARED + name]
        raise AttributeError(self._lacks(name))

    def __setattr__(self, name: str, value: Any) -> None:
        self._require_writable(name)
        if name not in self.columns:  # a misspelt name must not pass for a new column
            raise AttributeError(f"{self._lacks(name)} To make a column, call add({name}=...).")
        shape = self.columns[name].shape
        if (given := torch.as_tensor(value).shape) != shape:
            raise InputError(f"'{name}' must stay shaped {tuple(shape)}, not {tuple(given)}.")
        self.add(**{name: torch.as_tensor(value).to(self.columns[name].dtype)})

    def __repr__(self) -> str:
        shapes = (f"{name}: {tuple(column.shape)}" for name, column in self.columns.items())
        return f"{type(self).__name__}({', '.join(shapes)})"

    def _unpack(self) -> None:
        if packed := vars(self).pop("_packed", None):
            packing, memory = packed
            arrays = packing.arrays_in(memory)
            Batch.__init__(self, {name: torch.tensor(array) for name, array in arrays.items()})

    def _gathered(self, rows: Tensor) -> Tensors:
        return {
            name: column if name.startswith(_SHARED) else column.index_select(0, rows)
            for name, column in self.columns.items()
        }

    def _example(self) -> Tensor:
        return next(iter(self.columns.values()))

    def _require_writable(self, name: str) -> None:
        if name == "columns" or hasattr(type(self), name):
            raise InputError(f"'{name}' is read-only in a batch. Give your column another name.")

    def _require_fit(self, name: str, column: Tensor) -> None:
        if column.shape[:1] != (len(self),):
            shape = tuple(column.shape)
            raise InputError(f"'{name}' needs an entry for each of {len(self)} rows, not {shape}.")

    def _lacks(self, name: str) -> str:
        names = [each for each in vars(self).get("columns", {}) if "/" not in each]
        known = ["view", "observations", *names]
        return f"This batch has no '{name}'. It has: {', '.join(known)}.{did_you_mean(name, known)}"


def _unwrapped(observations: Mapping[str, Tensor]) -> Any:
    return observations[ROOT] if list(observations) == [ROOT] else dict(observations)

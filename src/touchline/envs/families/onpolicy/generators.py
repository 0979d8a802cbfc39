"""Global generators of an env's own."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.random import mtrand


class PrivateGlobals:
    """Stands in for the global generators of Python and NumPy while one env runs.

    An env that draws from those then plays the same episode from the same seed, whatever else
    runs in its process.
    """

    def __init__(self) -> None:
        self.seed(None)

    def seed(self, seed: int | None) -> None:
        """Seed both generators."""
        self._numpy: Any = np.random.MT19937(seed)
        self._python = random.Random(seed).getstate()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Let `random` and `np.random` draw from these generators."""
        others_numpy = mtrand.get_bit_generator()
        others_python = random.getstate()
        mtrand.set_bit_generator(self._numpy)
        random.setstate(self._python)
        try:
            yield
        finally:
            self._python = random.getstate()
            random.setstate(others_python)
            mtrand.set_bit_generator(others_numpy)

    def state_dict(self) -> dict[str, Any]:
        """Return the state of both generators."""
        return {"python": self._python, "numpy": self._numpy.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self._python = state["python"]
        self._numpy.state = state["numpy"]

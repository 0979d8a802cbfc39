"""The state of something that is made of stateful parts."""

from typing import Any

import numpy as np


class Parts:
    """Each part has `state_dict` and `load_state_dict`, or is a NumPy generator. None is left out."""

    def __init__(self, **parts: Any) -> None:
        self._parts = {name: part for name, part in parts.items() if part is not None}

    def state_dict(self) -> dict[str, Any]:
        return {
            name: part.bit_generator.state
            if isinstance(part, np.random.Generator)
            else part.state_dict()
            for name, part in self._parts.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts.items():
            if isinstance(part, np.random.Generator):
                part.bit_generator.state = state[name]
            else:
                part.load_state_dict(state[name])

"""The state of something that is made of stateful parts."""

from typing import Any

import numpy as np


class Composite:
    """Saves and restores its parts by name.

    Each part has `state_dict` and `load_state_dict`, or is a NumPy generator. None is left out.
    """

    def __init__(self, **parts: Any) -> None:
        self._parts = {name: part for name, part in parts.items() if part is not None}

    def state_dict(self) -> dict[str, Any]:
        """Return each part's state by its name."""
        return {
            name: part.bit_generator.state if _is_generator(part) else part.state_dict()
            for name, part in self._parts.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Give each part the state of its name."""
        for name, part in self._parts.items():
            if _is_generator(part):
                part.bit_generator.state = state[name]
            else:
                part.load_state_dict(state[name])


def _is_generator(part: Any) -> bool:
    return isinstance(part, np.random.Generator)

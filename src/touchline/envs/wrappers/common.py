"""What Touchline's own wrappers share: their result types, and a check of their arguments."""

from typing import Any, SupportsFloat

import numpy as np

from touchline.base.errors import InputError

# The observation and the info.
Reset = tuple[Any, dict[str, Any]]
# The observation, the reward, terminated, truncated and the info.
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


def require_at_least(least: int, **values: int) -> None:
    """Refuse, by its name, any value that is not a whole number of `least` or more."""
    for name, value in values.items():
        is_whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
        if not is_whole or value < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")

"""The errors for an env that does not keep to its spaces, or to Gymnasium's API."""

from typing import Any

import gymnasium as gym

from touchline.base.errors import InputError

OLD_GYM_FIX = "Use Gymnasium's: `import gymnasium as gym` and `from gymnasium import spaces`."


class Misfit(InputError):
    """An env gave something that its spaces or its API rule out.

    Attributes:
        fault: What is wrong, as a sentence.
        place: The env and then the time, as far as they are known where the error is raised.
    """

    def __init__(self, fault: str, *place: str) -> None:
        super().__init__(fault, *place)
        self.fault = fault
        self.place = place

    def __str__(self) -> str:
        if not self.place:
            return self.fault
        return f"{', '.join(self.place)}: {self.fault}"


def require_gymnasium_space(space: Any, subject: str) -> None:
    """Raise `InputError` unless `space` is one of Gymnasium's. `subject` begins the message."""
    if isinstance(space, gym.Space):
        return
    if descends_from(space, "gym"):
        kind = type(space).__name__
        raise InputError(f"{subject} is a {kind} of the old gym.spaces. {OLD_GYM_FIX}")
    raise InputError(
        f"{subject} must be one of gymnasium.spaces, such as Box or Discrete, not {space!r}."
    )


def descends_from(instance: Any, package: str) -> bool:
    """Say whether an object's class, or any of its bases, is from `package`."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(instance).__mro__)

"""The two ways in which Touchline fails."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A setting, flag, file or env cannot be used as given. The command exits with 2."""


class RunError(RuntimeError):
    """A run could not go on. The command exits with 1."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest known name, after a space, or else nothing."""
    spellings = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(str(name).casefold(), spellings, n=1, cutoff=0.7)
    return f" Did you mean '{spellings[nearest[0]]}'?" if nearest else ""

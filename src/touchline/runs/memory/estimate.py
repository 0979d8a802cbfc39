"""A run's memory as a list of shares: their totals, the refusal, and the table of `--dry-run`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal

from touchline.base.errors import InputError
from touchline.base.memory_limit import Limit, in_units

Phase = Literal["building", "gathering", "valuing", "learning"]
Place = Literal["host", "gpu"]

_MOST_SETTINGS_NAMED = 3
_LEAST = attrgetter("least")
_LIKELY = attrgetter("likely")


@dataclass(frozen=True)
class Share:
    """The memory of one part of a run.

    Attributes:
        least: the bytes that are certain. Only these can refuse a run.
        likely: the bytes that are expected.
        causes: the settings that it grows with, and their values.
        phase: when it is held, or None if it lasts. Phases never overlap.
        stays: whether it is held through other groups' turns at that phase.
        is_filled_by_training: whether a run that is only built does without it.
    """

    name: str
    least: int
    likely: int
    causes: Mapping[str, int] = field(default_factory=dict)
    phase: Phase | None = None
    place: Place = "host"
    stays: bool = False
    is_filled_by_training: bool = False


@dataclass(frozen=True)
class Estimate:
    """All of a run's shares, and the limits that they must stay within."""

    shares: Sequence[Share]
    limits: Mapping[Place, Limit]

    def least(self, place: Place = "host") -> int:
        """Return a lower bound on the bytes at the run's peak."""
        return sum(map(_LEAST, self._at_the_peak(place, _LEAST)))

    def likely(self, place: Place = "host") -> int:
        """Return the bytes that are expected at the run's peak."""
        return sum(map(_LIKELY, self._at_the_peak(place, _LIKELY)))

    def without_training(self) -> "Estimate":
        """Return the estimate for building the run and no more."""
        lasting = [share for share in self.shares if share.phase is None]
        built = [share for share in lasting if not share.is_filled_by_training]
        return Estimate(built, self.limits)

    def refusal(self) -> InputError | None:
        """Return the error for a run that cannot fit, or None if it may."""
        for place, limit in self.limits.items():
            if self.least(place) > limit.size:
                largest = max(self._at_the_peak(place, _LEAST), key=_LEAST)
                advice = f"The largest part, {in_units(largest.least)}, is for {largest.name}."
                advice += _what_to_lower(largest.causes)
                return limit.refusal("This run", self.least(place), advice)
        return None

    def require_room(self) -> None:
        """Raise InputError if the run cannot fit."""
        if refusal := self.refusal():
            raise refusal

    def table(self) -> str:
        """Return the totals, and a line for each share that is held at the peak."""
        lines = []
        for place, limit in self.limits.items():
            title = "Memory" if place == "host" else "GPU memory"
            likely = in_units(self.likely(place))
            least = in_units(self.least(place))
            lines.append(f"{title}: about {likely}, and at least {least}; {limit}.")
            for share in filter(_LIKELY, self._at_the_peak(place, _LIKELY)):
                size = in_units(share.likely) if share.likely >= 10**6 else "< 1 MB"
                lines.append(f"{size:>12}  {share.name}")
        if refusal := self.refusal():
            lines.append(f"It would be refused here. {refusal}")
        return "\n".join(lines)

    def _at_the_peak(self, place: Place, size: Callable[[Share], int]) -> list[Share]:
        """Return the shares that are held in the phase which takes the most memory."""
        here = [share for share in self.shares if share.place == place]
        phases = dict.fromkeys([None, *(share.phase for share in here)])
        held = [[share for share in here if share.phase in (None, phase)] for phase in phases]
        return max(held, key=lambda shares: sum(map(size, shares)))


def _what_to_lower(causes: Mapping[str, int]) -> str:
    """Name the largest values first, as one of them is most likely the mistake."""
    ranked = sorted((name for name in causes if causes[name] > 1), key=lambda name: -causes[name])
    named = [f"{name} ({causes[name]:,})" for name in ranked[:_MOST_SETTINGS_NAMED]]
    return f" Lower {' or '.join(named)}." if named else ""

"""A run's memory as a list of shares: their totals, the refusal, and the table that `--dry-run` prints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from touchline.base.errors import InputError
from touchline.base.memory_limit import Limit, in_units

# A share lasts, or is held in one of these phases, which never overlap.
Phase = Literal["building", "gathering", "valuing", "learning"]
Place = Literal["host", "gpu"]

_MOST_SETTINGS_NAMED = 3


@dataclass(frozen=True)
class Share:
    name: str
    least: int  # bytes that are certain. Only these can refuse a run.
    likely: int  # bytes that are expected
    causes: Mapping[str, int] = field(default_factory=dict)  # what it grows with, and their values
    phase: Phase | None = None
    place: Place = "host"
    stays: bool = False  # through other groups' turns at that phase
    is_filled_by_training: bool = False


@dataclass(frozen=True)
class Estimate:
    shares: Sequence[Share]
    limits: Mapping[Place, Limit]

    def least(self, place: Place = "host") -> int:
        return sum(share.least for share in self._at_the_peak(place, "least"))

    def likely(self, place: Place = "host") -> int:
        return sum(share.likely for share in self._at_the_peak(place, "likely"))

    def without_training(self) -> "Estimate":
        """What it takes only to build the run."""
        lasting = [
            share
            for share in self.shares
            if share.phase is None and not share.is_filled_by_training
        ]
        return Estimate(lasting, self.limits)

    def refusal(self) -> InputError | None:
        for place, limit in self.limits.items():
            if self.least(place) > limit.size:
                largest = max(self._at_the_peak(place, "least"), key=lambda share: share.least)
                advice = f"The largest part, {in_units(largest.least)}, is for {largest.name}.{_advice(largest.causes)}"
                return limit.refusal("This run", self.least(place), advice)
        return None

    def require_room(self) -> None:
        if refusal := self.refusal():
            raise refusal

    def table(self) -> str:
        lines = []
        for place, limit in self.limits.items():
            totals = (
                f"about {in_units(self.likely(place))}, and at least {in_units(self.least(place))}"
            )
            lines.append(f"{'Memory' if place == 'host' else 'GPU memory'}: {totals}; {limit}.")
            for share in self._at_the_peak(place, "likely"):
                size = in_units(share.likely) if share.likely >= 10**6 else "< 1 MB"
                lines += [f"{size:>12}  {share.name}"] if share.likely else []
        if refusal := self.refusal():
            lines.append(f"It would be refused here. {refusal}")
        return "\n".join(lines)

    def _at_the_peak(self, place: Place, figure: str) -> list[Share]:
        here = [share for share in self.shares if share.place == place]
        phases = dict.fromkeys([None, *(share.phase for share in here)])
        held = [[share for share in here if share.phase in (None, phase)] for phase in phases]
        return max(held, key=lambda shares: sum(getattr(share, figure) for share in shares))


def _advice(causes: Mapping[str, int]) -> str:
    """Names the largest values first, as one of them is most likely the mistake."""
    ranked = sorted((name for name in causes if causes[name] > 1), key=lambda name: -causes[name])
    named = [f"{name} ({causes[name]:,})" for name in ranked[:_MOST_SETTINGS_NAMED]]
    return f" Lower {' or '.join(named)}." if named else ""

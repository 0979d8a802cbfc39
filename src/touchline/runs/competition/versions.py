"""Frozen copies of the policies as they were, and how the learner fares against each."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from touchline.models.competition.model_player import Policies
from touchline.parts.networks.encoders import ConvNet
from touchline.parts.ranks import Ranks

_REMEMBERED_GAMES = 100  # a score follows about so many games, since the learner keeps changing
_LEAST_WEIGHT = 0.01  # so that a version that is always beaten is still met now and then


class Versions(dict[int, Policies]):
    """Copies of the `live` policies, by the step at which each was made."""

    def __init__(self, live: Policies) -> None:
        super().__init__()
        self._live = live

    def add(self, steps: int) -> None:
        """Copy the live policies, with their normalisation."""
        # What only a learner needs is left out.
        left_out: dict[int, Any] = {id(policy.carried): {} for policy in self._live.values()}
        self[steps] = deepcopy(dict(self._live), left_out)
        for policy in self[steps].values():
            policy.requires_grad_(False).eval()
            for module in policy.modules():
                if isinstance(module, ConvNet):
                    module.in_bf16 = False  # as it would be after a resume

    def keep_only(self, wanted: Iterable[int]) -> None:
        """Drop all other versions."""
        for steps in self.keys() - set(wanted):
            del self[steps]

    def state_dict(self) -> dict[str, Any]:
        """Return the weights of each version."""
        return {
            str(steps): {group: policy.state_dict() for group, policy in policies.items()}
            for steps, policies in self.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Make the versions that `state_dict` returned."""
        self.clear()
        for steps in sorted(map(int, state)):
            self.add(steps)
            for group, policy in self[steps].items():
                policy.load_state_dict(state[str(steps)][group])


def thinned(pool: Sequence[int], size: int) -> list[int]:
    """Return at most `size` of these rising steps, spread out, and with the first and the last.

    Keeping only the latest would let the learner forget how to beat the earlier ones.
    """
    kept = list(pool)
    while len(kept) > size:
        gaps_left = {index: kept[index + 1] - kept[index - 1] for index in range(1, len(kept) - 1)}
        del kept[min(gaps_left, key=gaps_left.__getitem__, default=0)]
    return kept


class Tallies:
    """A learner's recent score against each version: 1 for a win, and 0.5 for a draw."""

    def __init__(self) -> None:
        self._tallies: dict[int, tuple[float, int]] = {}  # the score, and the games behind it

    def follow(self, pool: Iterable[int]) -> None:
        """Keep the tallies of these versions. A new one starts as if after one drawn game."""
        self._tallies = {steps: self._tallies.get(steps, (0.5, 1)) for steps in pool}

    def add(self, steps: int, points: float) -> None:
        """Count a game against a version, if that is still in the pool."""
        if steps in self._tallies:
            score, games = self._tallies[steps]
            self._tallies[steps] = (
                score + (points - score) / min(games + 1, _REMEMBERED_GAMES),
                games + 1,
            )

    def average(self, ranks: Ranks) -> None:
        """Replace each score by the mean of all ranks', weighted by their games."""
        scores, games = np.array(list(self._tallies.values())).T
        points, all_games = ranks.total([scores * games, games])
        for steps, mean in zip(self._tallies, points / all_games, strict=True):
            self._tallies[steps] = (float(mean), self._tallies[steps][1])

    @property
    def scores(self) -> np.ndarray:
        """The score against each version, [version]."""
        return np.array([score for score, _ in self._tallies.values()])

    def draw(self, count: int, exponent: float, generator: np.random.Generator) -> np.ndarray:
        """Draw the steps of versions, [count], by prioritised fictitious self-play.

        Its weight is (1 - score) ** exponent (Vinyals et al., 2019), which favours hard versions.
        """
        weights = (1 - self.scores).clip(0) ** exponent + _LEAST_WEIGHT
        return generator.choice(list(self._tallies), count, p=weights / weights.sum())

    def state_dict(self) -> list[list[float]]:
        """Return each version's steps, score and games."""
        return [[steps, *tally] for steps, tally in self._tallies.items()]

    def load_state_dict(self, state: list[list[float]]) -> None:
        """Go on from what `state_dict` returned."""
        self._tallies = {int(steps): (score, int(games)) for steps, score, games in state}

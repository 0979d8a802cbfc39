"""Evaluates a self-play run against its anchor, and rates each version that it evaluates."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from touchline.base import seeds
from touchline.envs.format.step_format import Episode
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.registry import is_deterministic_by_default
from touchline.models.competition.duel import Steps, Watch, duel, play_half
from touchline.models.competition.model_player import ModelPlayer
from touchline.models.competition.players import Player
from touchline.models.competition.ratings import rate
from touchline.models.competition.sides import seen_from_either
from touchline.models.evaluation import Evaluation
from touchline.models.model import Model
from touchline.runs.competition.ladder import Rung, version_name, write_ladder
from touchline.runs.competition.versions import Versions
from touchline.runs.observers.periodic_evaluation import Evaluator
from touchline.runs.progress import Progress
from touchline.runs.storage.set_aside import SetAside
from touchline.settings.run_settings import RunSettings

logger = logging.getLogger("touchline")


class RatingEvaluator(Evaluator):
    """Plays both sides against a fixed `anchor`, which is rated 0, and against earlier versions.

    A version's rating never changes once it is given, so the curve and the best model agree.
    `has_one_policy` says whether the sides share one. The other arguments are an `Evaluator`'s.
    """

    def __init__(
        self,
        model: Model,
        pool: ArrayPool,
        settings: RunSettings,
        folder: Path,
        seed: int,
        stopping: Callable[[], bool],
        anchor: Player,
        has_one_policy: bool,
    ) -> None:
        super().__init__(model, pool, settings, folder, seed, stopping)
        assert settings.self_play is not None
        self._options = settings.self_play
        self._anchor = anchor
        self._has_one_policy = has_one_policy
        self._rivals = Versions(model.policies)
        self._ladder: list[Rung] = []
        self._newest: Rung | None = None  # made by `prepare`, and taken in by `update`
        if has_one_policy:
            del self._sides[1:]

    def update(self, progress: Progress) -> None:
        super().update(progress)
        if progress.evaluation is None or self._newest is None:
            return
        if not self._ladder and all(pair.draws == pair.games for pair in self._newest.pairs):
            logger.warning(
                "self_play: all games against the anchor were drawn, so the rating says nothing "
                "yet. If the players cooperate, it never will: leave self_play out, and all of "
                "them learn together."
            )
        self._ladder.append(self._newest)
        self._rivals.add(progress.steps)
        self._rivals.keep_only(list(self._rivals)[-self._options.rivals :])
        if self._ranks.is_first:
            write_ladder(self._folder, self._ladder)

    def open(self, aside: SetAside) -> None:
        super().open(aside)
        write_ladder(self._folder, self._ladder)

    def state_dict(self) -> dict[str, Any]:
        ladder = [rung.to_data() for rung in self._ladder]
        return super().state_dict() | {"ladder": ladder, "rivals": self._rivals.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._ladder = [Rung.from_data(rung) for rung in state["ladder"]]
        self._rivals.load_state_dict(state["rivals"])
        for rung in self._ladder:
            self.history[rung.steps] = Evaluation(self.history[rung.steps].episodes, rung.rating)

    def _evaluate(self, seed: int, progress: Progress) -> Evaluation:
        pool = self._pool
        deterministic = is_deterministic_by_default(self._model.recipe().name, pool.has)
        player = ModelPlayer("the model", self._model.policies, deterministic)
        episodes = []
        for index, side in enumerate(pool.layout.sides):
            games = (self._episodes + 1 - index) // 2
            self.infos.reset()
            watch = partial(self._scored, side=side, progress=progress)
            episodes += self._play_half(pool, player, side, self._anchor, games, seed, watch)
        self._newest = self._rate(seeds.for_evaluation(seed, "rating"), progress)
        return Evaluation([]) if self._newest is None else Evaluation(episodes, self._newest.rating)

    def _play_half(
        self,
        pool: ArrayPool,
        player: Player,
        side: str,
        rival: Player,
        games: int,
        seed: int,
        watch: Watch,
    ) -> list[Episode]:
        """Do as `play_half` does, with the games shared among the ranks."""
        play_share = partial(play_half, pool, player, side, rival, seed=seed, watch=watch)
        return self._shared_out(games, play_share)

    def _scored(self, steps: Steps, side: str, progress: Progress) -> Steps:
        """Pass on each step's episodes as the model's, which plays `side`."""
        layout = self._pool.layout
        for episodes in self._until_stopped(steps, progress):
            seen = [seen_from_either(each, side, layout, self._has_one_policy) for each in episodes]
            yield self.infos.read(seen)

    def _rate(self, seed: int, progress: Progress) -> Rung | None:
        """Rate the model, unless a signal comes. Actions are sampled, so that the games differ."""
        player = ModelPlayer(version_name(progress.steps), self._model.policies)
        rivals = [ModelPlayer(version_name(steps), each) for steps, each in self._rivals.items()]
        watch = partial(self._until_stopped, progress=progress)
        pairs = []
        for rival in (self._anchor, *rivals):
            games = self._options.games
            is_even = self._has_one_policy
            pair = duel(self._pool, player, rival, games, seed, is_even, watch, self._play_half)
            if pair is None:
                return None
            pairs.append(pair)
        known = {version_name(rung.steps): rung.rating for rung in self._ladder}
        start = self._ladder[-1].rating if self._ladder else 0.0
        ratings = rate(pairs, known | {self._anchor.name: 0.0}, start)
        return Rung(progress.steps, ratings[player.name], pairs)

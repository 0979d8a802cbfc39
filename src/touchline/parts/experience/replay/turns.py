"""The replay of a turn-based game. Each agent's game is stored as an episode of its own moves."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from touchline.base.errors import InputError
from touchline.parts.experience.feed import Feed, Outcome
from touchline.parts.experience.replay.base import rewards_to_store
from touchline.parts.experience.replay.buffer import ReplayBuffer
from touchline.parts.experience.replay.builder import MASKS, ReplayBatch
from touchline.parts.experience.replay.rings import Arrays
from touchline.parts.experience.turn_feed import TurnFeed
from touchline.parts.settings.replay import PrioritySettings, ReplaySettings

MOST_WAITING_MOVES = 256  # of one agent. A longer game is stored in pieces


def replay_for(
    settings: ReplaySettings,
    feed: Feed,
    actions: np.ndarray,
    generator: np.random.Generator,
    compute_reward: Callable[..., Any] | None = None,
    priorities: PrioritySettings | None = None,
) -> ReplayBuffer:
    """Return the kind of `ReplayBuffer` that a feed calls for. `actions` is [row, ...]."""
    if isinstance(feed, TurnFeed):
        return TurnReplay(settings, feed, actions, generator, priorities)
    return ReplayBuffer(settings, feed, actions, generator, compute_reward, priorities)


class TurnReplay(ReplayBuffer):
    """Keeps an agent's moves aside until its game is over, and then stores them one after another.

    Games do not keep step with each other, so the store has a single lane for all of them. Stacks
    and n-step returns then run along one agent's moves.
    """

    _feed: TurnFeed

    def __init__(
        self,
        settings: ReplaySettings,
        feed: TurnFeed,
        actions: np.ndarray,
        generator: np.random.Generator,
        priorities: PrioritySettings | None = None,
    ) -> None:
        if settings.replay_buffer_class is not None or settings.buffer_options.copy_info_dict:
            raise InputError("Hindsight replay does not go with a turn-based game.")
        # A lane gets one env's share of the buffer, and this one is to have all.
        whole = settings.model_copy(update={"buffer_size": settings.buffer_size * feed.n_envs})
        super().__init__(whole, feed, actions[:1], generator, priorities=priorities)
        self._time = 0
        # By row: what each turn showed, and each move's action and reward, all as [1, ...].
        self._games: list[dict[str, list[Any]]] = [_no_moves() for _ in feed.present]
        self._note_turns()

    @property
    def time(self) -> int:
        return self._time

    @property
    def steps(self) -> int:
        return self._time * self._feed.n_envs * self._ranks.count

    def record(self, actions: np.ndarray, outcome: Outcome) -> None:
        """Take in one step, in which the agents whose turn it was took `actions` [row, ...]."""
        feed = self._feed
        for row, game in enumerate(self._games):
            if len(game["turns"]) > len(game["actions"]):
                game["actions"].append(actions[[row]])
        rewards = rewards_to_store(feed, outcome)
        ended = outcome.terminated | outcome.truncated
        terminated = outcome.terminated if self._options.handle_timeout_termination else ended
        for row in np.flatnonzero(feed.closed).tolist():
            game = self._games[row]
            game["rewards"].append(rewards[[row]])
            if ended[row]:
                last = _frame(feed.raw_last, feed.raw_last_masks, row)
                self._store_game(row, last, bool(terminated[row]))
            elif len(game["rewards"]) == MOST_WAITING_MOVES:
                self._store_game(row, _frame(feed.raw, feed.raw_masks, row), terminated=False)
        envs_ended = feed.ended
        for row in np.flatnonzero(envs_ended.repeat(len(ended) // feed.n_envs)).tolist():
            self._games[row] = _no_moves()  # any that are left were lost in a crash
        self._note_turns()
        self._time += 1
        self.schedule.count_step(bool(envs_ended[0]))

    def batches(
        self, progress: float, noise: Mapping[str, int] | None = None
    ) -> Iterator[tuple[ReplayBatch, Tensor]]:
        if not self._ranks.any(self.store.time == 0):
            yield from super().batches(progress, noise)
        else:  # some rank has yet to see a game end
            self.schedule.begin_round(self.steps)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"time": self._time, "games": self._games}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._time = state["time"]
        self._games = [{key: list(each) for key, each in game.items()} for game in state["games"]]

    def _frames(self) -> Arrays:
        return _frame(self._feed.raw, self._feed.raw_masks, 0)

    def _note_turns(self) -> None:
        feed = self._feed
        for row in np.flatnonzero(feed.present):
            self._games[row]["turns"].append(_frame(feed.raw, feed.raw_masks, row))

    def _store_game(self, row: Any, last: Arrays, terminated: bool) -> None:
        game = self._games[row]
        self._games[row] = _no_moves()
        store = self.store
        start = store.time
        first, *later = game["turns"]
        store.start_afresh(first)
        self.builder.forget(start)
        moves = zip(game["actions"], game["rewards"], [*later, last], strict=True)
        for action, reward, following in moves:
            is_last = np.array([following is last])
            store.add(action, reward, is_last & terminated, is_last, following, last)
        self.sampler.add(start, store.time)


def _no_moves() -> dict[str, list[Any]]:
    return {"turns": [], "actions": [], "rewards": []}


def _frame(observations: Arrays, masks: np.ndarray | None, row: Any) -> Arrays:
    """Return a copy of one row's observation and mask, each [1, ...]."""
    frame = {key: array[[row]] for key, array in observations.items()}
    if masks is not None:
        # Out of turn a mask is often blank, and a truncated move must still bootstrap.
        frame[MASKS] = masks[[row]] | ~masks[row].any()
    return frame

"""Rollouts of a turn-based game. Each agent's moves are a trajectory of their own."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.parts.experience.batch import NEXT
from touchline.parts.experience.feed import Feed, Outcome
from touchline.parts.experience.rollout.collector import Collector
from touchline.parts.experience.rollout.samples import Samples, as_samples, chunk_shape
from touchline.parts.experience.rollout.steps import Rollout
from touchline.parts.experience.turn_feed import TurnFeed
from touchline.parts.networks.view import Tensors
from touchline.parts.ranks import current_ranks
from touchline.parts.settings.learning import CollectorSettings

_OUTCOMES = ("rewards", "terminated", "truncated", "last_values")
_FLAGS = ("present", "valued", "closed", "terminated", "truncated")
_TRIMMED_SHARE = 9 / 16  # of a minibatch. It holds the half that are moves against one opponent


def collector_for(
    settings: CollectorSettings,
    feed: Feed,
    generator: np.random.Generator,
    acting: Callable[[Any], Any],
) -> Collector:
    """Return the kind of `Collector` that a feed calls for."""
    kind = TurnCollector if isinstance(feed, TurnFeed) else Collector
    return kind(settings, feed, generator, acting)


def turn_advantages(
    steps: dict[str, np.ndarray],
    values: np.ndarray,
    last_values: np.ndarray,
    upcoming: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Return GAE along each row's own moves, with one discount for each. It is [time, row].

    Args:
        steps: a `TurnRollout`'s rewards and flags, each [time, row].
        values: [time, row], of what each move was made on.
        last_values: [time, row], of what a truncated move led to.
        upcoming: [row], the values of the turns that come after the rollout.
        gamma: the discount.
        gae_lambda: the decay of the trace.
    """
    advantages = np.zeros_like(values)
    next_value = upcoming
    next_advantage = np.zeros_like(upcoming)
    for time in reversed(range(len(values))):
        terminated = steps["terminated"][time]
        truncated = steps["truncated"][time]
        following = np.where(truncated, last_values[time], next_value) * ~terminated
        error = steps["rewards"][time] + gamma * following - values[time]
        trace = gamma * gae_lambda * next_advantage * ~(terminated | truncated)
        # A move that is still open lends only its value to the one before.
        advantages[time] = np.where(steps["present"][time], error + trace, 0)
        next_value = np.where(steps["moved"][time], values[time], next_value)
        next_advantage = np.where(steps["moved"][time], advantages[time], next_advantage)
    return advantages


class TurnRollout(Rollout):
    """Gathers `n_steps` steps, and gives each move its outcome, which came in a later step.

    A move that is open at the end goes over to the next rollout. So each rollout begins with one
    extra step for each of the group's agents, in which only that agent can have a move.

    In what `take` returns, `moved` marks all moves, and `present` the closed ones.
    """

    _feed: TurnFeed

    def __init__(self, feed: TurnFeed, n_steps: int) -> None:
        self.carried = len(feed.present) // feed.n_envs
        super().__init__(feed, self.carried + n_steps)

    def record(self, outcome: Outcome, **others: Any) -> None:
        super().record(outcome, closed=self._feed.closed, **others)
        if len(self._columns["rewards"]) == 1:  # the run's first step, before which nobody moved
            for name, entries in self._columns.items():
                filler = np.zeros_like(entries[0]) if name in _FLAGS else entries[0]
                entries[:0] = [filler] * self.carried

    def _empty(self) -> Tensors:
        is_numpy = {name: not isinstance(each[-1], Tensor) for name, each in self._columns.items()}
        columns = super()._empty()
        moved = columns["present"].numpy()
        times = np.arange(len(moved))[:, None]
        latest_move = np.maximum.accumulate(np.where(moved, times, 0))  # [time, row]
        for name, column in self._open_moves(columns, latest_move[-1]).items():
            self._columns[name] = list(column.numpy() if is_numpy[name] else column)

        closing_times, rows = columns.pop("closed").numpy().nonzero()
        move_times = latest_move[closing_times, rows]
        for name, column in columns.items():
            if name in _OUTCOMES or name.startswith(NEXT):
                columns[name] = torch.zeros_like(column)
                columns[name][move_times, rows] = column[closing_times, rows]
        is_closed = np.zeros_like(moved)
        is_closed[move_times, rows] = True
        present = torch.from_numpy(is_closed)
        return columns | {"moved": columns["present"], "present": present, "valued": present}

    def _open_moves(self, columns: Tensors, latest_move: np.ndarray) -> Tensors:
        """Return as [agent, row, ...] the steps of each row's `latest_move`, which is [row]."""
        feed = self._feed
        steps = _of_each_env(columns, latest_move.reshape(feed.n_envs, -1).T)
        steps |= {name: torch.zeros_like(steps[name]) for name in _FLAGS}
        slots = np.arange(len(feed.open)) % self.carried
        is_own = slots == np.arange(self.carried)[:, None]
        steps["present"] = steps["valued"] = torch.from_numpy(is_own & feed.open)
        return steps


class TurnCollector(Collector):
    """A `Collector` that learns from each move once, in the rollout in which it is closed."""

    rollout: TurnRollout

    def record(self, outcome: Outcome) -> None:
        last_values = np.zeros(len(outcome.rewards), np.float32)
        if outcome.last_view is not None:
            rows = np.flatnonzero(outcome.truncated)
            values = self._values(outcome.last_view).reshape(len(rows), -1)
            last_values[rows] = values[np.arange(len(rows)), rows % values.shape[1]]
        self.rollout.record(outcome, last_values=last_values)

    def trimmed(self, order: Iterable[Tensor], samples: Samples) -> Iterable[Tensor]:
        """Leave out most steps in which an opponent moved, since they count in no loss.

        A minibatch has one of two sizes, as a compiled update is built for each.
        """
        # Counting would wait for a card, and ranks that share a minibatch keep to one shape.
        if not samples.present.is_cpu or current_ranks().shards > 1:
            return order
        is_idle: np.ndarray = np.asarray(~samples.present.numpy().any(1))

        def trim(rows: Tensor) -> Tensor:
            idle = is_idle[rows.numpy()]
            size = math.ceil(len(rows) * _TRIMMED_SHARE)
            return rows if (~idle).sum() > size else rows[idle.argsort(kind="stable")[:size]]

        return map(trim, order)

    def _make_rollout(self) -> Rollout:
        assert isinstance(self._feed, TurnFeed)
        return TurnRollout(self._feed, self._settings.n_steps)

    def _add_log_probs_and_values(self, steps: Tensors) -> None:
        super()._add_log_probs_and_values(steps)
        if self._values_while_acting:  # the critic has moved on since the carried moves
            carried = {name: column[: self.rollout.carried] for name, column in steps.items()}
            steps["values"][: self.rollout.carried] = self._policy.moved(self._values_of(carried))

    def _advantages(
        self, steps: Tensors, values: np.ndarray, last_values: np.ndarray, upcoming: np.ndarray
    ) -> np.ndarray:
        names = ("rewards", "terminated", "truncated", "present")
        arrays = {name: steps[name].numpy() for name in names}
        arrays["moved"] = steps.pop("moved").numpy(force=True)
        settings = self._settings
        return turn_advantages(
            arrays, values, last_values, upcoming, settings.gamma, settings.gae_lambda
        )

    def _as_samples(self, parts: list[Tensors], chunk_length: int) -> Samples:
        if not self._network.is_recurrent:
            return super()._as_samples(parts, chunk_length)
        (steps,) = parts
        n_envs = self._feed.n_envs
        _, length = chunk_shape(self._settings.n_steps, chunk_length)
        times, is_real = _agent_by_agent(steps["present"].numpy() > 0, n_envs, length)
        del steps["terminated"], steps["truncated"]
        steps = _of_each_env(steps, times)
        counted = torch.from_numpy(is_real.repeat(self.rollout.carried, 1))
        steps["present"] = steps["valued"] = steps["present"] * counted
        device = self._policy.device
        steps = {name: column.to(device) for name, column in steps.items()}
        return Samples(as_samples(steps, n_envs, length))


def _agent_by_agent(present: np.ndarray, n_envs: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Order each env's steps so that a chunk of `length` holds consecutive moves of one agent.

    `present` is [time, row]. Returns the time to put in each place, and whether that place is more
    than padding. Both are [place, env], with as many places for any rollout.
    """
    by_env = present.reshape(len(present), n_envs, -1)
    agents = by_env.shape[2]
    chunks = math.ceil(len(present) / length) + agents - 1
    times = np.zeros((chunks * length, n_envs), np.int64)
    is_real = np.zeros(times.shape, bool)
    for env in range(n_envs):
        place = 0
        for slot in range(agents):
            own = np.flatnonzero(by_env[:, env, slot])
            times[place : place + len(own), env] = own
            is_real[place : place + len(own), env] = True
            place += math.ceil(len(own) / length) * length
    return times, is_real


def _of_each_env(columns: Tensors, times: np.ndarray) -> Tensors:
    """Pick from columns [time, row, ...] the steps at `times` [place, env]: [place, row, ...]."""
    envs = np.arange(times.shape[1])
    return {
        name: column.unflatten(1, (len(envs), -1))[times, envs].flatten(1, 2).contiguous()
        for name, column in columns.items()
    }

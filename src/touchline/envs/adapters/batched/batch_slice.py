"""The slice for a batch of envs. It keeps their scores, their time limit and their state."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from touchline.base.errors import InputError
from touchline.base.global_generators import env_seed
from touchline.envs.adapters.batched.protocol import Batch, InfoOf, Seen, Step
from touchline.envs.adapters.batched.rows import Rows, first_tensor, layout_of
from touchline.envs.adapters.faults import ENV_FAILURES, blame
from touchline.envs.adapters.snapshots import ActionLog, replay
from touchline.envs.adapters.team_scoring import team_episode
from touchline.envs.format.infos import Info, InfoRequest, copy_info, select_info
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.step_format import Episode, Layout, Needs, Report, StepArrays

FORMAT_VERSION = 1  # of a saved state
MOST_REPLAYED_STEPS = 250_000  # of all envs together. More would make a resume too slow
_NO_INFOS = InfoRequest()

logger = logging.getLogger("touchline")


class StepLimit(NamedTuple):
    """The steps after which an episode is truncated. A backstop is not expected to be reached."""

    steps: int
    is_backstop: bool = False


@contextmanager
def blaming(rows: range) -> Iterator[None]:
    """Name the batch of these rows in any error that its envs raise."""
    try:
        yield
    except ENV_FAILURES as error:
        raise _blame(rows, error) from error


def _blame(rows: range, error: BaseException) -> Exception:
    name = f"{rows[0]}" if len(rows) == 1 else f"batch {rows[0]} to {rows[-1]}"
    return Misfit(error.fault, f"Env {name}") if isinstance(error, Misfit) else blame(name, error)


class BatchSlice:
    """A `Slice` whose envs are one `Batch`.

    An env that spends a step on its reset is absent from that step, as an agent of a team may be.
    """

    _rows: Rows
    _seed: int | None  # that of the latest reset

    def __init__(
        self, batch: Batch, rows: range, seed: int, needs: Needs, limit: StepLimit | None = None
    ) -> None:
        if limit is not None and not limit.is_backstop and not batch.restarts_any:
            raise InputError(
                "training_time_limit cannot apply to this batched env, which cannot reset some of "
                "its envs on request. Give the env a time limit of its own."
            )
        self._batch = batch
        self._range = rows
        self._needs = needs
        self._limit = limit
        self._is_lost = False  # if so, the envs reset in place of their next step
        if needs.takes_tensors:
            batch.keep_tensors()
        self._first = self._start(env_seed(seed, rows.start))
        self._layout = layout_of(batch, self._first, needs)

    def layouts(self) -> list[Layout]:
        """Return each env's groups and spaces."""
        return [self._layout] * self._batch.size

    def bind(self, arrays: StepArrays) -> None:
        """Keep the pool's arrays, and write the first observations."""
        if (tensor := first_tensor(self._first)) is not None:
            arrays.move_observations_to(tensor)
        self._rows = Rows(arrays, self._range, list(self._batch.agents))
        self._rows.write_seen(self._first)

    def reset(self, seed: int | None) -> None:
        """Start new episodes. The batch gets the seed of its first row."""
        with blaming(self._range):
            first = self._start(None if seed is None else env_seed(seed, self._range.start))
        self._rows.write_seen(first)

    def step(self, request: InfoRequest | None) -> Report:
        """Step every env on the actions in the arrays, and restart those that end."""
        request = request or _NO_INFOS
        try:
            return self._start_afresh(request) if self._is_lost else self._step(request)
        except ENV_FAILURES as error:
            raise _blame(self._range, error) from error

    def infos(self) -> list[Info]:
        """Return a copy of the info of each env's latest step or reset."""
        infos = []
        for env in range(self._batch.size):
            info_of = self._restart_infos.get(env, self._info_of)
            infos.append(copy_info(info_of(env)))
        return infos

    def has(self, name: str) -> list[bool]:
        """Say whether each env has the attribute `name`."""
        with blaming(self._range):
            return [name == "render" or self._batch.has(name)] * self._batch.size

    def call(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], limit: int | None = None
    ) -> list[Any]:
        """Call a method or read an attribute, and return the answers of the first `limit` envs."""
        with blaming(self._range):
            if name == "render":
                return self._batch.draw()[:limit]
            if not self._batch.has(name):
                raise InputError(f"The env has no method or attribute '{name}'.")
            return self._batch.call(name, args, kwargs)[:limit]

    def state_dict(self) -> list[dict[str, Any]]:
        """Return a state for each env. The first holds that of the whole batch.

        That is the batch's snapshot if it has one, and else all its actions since its seed.
        """
        with blaming(self._range):
            snapshot = None if self._is_lost else self._batch.snapshot()
        states: list[dict[str, Any]] = [{} for _ in self._range]
        if snapshot is None:
            # As for single envs, this key marks the envs that are played again.
            states = [{"actions": None} for _ in self._range]
            if self._seed is not None and self._is_logging and not self._is_lost:
                states[0]["actions"] = self._action_log.saved()
        states[0]["batch"] = {
            "format_version": FORMAT_VERSION,
            "size": self._batch.size,
            "seed": self._seed,
            "steps": self._steps,
            "returns": self._returns.copy(),
            "lengths": self._lengths.copy(),
            "absent": self._absent.copy(),
            "snapshot": snapshot,
        }
        return states

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[bool]:
        """Restore the batch, and say whether it came back exactly. Its envs share that fate."""
        self._is_lost = False
        try:
            is_exact = self._restore(states[0])
        except ENV_FAILURES:  # an env that has taken another course may refuse logged actions
            is_exact = False
        self._is_lost = not is_exact
        if self._is_lost:
            # With the first seed, the envs would play the run's first episodes again.
            saved = states[0].get("batch", {})
            entropy = [saved.get("seed") or self._seed or 0, saved.get("steps", 0), 1]
            self._seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        return [is_exact] * self._batch.size

    def close(self) -> None:
        """Close the batch."""
        with suppress(SystemExit):
            self._batch.close()

    @property
    def _is_logging(self) -> bool:
        return self._steps * self._batch.size <= MOST_REPLAYED_STEPS

    def _start(self, seed: int | None) -> Seen:
        """Reset every env, and forget the episodes that were under way."""
        size = self._batch.size
        self._is_lost = False
        self._seed = seed
        self._steps = 0  # since the seed
        self._action_log = ActionLog()
        self._returns = np.zeros((size, len(self._batch.agents)))
        self._lengths = np.zeros(size, np.int64)
        self._absent = np.zeros(size, bool)
        first = self._batch.reset(seed)
        self._info_of = first.info_of
        self._restart_infos: dict[int, InfoOf] = {}
        return first

    def _start_afresh(self, request: InfoRequest) -> Report:
        """Reset in place of a step, whose truncations the pool has written."""
        self._rows.end_absence()
        self._rows.write_seen(self._start(self._seed))
        return Report(step_infos=[None] * self._batch.size if request.steps else [])

    def _step(self, request: InfoRequest) -> Report:
        step = self._batch.step(self._take_actions())
        self._info_of = step.seen.info_of
        self._restart_infos = {}
        absent = self._absent
        has_absent = np.count_nonzero(absent)
        terminated = step.terminated
        if has_absent:
            step.rewards[absent] = 0
            step.scores[absent] = 0
            terminated = terminated | absent
            self._lengths -= absent
            self._absent = np.zeros_like(absent)
        self._returns += step.scores
        self._lengths += 1
        is_cut = None if self._limit is None else self._past_the_limit(step, self._limit)
        truncated = step.truncated if is_cut is None else step.truncated | is_cut
        self._rows.write_outcome(step.rewards, terminated, truncated)
        self._rows.write_seen(step.seen)

        # Infos are read before any restart, which may overwrite them.
        report = Report()
        if request.steps:
            report.step_infos = [
                None if is_absent else self._select(self._info_of(env), request.steps)
                for env, is_absent in enumerate(absent.tolist())
            ]
        ended = terminated | truncated
        if has_absent:
            ended &= ~absent
        endings = {}
        if np.count_nonzero(ended):
            envs = np.flatnonzero(ended)
            self._rows.keep_as_last(envs)
            if request.gym_style:
                endings = {env: self._ending(env) for env in envs.tolist()}
            scored = envs if step.lost_life is None else np.flatnonzero(ended & ~step.lost_life)
            report.episodes = self._close_scores(scored, request)
            self._restart(envs, has_cut=is_cut is not None and bool(is_cut.any()))
        if request.gym_style:
            report.infos = [info | endings.get(env, {}) for env, info in enumerate(self.infos())]
        return report

    def _take_actions(self) -> dict[str, Any]:
        """Log each agent's actions, and return copies that the envs may keep or change."""
        actions = {agent: view.copy() for agent, view in self._rows.actions().items()}
        self._steps += 1
        if self._is_logging:
            for array in actions.values():
                self._action_log.add(array.tobytes())
        return self._rows.unpacked(actions)

    def _past_the_limit(self, step: Step, limit: StepLimit) -> np.ndarray:
        """Return the flags [env] of the episodes that the run's own limit truncates."""
        is_cut = self._lengths >= limit.steps
        if not limit.is_backstop:
            return is_cut
        goes_on = ~(step.terminated | step.truncated)
        is_cut &= goes_on
        if is_cut.any():
            logger.warning(
                "An episode was cut at %d steps, as the env has no time limit.", limit.steps
            )
            if not self._batch.restarts_any:
                logger.warning("The other episodes of its batch were cut with it.")
                return goes_on
        return is_cut

    def _restart(self, envs: np.ndarray, has_cut: bool) -> None:
        if has_cut and not self._batch.restarts_any:
            self._rows.write_seen(self._start(None))
            return
        first = self._batch.restart(envs)
        if first is None:
            self._absent[envs] = True
            self._rows.write_absence(envs)
        else:
            self._rows.write_seen(first, envs)
            self._restart_infos = dict.fromkeys(envs.tolist(), first.info_of)

    def _close_scores(self, envs: np.ndarray, request: InfoRequest) -> list[Episode]:
        """Return the episodes of these envs, whose scores then count from zero."""
        episodes = []
        totals = zip(self._returns[envs].tolist(), self._lengths[envs].tolist(), strict=True)
        for env, (returns, length) in zip(envs.tolist(), totals, strict=True):
            info = self._info_of(env)
            episode = self._episode(self._range[env], returns, length, info)
            if request.episodes:
                episode = replace(episode, info=self._select(info, request.episodes))
            episodes.append(episode)
        self._returns[envs] = 0
        self._lengths[envs] = 0
        return episodes

    def _episode(self, row: int, returns: list[float], length: int, info: Info) -> Episode:
        if self._batch.is_team:
            told = {agent: own.get("is_success") for agent, own in info.items()}
            successes = {agent: bool(said) for agent, said in told.items() if said is not None}
            by_agent = dict(zip(self._batch.agents, returns, strict=True))
            return team_episode(row, by_agent, length, self._needs, successes)
        missing = sorted(key for key in self._needs.info_keys if key not in info)
        if missing:
            raise InputError(f"monitor_kwargs: the last info of an episode has no {missing}.")
        extras = {key: str(info[key]) for key in self._needs.info_keys}
        success = None if info.get("is_success") is None else bool(info["is_success"])
        return Episode(row, returns[0], length, success, extras=extras or None)

    def _ending(self, env: int) -> Info:
        return self._rows.ending(env) | {"final_info": copy_info(self._info_of(env))}

    def _select(self, info: Info, selection: frozenset[str] | bool) -> Info:
        return select_info(info, selection, self._batch.is_team)

    def _restore(self, state: dict[str, Any]) -> bool:
        """Go back to a saved state, whose observations the arrays hold. Say whether it worked."""
        whole = state.get("batch")
        if whole is None or whole["size"] != self._batch.size:  # it had other workers
            return False
        if whole["snapshot"] is None:
            return state["actions"] is not None and self._replay(whole, state["actions"])
        self._batch.restore(whole["snapshot"])
        self._seed = whole["seed"]
        self._steps = whole["steps"]
        self._returns[:] = whole["returns"]
        self._lengths[:] = whole["lengths"]
        self._absent[:] = whole["absent"]
        return True

    def _replay(self, whole: dict[str, Any], actions: bytes) -> bool:
        """Play the batch again from its seed, and say whether that led to the saved point."""
        expected = self._rows.lasting()
        self._rows.write_seen(self._start(whole["seed"]))
        for _ in replay(actions, *self._rows.actions().values()):
            self._step(_NO_INFOS)
        found = self._rows.lasting()
        sees_the_same = all(np.array_equal(found[name], expected[name]) for name in found)
        return sees_the_same and np.array_equal(self._returns, whole["returns"])

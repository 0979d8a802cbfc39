"""The one loop: collect, let the algorithm learn, and yield progress. It knows of no observer."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from touchline.algorithms.protocol.algorithm import Driven
from touchline.base.errors import InputError, RunError
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models.model import Model
from touchline.parts.experience.feed import Feed
from touchline.parts.experience.normalisers import RunningMoments
from touchline.parts.experience.turn_feed import feed_for
from touchline.parts.ranks import current_ranks
from touchline.runs.competition.contest import Contest
from touchline.runs.progress import Progress

_LEAST_OVERRUN = 20_000  # steps. A short run may well be shorter than one usual rollout

logger = logging.getLogger("touchline")


class Loop:
    """Steps the envs for an algorithm, which `build` makes from the groups' feeds.

    Its state, taken between any two steps, is with the replays' stores the whole state of training.
    With a `contest`, the feeds read its arrays, and `layout` has only the sides that learn. On
    several `ranks` the pool is this one's, and steps count the envs of all.

    Attributes:
        first_moments: a snapshot of each of the model's normalisers, from before the first reset.
    """

    def __init__(
        self,
        pool: ArrayPool,
        model: Model,
        build: Callable[[dict[str, Feed]], Driven],
        n_timesteps: int,
        contest: Contest | None = None,
    ) -> None:
        self.pool = pool
        self.contest = contest
        self.layout = pool.layout if contest is None else contest.layout
        self.model = model
        self.n_timesteps = n_timesteps
        self.finished = False
        self.ranks = current_ranks()
        self.n_envs = pool.n_envs * self.ranks.count
        modules = (module for policy in model.policies.values() for module in policy.modules())
        self.first_moments = {x: x.snapshot() for x in modules if isinstance(x, RunningMoments)}
        pool.check("at the first reset")
        arrays = dict.fromkeys(model.policies, pool.arrays) if contest is None else contest.arrays
        self.feeds = {
            name: feed_for(own, name, model.policies[name], learning=True)
            for name, own in arrays.items()
        }
        self.algorithm = build(self.feeds)
        self.updaters = self.algorithm.updaters
        self.replays = self.algorithm.replays()
        self.lost_attributes: list[str] = []  # the algorithm's, which a resume could not restore
        self._has_acted = False
        self._overdue_at: float = n_timesteps + max(n_timesteps, _LEAST_OVERRUN)

    def __iter__(self) -> Iterator[Progress]:
        """Yield after each step of the envs, until an update reaches `n_timesteps`."""
        while not self.finished:
            yield self.conclude(self.collect())

    def collect(self) -> Progress:
        """Act, step the envs and record the outcome."""
        self._act()
        progress = self._step_envs()
        self.algorithm.record({name: feed.advance() for name, feed in self.feeds.items()})
        return progress

    def conclude(self, progress: Progress) -> Progress:
        """Learn after the latest step, if the algorithm is ready, and see if that ends the run."""
        if self.algorithm.ready:
            self._learn(progress)
        elif progress.steps >= self._overdue_at:
            self._warn_of_overrun()
        progress.is_last = progress.learned and progress.steps >= self.n_timesteps
        self.finished = progress.is_last
        return progress

    @property
    def is_compiled(self) -> bool:
        """Whether all of the algorithm's updates are compiled."""
        return bool(self.updaters) and all(updater.compiled for updater in self.updaters)

    @property
    def acts_natively(self) -> bool:
        """Whether any group's acting is compiled."""
        return any(feed.is_native for feed in self.feeds.values())

    def state_dict(self) -> dict[str, Any]:
        """Return the state. It shares memory with the live objects, so store or copy it at once."""
        with self._naming_divergence():  # an algorithm may have been learning meanwhile
            state: dict[str, Any] = {
                kind: {name: part.state_dict() for name, part in parts.items()}
                for kind, parts in self._parts().items()
            }
            state["algorithms"] = self.algorithm.state_dict()
        state["steps"] = self.model.steps
        state["finished"] = self.finished
        # Users' code may draw from torch's global generators, as dropout does.
        state["generator"] = torch.get_rng_state()
        uses_cuda = torch.cuda.is_initialized()
        state["cuda_generators"] = torch.cuda.get_rng_state_all() if uses_cuda else []
        state["pool"] = self.pool.state_dict()
        if self.contest is not None:
            state["contest"] = self.contest.state_dict()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        """Restore the state, and note in `lost_attributes` what the algorithm could not.

        Returns:
            The envs that did not come back exactly, whose episodes the next step cuts short.
        """
        lost_envs = self.pool.load_state_dict(state["pool"])
        if self.contest is not None:
            self.contest.load_state_dict(state["contest"])
        for kind, parts in self._parts().items():
            for name, part in parts.items():
                part.load_state_dict(state[kind][name])
        self.lost_attributes = self.algorithm.load_state_dict(state["algorithms"]) or []
        self.model.steps = state["steps"]
        self.finished = state["finished"]
        torch.set_rng_state(state["generator"])
        if torch.cuda.is_initialized():
            torch.cuda.set_rng_state_all(state["cuda_generators"][: torch.cuda.device_count()])
        return lost_envs

    def restart_from(self, state: dict[str, Any]) -> None:
        """Take what was learned from the state of a rank with other envs, and start new episodes.

        The replays' stores must have been filled.
        """
        for name, policy in self.model.policies.items():
            policy.load_state_dict(state["policies"][name])
        for name, feed in self.feeds.items():
            if feed.scaler is not None:
                feed.scaler.moments.load_state_dict(state["feeds"][name]["scaler"]["moments"])
        for trainer in self.algorithm.trainers():
            trainer.expect_other_envs()
        self.lost_attributes = self.algorithm.load_state_dict(state["algorithms"]) or []
        if self.contest is not None:
            self.contest.take_over(state["contest"])
        self.model.steps = state["steps"]
        self.finished = state["finished"]
        self._start_new_episodes()
        for replay in self.replays:
            replay.take_over(self.model.steps // self.n_envs)

    def _act(self) -> None:
        self.algorithm.act()
        if not self._has_acted:  # a user's algorithm may have passed over a group
            self._has_acted = True
            for feed in self.feeds.values():
                feed.require_use()

    def _step_envs(self) -> Progress:
        steps = self.model.steps + self.n_envs
        when = f"at step {steps}"
        if self.contest is not None:
            self.contest.act()
        episodes = self.pool.step(when).episodes
        self.model.steps = steps
        self.pool.check(when)
        if self.contest is not None:
            episodes = self.contest.take_in(episodes, steps)
        return Progress(steps, episodes)

    def _learn(self, progress: Progress) -> None:
        with self._naming_divergence():
            metrics = self.algorithm.learn_and_report(progress.steps / self.n_timesteps)
        if any(feed.wants_reset for feed in self.feeds.values()):
            self._reset_envs()
        progress.learned = True
        if self.contest is not None:
            self.contest.share(self.ranks)
            metrics = metrics | self.contest.metrics()
        for name, value in metrics.items():
            progress.figures[name if "/" in name else f"train/{name}"] = value

    def _reset_envs(self) -> None:
        if self.replays:
            raise InputError(
                "request_reset() does not go with a replay, which would join the two episodes."
            )
        self._start_new_episodes()

    def _start_new_episodes(self) -> None:
        self.pool.reseed(self.model.steps)
        self.pool.check(f"at the reset after step {self.model.steps}")
        if self.contest is not None:
            self.contest.restart()
        for feed in self.feeds.values():
            feed.restart()

    def _warn_of_overrun(self) -> None:
        self._overdue_at = float("inf")
        logger.warning(
            "This run is at step %s of %s. It ends only with an update, and the algorithm's "
            "`ready` has not been true since that total.",
            f"{self.model.steps:,}",
            f"{self.n_timesteps:,}",
        )

    @contextmanager
    def _naming_divergence(self) -> Iterator[None]:
        try:
            yield
        except FloatingPointError as error:
            env = self.model.recipe().name
            raise RunError(
                f"Training on {env} diverged at step {self.model.steps}: {error}."
            ) from error

    def _parts(self) -> dict[str, dict[str, Any]]:
        return {"policies": self.model.policies, "feeds": self.feeds}

"""The one loop: collect, let the algorithms learn, and yield progress. It knows nothing of who watches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import torch

from touchline.algorithms.protocol.algorithm import Driven
from touchline.base.errors import RunError
from touchline.envs.format.step_format import Episode
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models.evaluation import Evaluation
from touchline.models.model import Model
from touchline.parts.experience.feed import Feed
from touchline.parts.experience.replay.buffer import ReplayBuffer


@dataclass
class Progress:
    """One step of all envs."""

    steps: int
    episodes: list[Episode]  # those that this step ended
    learned: bool = False
    is_last: bool = False
    figures: dict[str, float] = field(
        default_factory=dict
    )  # by log name; an observer may add to them
    evaluation: Evaluation | None = None  # if there was one after this step

    def to_data(self) -> dict[str, Any]:
        return vars(self) | {
            "episodes": [vars(episode) for episode in self.episodes],
            "evaluation": None,
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        return replace(cls(**data), episodes=[Episode(**episode) for episode in data["episodes"]])


class Observer(Protocol):
    def update(self, progress: Progress) -> None: ...

    def close(self) -> None: ...


class Loop:
    """Its state, taken between any two steps, is with the replay's store the whole state of training."""

    def __init__(
        self,
        pool: ArrayPool,
        model: Model,
        build: Callable[[dict[str, Feed]], Driven],
        n_timesteps: int,
    ) -> None:
        """`build` makes the algorithm from the groups' feeds."""
        self.pool = pool
        self.model = model
        self.n_timesteps = n_timesteps
        self.finished = False
        pool.check("at the first reset")
        self.feeds = {
            name: Feed(pool.arrays, name, policy, learning=True)
            for name, policy in model.policies.items()
        }
        self.algorithm = build(self.feeds)
        self.updaters = self.algorithm.updaters
        self.replay: ReplayBuffer | None = next(iter(self.algorithm.replays()), None)
        self.lost_attributes: list[str] = []  # the algorithm's, which a resume could not restore

    @property
    def is_compiled(self) -> bool:
        return bool(self.updaters) and all(updater.compiled for updater in self.updaters)

    def __iter__(self) -> Iterator[Progress]:
        """Like the Zoo, it stops at the first update that reaches `n_timesteps`."""
        pool = self.pool
        model = self.model
        algorithm = self.algorithm
        is_checked = False
        while not self.finished:
            algorithm.act()
            if not is_checked:
                is_checked = True
                for feed in self.feeds.values():
                    feed.require_use()
            when = f"at step {model.steps + pool.n_envs}"
            episodes = pool.step(when).episodes
            model.steps += pool.n_envs
            pool.check(when)
            progress = Progress(model.steps, episodes)
            algorithm.record({name: feed.advance() for name, feed in self.feeds.items()})
            if algorithm.ready:
                progress.learned = True
                with self._naming_divergence():
                    metrics = algorithm.learn_and_report(model.steps / self.n_timesteps)
                for name, value in metrics.items():
                    progress.figures[name if "/" in name else f"train/{name}"] = value
            self.finished = progress.is_last = progress.learned and model.steps >= self.n_timesteps
            yield progress

    def state_dict(self) -> dict[str, Any]:
        """Like torch's, it shares memory with the live objects: store or copy it before going on."""
        with self._naming_divergence():  # an algorithm may have been learning meanwhile
            state = {
                kind: {name: part.state_dict() for name, part in parts.items()}
                for kind, parts in self._parts().items()
            }
            state["algorithms"] = self.algorithm.state_dict()
        # Users' encoders draw dropout from torch's global generator.
        counters = {
            "steps": self.model.steps,
            "finished": self.finished,
            "generator": torch.get_rng_state(),
        }
        counters["cuda_generators"] = (
            torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        )
        return {**state, **counters, "pool": self.pool.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        """Returns the envs that could not be brought back exactly, whose episodes the next step cuts short."""
        inexact = self.pool.load_state_dict(state["pool"])
        for kind, parts in self._parts().items():
            for name, part in parts.items():
                part.load_state_dict(state[kind][name])
        self.lost_attributes = self.algorithm.load_state_dict(state["algorithms"]) or []
        self.model.steps, self.finished = state["steps"], state["finished"]
        torch.set_rng_state(state["generator"])
        if torch.cuda.is_initialized():
            torch.cuda.set_rng_state_all(state["cuda_generators"][: torch.cuda.device_count()])
        return inexact

    @contextmanager
    def _naming_divergence(self) -> Iterator[None]:
        try:
            yield
        except FloatingPointError as error:
            name, steps = self.model.recipe().name, self.model.steps
            raise RunError(f"Training on {name} diverged at step {steps}: {error}.") from error

    def _parts(self) -> dict[str, dict[str, Any]]:
        return {"policies": self.model.policies, "feeds": self.feeds}

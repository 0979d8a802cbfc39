"""The one loop: collect, let the algorithms learn, and yield progress. It knows nothing of who watches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import torch

from touchline.algorithms.protocol import Algorithm
from touchline.base.errors import RunError
from touchline.envs.format.step_format import Episode
from touchline.envs.pool.array_pool import ArrayPool
from touchline.learning.feed import Feed
from touchline.learning.replay.buffer import ReplayBuffer
from touchline.models.evaluation import Evaluation
from touchline.models.model import Model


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
        build: Callable[[str, Feed], Algorithm],
        n_timesteps: int,
    ) -> None:
        """`build` makes a group's algorithm from its name and its feed."""
        self.pool = pool
        self.model = model
        self.n_timesteps = n_timesteps
        self.finished = False
        pool.check("at the first reset")
        self.feeds = {
            name: Feed(pool.arrays, name, policy, learning=True)
            for name, policy in model.policies.items()
        }
        self.algorithms = {name: build(name, feed) for name, feed in self.feeds.items()}
        self.updaters = [
            updater for algorithm in self.algorithms.values() for updater in algorithm.updaters
        ]
        self.replay: ReplayBuffer | None = getattr(
            next(iter(self.algorithms.values())), "replay", None
        )

    @property
    def is_compiled(self) -> bool:
        return all(updater.compiled for updater in self.updaters)

    def __iter__(self) -> Iterator[Progress]:
        """Like the Zoo, it stops at the first update that reaches `n_timesteps`."""
        pool, model = self.pool, self.model
        prefixes = {
            name: "train/" if len(self.feeds) == 1 else f"train/{name}/" for name in self.feeds
        }
        learners = [
            (self.algorithms[name], feed, prefixes[name]) for name, feed in self.feeds.items()
        ]
        while not self.finished:
            for algorithm, _, _ in learners:
                algorithm.act()
            when = f"at step {model.steps + pool.n_envs}"
            episodes = pool.step(when).episodes
            model.steps += pool.n_envs
            pool.check(when)
            progress = Progress(model.steps, episodes)
            for algorithm, feed, prefix in learners:
                algorithm.record(feed.advance())
                if algorithm.ready:
                    progress.learned = True
                    with self._naming_divergence():
                        figures = algorithm.learn(model.steps / self.n_timesteps)
                    progress.figures |= {
                        name if "/" in name else prefix + name: value
                        for name, value in figures.items()
                    }
            self.finished = progress.is_last = progress.learned and model.steps >= self.n_timesteps
            yield progress

    def state_dict(self) -> dict[str, Any]:
        """Like torch's, it shares memory with the live objects: store or copy it before going on."""
        with self._naming_divergence():  # an algorithm may have been learning meanwhile
            state = {
                kind: {name: part.state_dict() for name, part in parts.items()}
                for kind, parts in self._parts().items()
            }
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
        algorithms = {name: algorithm.state for name, algorithm in self.algorithms.items()}
        return {"policies": self.model.policies, "algorithms": algorithms, "feeds": self.feeds}

"""What an off-policy algorithm has lived through, and the batches that it learns from."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.base.errors import InputError
from touchline.parts.experience.demonstrations.dataset import Demonstrations
from touchline.parts.experience.demonstrations.lanes import write_into
from touchline.parts.experience.feed import Feed, Outcome
from touchline.parts.experience.replay.base import Replay, rewards_to_store
from touchline.parts.experience.replay.builder import MASKS, BatchBuilder, ReplayBatch
from touchline.parts.experience.replay.hindsight import ACHIEVED, DESIRED, Hindsight
from touchline.parts.experience.replay.rings import Arrays
from touchline.parts.experience.replay.samplers import PrioritySampler, UniformSampler
from touchline.parts.experience.replay.store import Store
from touchline.parts.settings.replay import PrioritySettings, ReplaySettings

# Small batches are built many at a time, which is much quicker. This bounds their observations.
_NUMBERS_AT_ONCE = 2**18
_MOST_NATIVE_FORMS = 4  # of batch, each of which keeps its memory


class ReplayBuffer(Replay):
    """Joins a `store`, a `schedule` of updates, a `sampler` of steps and a `builder` of batches.

    Args:
        settings: the algorithm's.
        feed: whose steps are recorded.
        actions: an example of one step's, [env, ...], for their shape and type.
        generator: draws the steps, goals and noise.
        compute_reward: a goal env's, which hindsight replay needs; `plan.compute_reward`.
        priorities: the settings of prioritised replay, if the algorithm offers that.
    """

    def __init__(
        self,
        settings: ReplaySettings,
        feed: Feed,
        actions: np.ndarray,
        generator: np.random.Generator,
        compute_reward: Callable[..., Any] | None = None,
        priorities: PrioritySettings | None = None,
    ) -> None:
        super().__init__(settings, feed.n_envs)
        self._settings = settings
        self._options = settings.buffer_options
        self._feed = feed
        self._generator = generator

        pipeline = feed.policy.pipeline
        keeps_infos = self._options.copy_info_dict
        self.store = Store(
            self._frames(),
            actions,
            self._capacity,
            pipeline.frame_stack,
            keeps_infos,
            settings.compress_replay,
        )
        if keeps_infos:
            feed.infos.ask_for_steps()
        self.sampler = UniformSampler(self.store)
        if priorities is not None and priorities.prioritized_replay:
            self.sampler = PrioritySampler(self.store, priorities)
        self.builder = BatchBuilder(settings, self.store, feed, self._hindsight(compute_reward))

        self._batches_at_once = 1
        if self.sampler.can_draw_ahead:
            a_row = sum(math.prod(entry.shape) for entry in pipeline.inputs.values())
            most = _NUMBERS_AT_ONCE // (settings.batch_size * a_row)
            self._batches_at_once = max(min(self.schedule.usual_updates, most), 1)
        share = self._share_of(settings.batch_size)
        rows = torch.arange(self._batches_at_once * share, device=feed.policy.device)
        self._rows = rows.split(share)
        self._make_native: Callable[..., Any] | None = None
        self._native: dict[tuple[Any, ...], Any] = {}  # by the size and the noise of a batch

    def offer_native(self, make: Callable[..., Any]) -> None:
        """Have `make` give native code for batches, if they are plain copies of what is stored."""
        feed = self._feed
        is_raw = all(isinstance(ring, np.ndarray) for ring in self.store.frames.values())
        is_plain = feed.policy.pipeline.only_casts and feed.scaler is None
        if is_raw and is_plain and self._settings.replay_buffer_class is None:
            self._make_native = make

    def record(self, actions: np.ndarray, outcome: Outcome) -> None:
        """Store one step, in which `actions` [env, ...] brought the `outcome`."""
        feed = self._feed
        store = self.store
        ended = outcome.terminated | outcome.truncated
        terminated = outcome.terminated if self._options.handle_timeout_termination else ended
        self.sampler.add(store.time, store.time + 1)
        if store.infos is not None:
            store.infos.write(store.time, feed.infos.latest)
        last_frames = _with_masks(feed.raw_last, feed.raw_last_masks)
        store.add(
            actions, rewards_to_store(feed, outcome), terminated, ended, self._frames(), last_frames
        )
        self.schedule.count_step(bool(ended[0]))

    def batches(
        self, progress: float, noise: Mapping[str, int] | None = None
    ) -> Iterator[tuple[ReplayBatch, Tensor]]:
        """For each update that is now due, yield data and the rows of it to use.

        `noise` asks for columns of standard normal draws [row, size], as in `{"noise": size}`.
        """
        for update in range(self.schedule.begin_round(self.steps)):
            turn = update % self._batches_at_once
            if turn == 0:
                count = self._batches_at_once * self._settings.batch_size
                data = self.sample(count, progress, noise)
            yield data, self._rows[turn]

    def sample(
        self, count: int, progress: float = 0, noise: Mapping[str, int] | None = None
    ) -> ReplayBatch:
        """Draw a batch of `count` steps now, whatever the schedule says."""
        count = self._share_of(count)
        if self._make_native is not None and (native := self._native_for(count, noise or {})):
            for name in noise or ():
                self._generator.standard_normal(dtype=np.float32, out=native.extras[name])
            if type(self.sampler) is UniformSampler:
                return native.build_uniform(self._generator)
            draw = self.sampler.draw(count, progress, self._generator)
            if draw.weights is not None:
                native.extras["weights"][:] = draw.weights
            return native.build(draw)
        extras = {
            name: self._generator.standard_normal((count, size), np.float32)
            for name, size in (noise or {}).items()
        }
        draw = self.sampler.draw(count, progress, self._generator)
        if draw.weights is not None:
            extras["weights"] = draw.weights
        columns = self.builder.build(draw.times, draw.envs, self._generator)
        columns |= {name: torch.tensor(column) for name, column in extras.items()}
        policy = self._feed.policy
        return ReplayBatch({name: policy.moved(column) for name, column in columns.items()})

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"priorities": self.sampler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.sampler.load_state_dict(state["priorities"])
        self.builder.forget()

    def inherit(self, store_state: dict[str, Any]) -> None:
        super().inherit(store_state)
        self.builder.forget()
        self.sampler.add(self.store.oldest, self.store.time)

    def take_over(self, steps: int) -> None:
        super().take_over(steps)
        self.builder.forget()
        self.sampler.add(self.store.oldest, self.store.time)

    def add_demonstrations(self, demonstrations: Demonstrations) -> None:
        """Store recorded episodes before the run's first step. They do not count as its steps."""
        store = self.store
        first = store.time
        space = self._feed.policy.group.action_space
        write_into(store, demonstrations, space, self._options.handle_timeout_termination)
        store.start_afresh(self._frames())
        self._inherited = store.time
        self.builder.forget()
        self.sampler.add(first, store.time)

    def _native_for(self, count: int, noise: Mapping[str, int]) -> Any:
        key = (count, *noise.items())
        if key not in self._native and len(self._native) < _MOST_NATIVE_FORMS:
            assert self._make_native is not None
            shapes: dict[str, Any] = {name: (size,) for name, size in noise.items()}
            if isinstance(self.sampler, PrioritySampler):
                shapes["weights"] = ()
            self._native[key] = self._make_native(self._settings, self.store, count, shapes)
        return self._native.get(key)

    def _frames(self) -> Arrays:
        return _with_masks(self._feed.raw, self._feed.raw_masks)

    def _hindsight(self, compute_reward: Callable[..., Any] | None) -> Hindsight | None:
        if self._settings.replay_buffer_class is None:
            return None
        if compute_reward is None or not {ACHIEVED, DESIRED} <= self._feed.raw.keys():
            raise InputError(
                "Hindsight replay needs a goal env: a Dict observation with the arrays "
                f"'{ACHIEVED}' and '{DESIRED}', and a method compute_reward."
            )
        return Hindsight(self._options, self.store, compute_reward)


def _with_masks(frames: Arrays, masks: np.ndarray | None) -> Arrays:
    return frames if masks is None else frames | {MASKS: masks}

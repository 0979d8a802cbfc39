"""What an off-policy algorithm has lived through: when it is time to learn, and batches to learn from."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.base.errors import InputError
from touchline.learning.feed import Feed, Outcome
from touchline.learning.hardware import has_room_for
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.replay.hindsight import ACHIEVED, DESIRED, Hindsight
from touchline.learning.replay.mirror import Mirror
from touchline.learning.replay.priorities import Priorities
from touchline.learning.replay.settings import BufferKwargs, PrioritySettings, ReplaySettings
from touchline.learning.replay.store import Arrays, Store
from touchline.learning.view import View, view_in

_MASKS = "/masks"  # stored like a part of the frame, under a name that no observation's part has
_NEXT = "next "
_NUMBERS_AT_ONCE = (
    2**18
)  # of observations. Small batches are sampled many at a time, which is much quicker.


def views_in(batch: Tensors) -> tuple[View, View]:
    """What was acted on, and what that led to."""
    following = {
        name.removeprefix(_NEXT): column for name, column in batch.items() if name.startswith(_NEXT)
    }
    return view_in(
        {name: column for name, column in batch.items() if not name.startswith(_NEXT)}
    ), view_in(following)


class ReplayBuffer:
    """A batch has the columns of `views_in`, and `actions`, `rewards`, `discounts`, and with priorities `weights`.

    `rewards` is the discounted sum over up to `n_steps` steps, and `discounts` is what the value after them counts for.
    """

    def __init__(
        self,
        settings: ReplaySettings,
        policy: Policy,
        feed: Feed,
        actions: np.ndarray,
        generator: np.random.Generator,
        compute_reward: Callable[..., Any] | None,
    ) -> None:
        """`actions` shows the shape and type of one step's, [env, ...]."""
        self._settings, self._policy, self._feed, self._generator = (
            settings,
            policy,
            feed,
            generator,
        )
        self._n_envs = n_envs = len(actions)
        self._in_episodes = isinstance(settings.train_freq, tuple)
        self._period = (
            settings.train_freq[0]
            if isinstance(settings.train_freq, tuple)
            else settings.train_freq
        )
        self._steps_waiting = self._episodes_waiting = self._inherited = 0
        self._options = settings.replay_buffer_kwargs or BufferKwargs()
        frames = self._frames(feed.raw)
        capacity, keeps_infos = max(settings.buffer_size // n_envs, 1), self._options.copy_info_dict
        self.store = Store(frames, actions, capacity, policy.pipeline.frame_stack, keeps_infos)
        if keeps_infos:
            feed.infos.ask_for_steps()

        self._priorities, self._hindsight = None, None
        if isinstance(settings, PrioritySettings) and settings.prioritized_replay:
            size, self._beta0 = self.store.capacity * n_envs, settings.prioritized_replay_beta0
            self._priorities = Priorities(
                size, settings.prioritized_replay_alpha, settings.prioritized_replay_eps
            )
        if settings.replay_buffer_class is not None:
            if compute_reward is None or not {ACHIEVED, DESIRED} <= frames.keys():
                raise InputError(
                    f"Hindsight replay needs a goal env: a Dict observation with the arrays '{ACHIEVED}' and "
                    f"'{DESIRED}', and a method compute_reward."
                )
            self._hindsight = Hindsight(self._options, self.store, compute_reward)
        # Only images that are learned from as they were stored. Anything else is small, or is worked on in NumPy.
        is_plain = all(entry.is_bytes for entry in policy.pipeline.inputs.values())
        is_plain = is_plain and feed.raw_masks is None and self._hindsight is None
        fits = has_room_for(sum(ring.nbytes for ring in self.store.frames.values()), policy.device)
        self._mirror = Mirror(self.store, policy) if is_plain and fits else None
        numbers = settings.batch_size * sum(
            math.prod(entry.shape) for entry in policy.pipeline.inputs.values()
        )
        usual_updates = self._updates_for(self._period * n_envs)
        self._at_once = (
            1 if self._priorities else max(min(usual_updates, _NUMBERS_AT_ONCE // numbers), 1)
        )
        self._rows = torch.arange(self._at_once * settings.batch_size, device=policy.device).split(
            settings.batch_size
        )

    @property
    def steps(self) -> int:
        return (self.store.time - self._inherited) * self._n_envs

    @property
    def is_warming_up(self) -> bool:
        """Whether actions are still to be uniformly random."""
        return self.steps < self._settings.learning_starts

    @property
    def ready(self) -> bool:
        return (
            self._episodes_waiting if self._in_episodes else self._steps_waiting
        ) >= self._period

    def expected_updates(self, n_timesteps: int) -> int:
        """Roughly."""
        steps, between = (
            max(n_timesteps - self._settings.learning_starts, 0),
            self._period * self._n_envs,
        )
        return steps if self._in_episodes else steps // between * self._updates_for(between)

    def record(self, actions: np.ndarray, outcome: Outcome) -> None:
        feed, store, ended = self._feed, self.store, outcome.terminated | outcome.truncated
        if self._priorities is not None:
            self._priorities.add(
                store.time % store.capacity * self._n_envs + np.arange(self._n_envs)
            )
        last_frames = self._frames(feed.raw_last, last=True)
        terminated = outcome.terminated if self._options.handle_timeout_termination else ended
        if store.infos is not None:
            store.infos.write(store.time, feed.infos.latest)
        store.add(actions, feed.raw_rewards, terminated, ended, self._frames(feed.raw), last_frames)
        self._steps_waiting += 1
        self._episodes_waiting += int(ended[0])

    def batches(
        self, done: float, noise: dict[str, int] | None = None
    ) -> Iterator[tuple[Tensors, Tensor]]:
        """For each update that is now due, data and the rows of it to use. `noise` adds normal columns [row, size]."""
        due = (
            self._updates_for(self._steps_waiting * self._n_envs)
            if self.steps > self._settings.learning_starts
            else 0
        )
        self._steps_waiting = self._episodes_waiting = 0
        for update in range(due):
            if update % self._at_once == 0:
                data = self._sample(self._at_once * self._settings.batch_size, done, noise or {})
            yield data, self._rows[update % self._at_once]

    def reprioritise(self, errors: Tensor) -> None:
        """Takes the sizes of the last batch's errors, [row]."""
        if self._priorities is not None:
            self._priorities.update(self._places, errors.cpu().numpy())

    def transitions(self, times: np.ndarray, envs: np.ndarray) -> Tensors:
        store, settings, scaler = self.store, self._settings, self._feed.scaler
        last = times
        if settings.n_steps > 1:
            last = np.minimum(times + settings.n_steps - 1, store.episode_end(times, envs))
        ahead = times[:, None] + np.arange(settings.n_steps)
        rewards = store.read("rewards", ahead, envs[:, None])
        source: Any = self._mirror or store
        before, after = (
            source.stacks(times, envs, after=False),
            source.stacks(last, envs, after=True),
        )
        if self._hindsight is not None:
            chosen, goals, new_rewards = self._hindsight.relabel(times, envs, self._generator)
            rewards[chosen, 0] = new_rewards
            before[0][DESIRED][chosen] = after[0][DESIRED][chosen] = goals[:, None]
        rewards = rewards if scaler is None else scaler.scale(rewards)
        returns = (
            rewards * (ahead <= last[:, None]) * settings.gamma ** np.arange(settings.n_steps)
        ).sum(1)
        discounts = settings.gamma ** (last + 1 - times) * ~store.read("terminated", last, envs)
        numbers = {"rewards": returns.astype(np.float32), "discounts": discounts.astype(np.float32)}
        return {
            **self._view(*before).columns(),
            **{_NEXT + name: column for name, column in self._view(*after).columns().items()},
            **{
                name: torch.tensor(a)
                for name, a in (numbers | {"actions": store.read("actions", times, envs)}).items()
            },
        }

    def state_dict(self) -> dict[str, Any]:
        """Without the store, which is too large to be saved whole each time."""
        waiting = [self._steps_waiting, self._episodes_waiting]
        priorities = self._priorities and self._priorities.state_dict()
        return {"waiting": waiting, "inherited": self._inherited, "priorities": priorities}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        (self._steps_waiting, self._episodes_waiting), self._inherited = (
            state["waiting"],
            state["inherited"],
        )
        if self._priorities is not None:
            self._priorities.load_state_dict(state["priorities"])
        if self._mirror is not None:
            self._mirror.forget()

    def inherit(self, store_state: dict[str, Any]) -> None:
        """Start with another run's steps, which do not count as this one's."""
        store = self.store
        store.load_state_dict(store_state)
        store.start_afresh(self._frames(self._feed.raw))
        self._inherited = store.time
        if self._mirror is not None:
            self._mirror.forget()
        if self._priorities is not None:
            self._priorities.add(np.arange(min(store.time, store.capacity) * self._n_envs))

    def _updates_for(self, steps: int) -> int:
        return steps if self._settings.gradient_steps == -1 else self._settings.gradient_steps

    def _frames(self, raw: Arrays, last: bool = False) -> Arrays:
        masks = self._feed.raw_last_masks if last else self._feed.raw_masks
        return raw if masks is None else raw | {_MASKS: masks}

    def _view(self, stacks: Arrays, is_real: np.ndarray) -> View:
        masks = torch.tensor(stacks[_MASKS][:, -1]) if _MASKS in stacks else None
        return View(self._policy.pipeline.stacked(stacks, is_real), masks)

    def _sample(self, count: int, done: float, noise: dict[str, int]) -> Tensors:
        store, generator = self.store, self._generator
        extra = {
            name: generator.standard_normal((count, size), np.float32)
            for name, size in noise.items()
        }
        if self._priorities is None:
            times, envs = (
                generator.integers(store.oldest, store.time, count),
                generator.integers(self._n_envs, size=count),
            )
        else:
            beta = self._beta0 + (1 - self._beta0) * min(done, 1)
            self._places, extra["weights"] = self._priorities.sample(count, beta, generator)
            rows, envs = np.divmod(self._places, self._n_envs)
            times = store.oldest + (rows - store.oldest) % store.capacity
        data = self.transitions(times, envs) | {
            name: torch.tensor(column) for name, column in extra.items()
        }
        return {name: self._policy.moved(column) for name, column in data.items()}

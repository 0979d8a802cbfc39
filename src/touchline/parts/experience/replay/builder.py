"""From stored steps to a batch: stacks, n-step returns, and today's normalisation."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.parts.experience.batch import NEXT, Batch
from touchline.parts.experience.feed import Feed
from touchline.parts.experience.replay.hindsight import DESIRED, Hindsight
from touchline.parts.experience.replay.mirror import Mirror
from touchline.parts.experience.replay.rings import Arrays
from touchline.parts.experience.replay.store import Store
from touchline.parts.hardware import has_room_for
from touchline.parts.networks.view import Tensors, View
from touchline.parts.settings.replay import ReplaySettings

MASKS = "/masks"  # stored like a part of the frame, under a name that no observation's part has


class ReplayBatch(Batch):
    """A minibatch of replay, which the losses of DQN, SAC and TD3 get.

    `view` is what was acted on, and `next_view` what that led to after up to `n_steps` steps.

    Attributes:
        actions: [row] for choices, counted from zero; or [row, size] in [-1, 1] for a Box.
        rewards: [row], the discounted sum over those steps.
        discounts: [row], what the value after them counts for: 0 after a termination.
        weights: [row], the corrections of prioritised replay. It is there only with that.
        noise: standard normal draws [row, size] for an action at `view`, if they were asked for.
        next_noise: the same for an action at `next_view`.
    """

    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    weights: Tensor
    noise: Tensor
    next_noise: Tensor


class BatchBuilder:
    """Builds the columns of a `ReplayBatch`. With `hindsight`, it gives some steps new goals."""

    def __init__(
        self, settings: ReplaySettings, store: Store, feed: Feed, hindsight: Hindsight | None
    ) -> None:
        self._settings = settings
        self._store = store
        self._scaler = feed.scaler
        self._pipeline = feed.policy.pipeline
        self._hindsight = hindsight
        # Only images are mirrored that are learned from as stored. All else is small, or in NumPy.
        is_bytes = all(entry.is_bytes for entry in self._pipeline.inputs.values())
        is_plain = is_bytes and feed.raw_masks is None and hindsight is None
        size = sum(ring.nbytes for ring in store.frames.values())
        is_mirrored = is_plain and has_room_for(size, feed.policy.device)
        self._mirror = Mirror(store, feed.policy) if is_mirrored else None

    def forget(self, since: int = 0) -> None:
        """Drop the copy on the device from that time on, as the store has other frames."""
        if self._mirror is not None:
            self._mirror.forget(since)

    def build(self, times: np.ndarray, envs: np.ndarray, generator: np.random.Generator) -> Tensors:
        """Return the columns [row, ...] of the steps at `times` [row] in `envs` [row]."""
        store = self._store
        n_steps = self._settings.n_steps
        gamma = self._settings.gamma
        last = times  # the time of each return's last step
        if n_steps > 1:
            last = np.minimum(times + n_steps - 1, store.episode_end(times, envs))
        ahead = times[:, None] + np.arange(n_steps)
        rewards = store.read("rewards", ahead, envs[:, None])

        source: Any = self._mirror or store
        stacks, is_real = source.stacks(times, envs, after=False)
        next_stacks, next_is_real = source.stacks(last, envs, after=True)
        if self._hindsight is not None:
            chosen, goals, new_rewards = self._hindsight.relabel(times, envs, generator)
            rewards[chosen, 0] = new_rewards
            stacks[DESIRED][chosen] = goals[:, None]
            next_stacks[DESIRED][chosen] = goals[:, None]
        if self._scaler is not None:
            rewards = self._scaler.scale(rewards)

        returns = (rewards * (ahead <= last[:, None]) * gamma ** np.arange(n_steps)).sum(1)
        discounts = gamma ** (last + 1 - times) * ~store.read("terminated", last, envs)
        return {
            **self._view(stacks, is_real).columns(),
            **self._view(next_stacks, next_is_real).columns(NEXT),
            "rewards": torch.tensor(returns.astype(np.float32)),
            "discounts": torch.tensor(discounts.astype(np.float32)),
            "actions": torch.tensor(store.read("actions", times, envs)),
        }

    def _view(self, stacks: Arrays, is_real: np.ndarray) -> View:
        masks = torch.tensor(stacks[MASKS][:, -1]) if MASKS in stacks else None
        return View(self._pipeline.stacked(stacks, is_real), masks)

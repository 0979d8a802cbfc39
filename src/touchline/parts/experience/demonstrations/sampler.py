"""Minibatches of demonstrations, for an algorithm that learns from them alone."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.parts.experience.batch import NEXT, Batch
from touchline.parts.experience.demonstrations.dataset import Demonstrations
from touchline.parts.experience.feed import Feed
from touchline.parts.networks.view import View


class DemonstrationBatch(Batch):
    """A minibatch of demonstrated steps.

    `view` is what was acted on. If some episode of the dataset was truncated, `next_view` is what
    each step's episode ended on, and a critic's target is `returns + discounts * its value`.

    Attributes:
        actions: [row, size], with choices counted from zero.
        returns: [row], the discounted rewards up to the episode's end, in the critic's units.
        discounts: [row], what the value at the episode's end counts for: 0 after a termination.
    """

    actions: Tensor
    returns: Tensor
    discounts: Tensor


class DemonstrationSampler:
    """Draws steps uniformly. It first adds the whole dataset to the policy's normalisers.

    Frames are held once, raw, and are normalised and stacked when they are drawn.

    Attributes:
        data: the demonstrations.
        has_truncations: whether batches have a `next_view`.
        mean_square_return: that of `returns` over all steps, which an untrained critic errs by.
    """

    def __init__(
        self, data: Demonstrations, feed: Feed, gamma: float, generator: np.random.Generator
    ) -> None:
        self.data = data
        self.has_truncations = not data.terminated.all()
        self._feed = feed
        self._gamma = gamma
        self._generator = generator

        episodes = data.episodes()
        self._ages = data.ages()
        self._frames = np.arange(len(data)) + episodes
        self._steps_left = data.lengths[episodes] - self._ages
        self._discounts = gamma**self._steps_left * ~data.terminated[episodes]
        self._actions = data.flat_actions(feed.policy.group.action_space).numpy()

        data.add_to_normalisers(feed)
        if feed.policy.value_scale is not None:
            feed.policy.value_scale.update(self._scaled_returns())
        self._work_out_returns()

    def sample(self, count: int) -> DemonstrationBatch:
        """Draw `count` steps, with replacement."""
        steps = self._generator.integers(len(self.data), size=count)
        frames = self._frames[steps]
        ages = self._ages[steps]
        columns = self._view(frames, ages).columns()
        if self.has_truncations:
            left = self._steps_left[steps]
            columns |= self._view(frames + left, ages + left).columns(NEXT)
        columns["actions"] = torch.tensor(self._actions[steps])
        columns["returns"] = torch.tensor(self._returns[steps])
        columns["discounts"] = torch.tensor(self._discounts[steps].astype(np.float32))
        policy = self._feed.policy
        return DemonstrationBatch({name: policy.moved(each) for name, each in columns.items()})

    def state_dict(self) -> dict[str, Any]:
        """Return nothing, as all that is here follows from the dataset and the normalisers."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Follow the normalisers, which have been restored, perhaps with another run's steps."""
        self._work_out_returns()

    def _view(self, frames: np.ndarray, ages: np.ndarray) -> View:
        pipeline = self._feed.policy.pipeline
        steps_back = np.arange(pipeline.frame_stack - 1, -1, -1)
        is_real = steps_back <= ages[:, None]
        stacked = frames[:, None] - steps_back * is_real
        stacks = {key: array[stacked] for key, array in self.data.frames.items()}
        masks = None if self.data.masks is None else torch.tensor(self.data.masks[frames])
        return View(pipeline.stacked(stacks, is_real), masks)

    def _scaled_returns(self) -> np.ndarray:
        scaler = self._feed.scaler
        rewards = self.data.rewards if scaler is None else scaler.scale(self.data.rewards)
        return self.data.discounted_sums(rewards, self._gamma, ahead=True)

    def _work_out_returns(self) -> None:
        returns = self._scaled_returns()
        scale = self._feed.policy.value_scale
        if scale is not None:
            # A prediction of 0 at the episode's end stands for the mean return, and not for none.
            returns = scale.to_predictions(
                returns + scale.to_returns(np.zeros(1)) * self._discounts
            )
        self._returns = returns.astype(np.float32)
        self.mean_square_return = float(np.square(returns).mean())

"""Distributions over choices and switches."""

import math

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from touchline.envs.format.spaces import choice_counts
from touchline.parts.networks.distributions.base import ILLEGAL_LOGIT, Distribution


class Categorical(Distribution):
    """Independent choices: one for Discrete, several for MultiDiscrete. Outputs are logits."""

    def __init__(self, space: spaces.Space) -> None:
        counts = choice_counts(space)
        super().__init__(space, sum(counts))
        self._counts = counts

    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return self.mode(outputs + self.draw(len(outputs), generator))

    def draw(self, rows: int, generator: np.random.Generator) -> np.ndarray:
        return generator.gumbel(size=(rows, self.width))

    def traced_sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        return self.traced_mode(outputs + draws)

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        if len(self._counts) == 1:
            return outputs.argmax(1)[:, None]
        each_choice = np.split(outputs, np.cumsum(self._counts)[:-1], 1)
        return np.stack([logits.argmax(1) for logits in each_choice], 1)

    def traced_mode(self, outputs: Tensor) -> Tensor:
        return torch.stack([logits.argmax(1) for logits in outputs.split(self._counts, 1)], 1)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = self._log_probs(outputs)
        pairs = zip(log_probs, actions.split(1, 1), strict=True)
        chosen = [options.gather(1, action) for options, action in pairs]
        joined = torch.cat(log_probs, 1)
        return torch.cat(chosen, 1).sum(1), -(joined.exp() * joined).sum(1)

    def describe(self, outputs: Tensor) -> Tensor:
        return torch.cat(self._log_probs(outputs), 1)

    def divergences(self, first: Tensor, second: Tensor) -> Tensor:
        return (first.exp() * (first - second)).sum(1, keepdim=True)

    def as_features(self, actions: Tensor) -> Tensor:
        pairs = zip(actions.split(1, 1), self._counts, strict=True)
        hot = [choice == torch.arange(count, device=actions.device) for choice, count in pairs]
        return torch.cat(hot, 1).float()

    def probabilities(self, outputs: Tensor) -> Tensor:
        return torch.cat(self._log_probs(outputs), 1).exp()

    def log_barrier(self, outputs: Tensor) -> Tensor:
        log_probs = torch.cat(self._log_probs(outputs), 1)
        legal = outputs > ILLEGAL_LOGIT
        return -log_probs.where(legal, 0).sum(1) / legal.sum(1).clamp(min=1)

    def _log_probs(self, outputs: Tensor) -> list[Tensor]:
        return [logits.log_softmax(1) for logits in outputs.split(self._counts, 1)]

    def _into_space(self, actions: np.ndarray) -> np.ndarray:
        # Cast first, as the sum of int64 and uint64 is a float.
        return actions.astype(self.space.dtype) + self.space.start


class Bernoulli(Distribution):
    """Independent switches, for MultiBinary. Outputs are logits."""

    def __init__(self, space: spaces.MultiBinary) -> None:
        super().__init__(space, math.prod(space.shape))

    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return self.mode(outputs + self.draw(len(outputs), generator))

    def draw(self, rows: int, generator: np.random.Generator) -> np.ndarray:
        return generator.logistic(size=(rows, self.width))

    def traced_sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        return self.traced_mode(outputs + draws).float()

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs > 0).astype(np.float32)

    def traced_mode(self, outputs: Tensor) -> Tensor:
        return outputs > 0

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_total = functional.softplus(outputs)
        log_probs = (actions * outputs - log_total).sum(1)
        return log_probs, (log_total - outputs.sigmoid() * outputs).sum(1)

    def divergences(self, first: Tensor, second: Tensor) -> Tensor:
        log_totals = functional.softplus(second) - functional.softplus(first)
        return first.sigmoid() * (first - second) + log_totals

    def probabilities(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

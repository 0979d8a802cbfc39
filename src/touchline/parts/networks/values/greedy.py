"""What all Q-networks share: their action space, and their answers to a model's questions."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from touchline.base.errors import InputError
from touchline.parts.networks.network import Network, NetworkSpec, from_space
from touchline.parts.networks.view import View


class GreedyNetwork(Network):
    """The base of Q-networks, whose `forward` gives values [row, quantile, action].

    Its `exploration_rate` is stored with it, as sampled actions go on using that.
    """

    exploration_rate: Tensor

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        if not isinstance(spec.action_space, spaces.Discrete):
            raise InputError(
                f"This algorithm needs Discrete actions, and the env has {spec.action_space}. "
                "Use ppo, sac or td3, or for a team mappo or maddpg."
            )
        self.space = spec.action_space
        self.register_buffer("exploration_rate", torch.tensor(0.0))

    def state_values(self, view: View) -> Tensor:
        """Return the value [row] of the best legal action."""
        return self.action_values(view, None).amax(1)

    def action_values(self, view: View, actions: Tensor | None) -> Tensor:
        """Return the quantiles' means, [row, action] or [row]. An illegal action's is -inf."""
        values = self.forward(view).mean(1)
        if view.action_masks is not None:
            values = values.where(view.action_masks, -torch.inf)
        return values if actions is None else self._pick(values, actions)

    def action_probabilities(self, view: View) -> Tensor:
        """Return the chances [row, action] under epsilon-greedy, at the `exploration_rate`."""
        values = self.action_values(view, None)
        legal = torch.ones_like(values) if view.action_masks is None else view.action_masks.float()
        uniform = legal / legal.sum(1, keepdim=True)
        greedy = torch.zeros_like(values).scatter(1, values.argmax(1, keepdim=True), 1.0)
        return self.exploration_rate * uniform + (1 - self.exploration_rate) * greedy

    def action_log_probs(self, view: View, actions: Tensor) -> Tensor:
        return self._pick(self.action_probabilities(view), actions).log()

    def to_env(self, choices: np.ndarray) -> np.ndarray:
        """Turn choices [row], counted from zero, into members of the action space."""
        return choices.astype(self.space.dtype) + self.space.start

    def _pick(self, options: Tensor, actions: Tensor) -> Tensor:
        """Return the entries [row] of `options` [row, action] for members of the action space."""
        return options.gather(1, from_space(actions, self.space)).squeeze(1)

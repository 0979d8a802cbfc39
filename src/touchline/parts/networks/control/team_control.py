"""MADDPG's networks: an actor for each group, and a critic of what all agents do."""

import math

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from touchline.base.errors import InputError
from touchline.envs.format.spaces import choice_counts
from touchline.parts.networks.distributions import ILLEGAL_LOGIT, Categorical
from touchline.parts.networks.encoders import make_encoder, make_state_encoder, store_channels_last
from touchline.parts.networks.layers import Mlp
from touchline.parts.networks.network import Network, NetworkSpec, from_space, in_space, unsquashed
from touchline.parts.networks.towers import GlobalState, OwnObservation
from touchline.parts.networks.view import Tensors, View
from touchline.parts.settings.team_values import TeamActorKwargs, TeamActorSettings


class TeamActor(Network):
    """An actor for a bounded Box, or for Discrete or MultiDiscrete actions.

    A critic reads its actions as vectors [row, width]: a Box's numbers in [-1, 1], or the choices
    one-hot and end to end.

    Attributes:
        spec: what it was built from, for its critic.
        width: the size of those vectors.
        distribution: reads the logits of discrete actions. It is None for a Box.
    """

    settings_class = TeamActorSettings
    pure = True
    reads_state = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        self.spec = spec
        self.space = space = spec.action_space
        self.distribution = None
        self._counts: list[int] = []
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            self.distribution = Categorical(space)
            self._counts = choice_counts(space)
        elif not (isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded()):
            raise InputError(
                "This algorithm needs a bounded Box of float actions, or Discrete or MultiDiscrete "
                f"ones, and the env has {space}. Use mappo."
            )
        self.width = sum(self._counts) or math.prod(space.shape)

        settings = spec.settings.policy_kwargs
        self.encoder = make_encoder(spec, settings.layer_norm)
        self._input = OwnObservation(self.encoder, self.team, is_the_actors=False)
        self.head = _mlp([self._input.width, *settings.net_arch.pi, self.width], settings)
        store_channels_last(self, spec)

    def forward(self, view: View) -> Tensor:
        """Return the outputs [row, width], before any tanh or mask."""
        _, features = self._input.encode(view, None)
        return self.head.forward(features)

    def vectors(
        self, outputs: Tensor, masks: Tensor | None, gumbel: Tensor | None = None
    ) -> Tensor:
        """Turn outputs into the best actions, or with `gumbel` noise into drawn choices.

        A drawn choice is one-hot, and has the gradient of its softmax (Jang et al., 2017). All
        four tensors are [row, width].
        """
        if self.distribution is None:
            return outputs.tanh()
        logits = _legal(outputs if gumbel is None else outputs + gumbel, masks)
        hard = self.recorded_vectors(self.distribution.traced_mode(logits))
        if gumbel is None:
            return hard
        soft = torch.cat([each.softmax(1) for each in logits.split(self._counts, 1)], 1)
        return hard + (soft - soft.detach())

    def recorded_vectors(self, actions: Tensor) -> Tensor:
        """Turn the actions of `explore`, [row, size], into vectors [row, width]."""
        if self.distribution is None:
            return actions
        pairs = zip(actions.unbind(1), self._counts, strict=True)
        return torch.cat([functional.one_hot(each, count) for each, count in pairs], 1).float()

    def explore(
        self,
        outputs: np.ndarray,
        masks: np.ndarray | None,
        deviation: float,
        generator: np.random.Generator,
    ) -> np.ndarray:
        """Draw actions [row, size]: choices by their logits, or a Box's with Gaussian noise."""
        if self.distribution is None:
            noise = deviation * generator.standard_normal(outputs.shape, np.float32)
            return (np.tanh(outputs) + noise).clip(-1, 1)
        logits = outputs if masks is None else np.where(masks, outputs, ILLEGAL_LOGIT)
        return self.distribution.sample(logits, generator)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """Turn the actions of `explore`, [row, size], into members of the action space."""
        if self.distribution is not None:
            return self.distribution.to_env(actions)
        low = self.space.low.astype(float)
        stretched = low + (actions.reshape(-1, *low.shape) + 1) / 2 * (self.space.high - low)
        return stretched.astype(self.space.dtype).clip(self.space.low, self.space.high)

    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        outputs = _legal(self.forward(view), view.action_masks).numpy(force=True)
        if self.distribution is None:
            return self.to_env(np.tanh(outputs)), {}
        if generator is None:
            return self.to_env(self.distribution.mode(outputs)), {}
        return self.to_env(self.distribution.sample(outputs, generator)), {}

    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        outputs = _legal(self.forward(view), view.action_masks)
        if self.distribution is None:
            return in_space(unsquashed(outputs.tanh(), self.space), self.space), {}
        return in_space(self.distribution.traced_mode(outputs), self.space), {}

    def action_probabilities(self, view: View) -> Tensor:
        if self.distribution is None:
            raise InputError("Box actions have no action_probabilities().")
        return self.distribution.probabilities(_legal(self.forward(view), view.action_masks))

    def action_log_probs(self, view: View, actions: Tensor) -> Tensor:
        if self.distribution is None:
            raise InputError("This model has no log_prob(), as its actor is deterministic.")
        logits = _legal(self.forward(view), view.action_masks)
        return self.distribution.env_log_prob(logits, from_space(actions, self.space))


class JointCritic(nn.Module):
    """Values the global state and all agents' actions, which are `joint_width` numbers.

    If the group of `spec` shares a reward, it gives one value for all. Otherwise it gives each
    agent's, and also reads that agent's observation.
    """

    def __init__(self, spec: NetworkSpec, joint_width: int) -> None:
        super().__init__()
        if spec.team.state is None:
            raise InputError("A critic of all agents' actions needs a team's global state.")
        settings = spec.settings.policy_kwargs
        self.state_encoder = make_state_encoder(spec.team.state, settings.normalize_images)
        own = None
        if not spec.team.has_one_value:
            self.encoder = make_encoder(spec, settings.layer_norm)
            own = OwnObservation(self.encoder, spec.team, is_the_actors=False)
        self._input = GlobalState(self.state_encoder, spec.team, own)
        self.head = _mlp([self._input.width + joint_width, *settings.net_arch.qf, 1], settings)
        store_channels_last(self, spec)

    def forward(self, view: View, actions: Tensor) -> Tensor:
        """Return the values [env step, value] of joint `actions` [env step, 1 or agent, width].

        There is a value for each agent, unless the group has one value and one joint action.
        """
        _, features = self._input.encode(view, None)
        features = features.view(len(actions), -1, features.shape[1])
        count = max(features.shape[1], actions.shape[1])
        inputs = torch.cat([features.expand(-1, count, -1), actions.expand(-1, count, -1)], 2)
        return self.head.forward(inputs.flatten(0, 1)).view(-1, count)


def _mlp(widths: list[int], settings: TeamActorKwargs) -> Mlp:
    return Mlp(widths, settings.activation_fn, layer_norm=settings.layer_norm, norm_first=True)


def _legal(logits: Tensor, masks: Tensor | None) -> Tensor:
    return logits if masks is None else logits.where(masks, ILLEGAL_LOGIT)

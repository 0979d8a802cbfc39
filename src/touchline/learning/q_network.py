"""The network of value-based algorithms: a value, or quantiles of one, for each action."""

from collections.abc import Mapping

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.base.fields import Count
from touchline.learning.encoders import is_only_a_cnn, make_encoder
from touchline.learning.layers import Mlp
from touchline.learning.network import Network, Team, in_space
from touchline.learning.network_settings import Activation, NetworkSettings
from touchline.learning.pipeline import Input, Tensors
from touchline.learning.policy import PolicySettings
from touchline.learning.view import View


class QKwargs(NetworkSettings):
    net_arch: list[Count] | None = None  # hidden widths. Unset, 64 and 64, or none after a CNN
    activation_fn: Activation = "ReLU"  # one of torch's activations, as in `ReLU` or `nn.ELU`
    layer_norm: bool = False  # LayerNorm before each activation; in a CNN over the channels, with He's initial weights
    dueling: bool = False  # the last layer gives a value and centred advantages


class QuantileKwargs(QKwargs):
    n_quantiles: Count = 200  # of each action's return


class QPolicySettings(PolicySettings):
    policy_kwargs: QKwargs = QKwargs()

    def network(self, inputs: Mapping[str, Input], actions: spaces.Space, team: Team) -> "QNetwork":
        return QNetwork(inputs, actions, str(self.policy), self.policy_kwargs)


class QuantilePolicySettings(QPolicySettings):
    policy_kwargs: QuantileKwargs = QuantileKwargs()


class QNetwork(Network):
    exploration_rate: Tensor

    def __init__(
        self, inputs: Mapping[str, Input], actions: spaces.Space, policy: str, settings: QKwargs
    ) -> None:
        super().__init__()
        if not isinstance(actions, spaces.Discrete):
            raise InputError(
                f"This algorithm needs Discrete actions, and the env has {actions}. Use ppo, sac or td3."
            )
        hidden = settings.net_arch
        if hidden is None:
            hidden = [] if is_only_a_cnn(policy, settings) else [64, 64]
        self.space = actions
        self.n_quantiles = settings.n_quantiles if isinstance(settings, QuantileKwargs) else None
        self._shape = (self.n_quantiles or 1, int(actions.n) + settings.dueling)
        self._dueling = settings.dueling
        self.encoder = make_encoder(inputs, policy, settings, settings.layer_norm)
        widths = [self.encoder.width, *hidden, self._shape[0] * self._shape[1]]
        self.head = Mlp(
            widths, settings.activation_fn, layer_norm=settings.layer_norm, norm_first=True
        )
        self.register_buffer(
            "exploration_rate", torch.tensor(0.0)
        )  # stored, as sampled actions go on using it
        if not settings.own_encoder:
            if settings.layer_norm:
                self._initialise_cnns_as_pqn_does()
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, view: View) -> Tensor:
        """[row, quantile, action]. Plain values are one quantile."""
        outputs = self.head.forward(self.encoder.forward(view.observations))[0].view(
            -1, *self._shape
        )
        if not self._dueling:
            return outputs
        value, advantages = outputs[..., :1], outputs[..., 1:]
        return value + advantages - advantages.mean(2, keepdim=True)

    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        masks = None if view.action_masks is None else view.action_masks.cpu().numpy()
        return self.to_env(
            epsilon_greedy(
                mean_values(self.forward(view)), masks, self.exploration_rate.item(), generator
            )
        ), {}

    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        return in_space(
            legal_values(self.forward(view).mean(1), view.action_masks).argmax(1), self.space
        ), {}

    def to_env(self, choices: np.ndarray) -> np.ndarray:
        return (choices + self.space.start).astype(self.space.dtype)

    def _initialise_cnns_as_pqn_does(self) -> None:
        for layer in self.encoder.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.bias)


def mean_values(quantiles: Tensor) -> np.ndarray:
    """[row, quantile, action] -> [row, action]."""
    numbers = quantiles.numpy(force=True)
    return numbers[:, 0] if numbers.shape[1] == 1 else numbers.mean(1)


def legal_values(values: Tensor, masks: Tensor | None) -> Tensor:
    """[row, action], with illegal actions worth less than any other."""
    return values if masks is None else values.where(masks, torch.finfo(values.dtype).min)


def epsilon_greedy(
    values: np.ndarray, masks: np.ndarray | None, rate: float, generator: np.random.Generator | None
) -> np.ndarray:
    """Values [row, action] -> the best legal choice [row], or for each row with the chance `rate` any legal one."""
    if generator is not None:
        values = np.where(
            generator.random((len(values), 1)) < rate, generator.random(values.shape), values
        )
    return (values if masks is None else np.where(masks, values, -np.inf)).argmax(1)

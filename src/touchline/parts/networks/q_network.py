"""The network of value-based algorithms: a value, or quantiles of one, for each action."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.parts.networks.encoders import make_encoder, store_channels_last
from touchline.parts.networks.layers import Mlp
from touchline.parts.networks.network import Network, NetworkSpec, from_space, in_space
from touchline.parts.networks.view import Tensors, View
from touchline.parts.settings.off_policy import QPolicySettings


class QNetwork(Network):
    """An `encoder` and a `head`, for the settings in `QPolicySettings`.

    Its `exploration_rate` is stored with it, as sampled actions go on using that.
    """

    settings_class = QPolicySettings
    pure = True
    exploration_rate: Tensor

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        if not isinstance(spec.action_space, spaces.Discrete):
            raise InputError(
                f"This algorithm needs Discrete actions, and the env has {spec.action_space}. "
                "Use ppo, sac or td3."
            )
        settings = spec.settings.policy_kwargs
        hidden = settings.net_arch
        if hidden is None:
            hidden = [] if spec.settings.encoder.is_cnn else [64, 64]
        self.space = spec.action_space
        self.n_quantiles: int | None = settings.quantiles
        self._dueling = settings.dueling
        columns = int(self.space.n) + (1 if settings.dueling else 0)
        self._shape = (self.n_quantiles or 1, columns)

        self.encoder = make_encoder(spec, settings.layer_norm)
        widths = [self.encoder.width, *hidden, self._shape[0] * columns]
        self.head = Mlp(
            widths, settings.activation_fn, layer_norm=settings.layer_norm, norm_first=True
        )
        self.register_buffer("exploration_rate", torch.tensor(0.0))
        if settings.layer_norm and spec.settings.encoder.is_built_in:
            self._initialise_cnns_as_pqn_does()
        store_channels_last(self, spec)

    def forward(self, view: View) -> Tensor:
        """Return the values [row, quantile, action]. A plain value is one quantile."""
        outputs = self.head.forward(self.encoder.forward(view.observations)).view(-1, *self._shape)
        if not self._dueling:
            return outputs
        value = outputs[..., :1]
        advantages = outputs[..., 1:]
        return value + advantages - advantages.mean(2, keepdim=True)

    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        masks = None if view.action_masks is None else view.action_masks.cpu().numpy()
        values = mean_values(self.forward(view))
        choices = epsilon_greedy(values, masks, self.exploration_rate.item(), generator)
        return self.to_env(choices), {}

    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        values = legal_values(self.forward(view).mean(1), view.action_masks)
        return in_space(values.argmax(1), self.space), {}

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

    @property
    def quantile_pairs(self) -> int:
        return (self.n_quantiles or 0) ** 2

    def to_env(self, choices: np.ndarray) -> np.ndarray:
        """Turn choices [row], counted from zero, into members of the action space."""
        return choices.astype(self.space.dtype) + self.space.start

    def _pick(self, options: Tensor, actions: Tensor) -> Tensor:
        """Return the entries [row] of `options` [row, action] for members of the action space."""
        return options.gather(1, from_space(actions, self.space)).squeeze(1)

    def _initialise_cnns_as_pqn_does(self) -> None:
        for layer in self.encoder.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.bias)


def mean_values(quantiles: Tensor) -> np.ndarray:
    """Average quantiles [row, quantile, action] to values [row, action] on the host."""
    numbers = quantiles.numpy(force=True)
    return numbers[:, 0] if numbers.shape[1] == 1 else numbers.mean(1)


def legal_values(values: Tensor, masks: Tensor | None) -> Tensor:
    """Return values [row, action] in which an illegal action is worth less than any other."""
    return values if masks is None else values.where(masks, torch.finfo(values.dtype).min)


def epsilon_greedy(
    values: np.ndarray, masks: np.ndarray | None, rate: float, generator: np.random.Generator | None
) -> np.ndarray:
    """Return the best legal choice [row] for values and masks [row, action].

    With a `generator`, each row has the chance `rate` of any legal choice instead.
    """
    if generator is not None:
        explores = generator.random((len(values), 1)) < rate
        values = np.where(explores, generator.random(values.shape), values)
    if masks is not None:
        values = np.where(masks, values, -np.inf)
    return values.argmax(1)

"""The network of value-based algorithms: a value, or its distribution, for each action."""

import numpy as np
import torch
from torch import Tensor, nn

from touchline.parts.networks.encoders import make_encoder, store_channels_last
from touchline.parts.networks.layers import Mlp, layer_norm_for
from touchline.parts.networks.network import NetworkSpec, in_space
from touchline.parts.networks.noisy import NoisyMlp
from touchline.parts.networks.values.greedy import GreedyNetwork
from touchline.parts.networks.values.returns import Atoms, QuantileEmbedding, even_levels
from touchline.parts.networks.view import Tensors, View
from touchline.parts.settings.off_policy import DeepQKwargs, QPolicySettings


class QNetwork(GreedyNetwork):
    """An `encoder` and a `head`, for the settings in `QPolicySettings` or `DeepQPolicySettings`.

    Attributes:
        n_quantiles: how many it gives of each return, or None.
        atoms: those of a categorical head, or None.
        embedding: that of implicit quantiles, or None.
        value_head: the value's own layers under `dueling: streams`, or None.
        noise_size: the draws that its noisy layers take in a pass, or 0.
    """

    settings_class = QPolicySettings
    pure = True

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        # Plain `QKwargs` get the defaults of all that they lack.
        settings = DeepQKwargs.model_construct(**dict(spec.settings.policy_kwargs))
        is_cnn = spec.settings.encoder.is_cnn
        hidden = settings.net_arch
        if hidden is None:
            hidden = [] if is_cnn else [64, 64]
        self.n_quantiles: int | None = settings.quantiles
        self.atoms = None
        if settings.head == "categorical":
            self.atoms = Atoms(settings.n_atoms, settings.v_min, settings.v_max)
        self._dueling = settings.dueling

        self.encoder = make_encoder(spec, settings.layer_norm)
        widths = [self.encoder.width, *hidden]
        self.trunk = None
        self.embedding = None
        if settings.head == "implicit":
            # A level scales each feature, which says too little if those are a few raw numbers.
            if hidden and not is_cnn:
                self.trunk = _dense_layer(widths.pop(0), hidden[0], settings)
            self.embedding = QuantileEmbedding(widths[0], settings.n_cosines)
        self._make_heads(widths, settings)

        if settings.layer_norm and spec.settings.encoder.is_built_in:
            self._initialise_cnns_as_pqn_does()
        store_channels_last(self, spec)

    def forward(self, view: View, noise: Tensor | None = None) -> Tensor:
        """Return the values [row, quantile, action], for `noise` as `outputs` takes it.

        A plain value is one quantile, and so is the mean of a categorical head.
        """
        outputs = self.outputs(view, noise)
        return outputs if self.atoms is None else self.means(outputs)[:, None]

    def outputs(
        self, view: View, noise: Tensor | None = None, levels: Tensor | None = None
    ) -> Tensor:
        """Return what is learned: quantiles or the atoms' log-probabilities, [row, n, action].

        Args:
            view: what it sees.
            noise: standard normal draws for noisy layers: [noise_size] for all rows, or
                [row, noise_size]. Unset, they have their mean weights.
            levels: which implicit quantiles to give, [row, n]. Unset, evenly spaced ones.
        """
        features = self.encoder.forward(view.observations)
        if self.embedding is not None:
            if self.trunk is not None:
                features = self.trunk(features)
            if levels is None:
                levels = even_levels(self.n_quantiles or 1, features.device)
            features = self.embedding(features, levels)
            if noise is not None and noise.ndim == 2:
                noise = noise[:, None]
        count = self._count if self.embedding is None else features.shape[1]
        outputs = self._run_heads(features, noise, count)
        return outputs if self.atoms is None else outputs.log_softmax(1)

    def means(self, outputs: Tensor) -> Tensor:
        """Turn `outputs` [row, n, action] into expected returns [row, action]."""
        return outputs.mean(1) if self.atoms is None else self.atoms.mean(outputs.exp())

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

    @property
    def quantile_pairs(self) -> int:
        return (self.atoms.count if self.atoms else self.n_quantiles or 0) ** 2

    def _make_heads(self, widths: list[int], settings: DeepQKwargs) -> None:
        """Build the layers that follow the features, of which `widths` are all but the last."""
        self._count = 1  # of the numbers that one pass through them gives for each action
        if self.embedding is None:
            self._count = self.atoms.count if self.atoms else self.n_quantiles or 1
        columns = int(self.space.n) + (1 if settings.dueling is True else 0)
        self.head = _head([*widths, self._count * columns], settings)
        self.value_head = None
        if settings.dueling == "streams":
            self.value_head = _head([*widths, self._count], settings)
        heads = (self.head, self.value_head)
        self._noise_sizes = [head.noise_size if isinstance(head, NoisyMlp) else 0 for head in heads]
        self.noise_size = sum(self._noise_sizes)

    def _run_heads(self, features: Tensor, noise: Tensor | None, count: int) -> Tensor:
        """Map features [row, width] or [row, count, width] to [row, count, action]."""
        split = self._noise_sizes[0]
        own_noise = () if noise is None else (noise[..., :split],)
        columns = int(self.space.n) + (1 if self._dueling is True else 0)
        outputs = self.head.forward(features, *own_noise).view(-1, count, columns)
        if not self._dueling:
            return outputs
        if self.value_head is None:
            value = outputs[..., :1]
            advantages = outputs[..., 1:]
        else:
            value_noise = () if noise is None else (noise[..., split:],)
            value = self.value_head.forward(features, *value_noise).view(-1, count, 1)
            advantages = outputs
        return value + advantages - advantages.mean(2, keepdim=True)

    def _initialise_cnns_as_pqn_does(self) -> None:
        for layer in self.encoder.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.bias)


def _head(widths: list[int], settings: DeepQKwargs) -> Mlp | NoisyMlp:
    activation = settings.activation_fn
    if settings.noisy:
        return NoisyMlp(widths, activation, std=settings.noisy_std, layer_norm=settings.layer_norm)
    return Mlp(widths, activation, layer_norm=settings.layer_norm, norm_first=True)


def _dense_layer(inputs: int, width: int, settings: DeepQKwargs) -> nn.Module:
    norm = layer_norm_for(width, settings.layer_norm) or nn.Identity()
    return nn.Sequential(nn.Linear(inputs, width), norm, getattr(nn, settings.activation_fn)())


def mean_values(quantiles: Tensor | np.ndarray) -> np.ndarray:
    """Average quantiles [row, quantile, action] to values [row, action] on the host."""
    numbers = quantiles if isinstance(quantiles, np.ndarray) else quantiles.numpy(force=True)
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

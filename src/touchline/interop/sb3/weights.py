"""Copies the weights of an SB3 policy into one of our networks."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from touchline.algorithms.ars.network import ARSNetwork
from touchline.algorithms.crossq.network import RenormalisedCritics
from touchline.parts.networks.actor_critic import ActorCritic
from touchline.parts.networks.control.actors import GaussianActor, SdeActor
from touchline.parts.networks.control.continuous_control import ContinuousControl, Critics
from touchline.parts.networks.encoders import ConvNet
from touchline.parts.networks.network import Network
from touchline.parts.networks.values.q_network import QNetwork

# These are the beginnings of the names of SB3's weights, from input to output.
SHARED_LAYERS = "mlp_extractor.shared_net."
ACTOR_LAYERS = (SHARED_LAYERS, "mlp_extractor.policy_net.", "action_net.")
CRITIC_LAYERS = (SHARED_LAYERS, "mlp_extractor.value_net.", "value_net.")
OFF_POLICY_ACTOR_LAYERS = ("actor.latent_pi.", "actor.mu.")
ARS_LAYERS = "action_net."
# The ends of the names of a batch renormalisation's tensors, in the order of our parameters.
_RENORM_TENSORS = ("scale", "bias", "ra_mean", "ra_var", "steps")
# Our modules of a recurrent actor-critic, by SB3's prefix. A network has only some of them.
_LSTM_MODULES = {
    "lstm_actor.": "actor_lstm",
    "lstm_critic.": "critic_lstm",
    "critic.": "critic_bridge",
}


@torch.no_grad()
def copy_weights(theirs: dict[str, Tensor], network: Network, with_noise: bool = True) -> None:
    """Fill the network, or raise ValueError unless every weight on either side finds its match.

    Unless `with_noise`, gSDE's weights are left out, and the network keeps its own.
    """
    copier = _Copier(theirs, with_noise)
    if isinstance(network, ActorCritic):
        _copy_actor_critic(copier, network)
    elif isinstance(network, QNetwork):
        _copy_q_network(copier, network)
    elif isinstance(network, ContinuousControl):
        _copy_actor(copier, network)
        _copy_critics(copier, network.critics)
    elif isinstance(network, ARSNetwork):
        copier.copy_mlp(network, ARS_LAYERS)
    # Target networks belong to training.
    unused = [name for name in copier.left if not name.partition(".")[0].endswith("_target")]
    unfilled = [name for name, weight in network.named_parameters() if weight not in copier.filled]
    if unused or unfilled:
        raise ValueError(f"these weights have no match: {', '.join(unused + unfilled)}")


class _Copier:
    """Keeps count of SB3's weights that are `left`, and of ours that are `filled`."""

    def __init__(self, theirs: dict[str, Tensor], with_noise: bool) -> None:
        self.left = dict(theirs)
        self.filled: set[Tensor] = set()
        self._with_noise = with_noise

    def take(self, *prefixes: str) -> list[Tensor]:
        """Remove and return the weights whose names begin with the prefixes, in their order."""
        return self._take_among(list(self.left), prefixes)

    def take_slopes(self, *prefixes: str) -> list[Tensor]:
        """Take only PReLU's weights, which SB3 keeps between the layers, and we after them."""
        slopes = [name for name in self.left if name.endswith(".weight")]
        return self._take_among([name for name in slopes if self.left[name].ndim == 1], prefixes)

    def take_renorms(self, prefix: str) -> list[Tensor]:
        """Take only batch renormalisation's tensors, which we also keep after the layers."""
        scales = [name for name in self.left if name.startswith(prefix) and name.endswith(".scale")]
        names = [scale.removesuffix("scale") + end for scale in scales for end in _RENORM_TENSORS]
        return [self.left.pop(name) for name in names]

    def fill(self, ours: Iterable[Tensor], theirs: list[Tensor]) -> None:
        """Copy their weights into ours, one by one."""
        ours = list(ours)
        needed = [tuple(weight.shape) for weight in ours]
        found = [tuple(weight.shape) for weight in theirs]
        if needed != found:
            raise ValueError(
                f"it has weights shaped {found}, where its settings and its spaces make {needed}"
            )
        for weight, value in zip(ours, theirs, strict=True):
            weight.copy_(value)
            self.filled.add(weight)

    def copy_mlp(self, ours: nn.Module, *prefixes: str) -> None:
        slopes = self.take_slopes(*prefixes)
        self.fill(ours.parameters(), self.take(*prefixes) + slopes)

    def copy_noise(self, ours: nn.Module, prefix: str) -> None:
        log_std = self.take(f"{prefix}log_std")
        if self._with_noise:
            self.fill(ours.parameters(), log_std)
        else:
            self.take(f"{prefix}sde_features_extractor.")
            self.filled.update(ours.parameters())

    def copy_encoder(self, ours: nn.Module, prefix: str) -> None:
        self.fill(ours.parameters(), self.take(prefix))
        for module in ours.modules():
            if isinstance(module, ConvNet):
                _reorder_dense_layer(module)

    def _take_among(self, names: list[str], prefixes: tuple[str, ...]) -> list[Tensor]:
        chosen = [name for prefix in prefixes for name in names if name.startswith(prefix)]
        return [self.left.pop(name) for name in chosen]


def _reorder_dense_layer(cnn: ConvNet) -> None:
    """Reorder the inputs, since SB3 flattens with the channels first, and we with them last."""
    assert cnn.dense is not None  # SB3's CNN always has one
    convolutions = [layer for layer in cnn.modules() if isinstance(layer, nn.Conv2d)]
    channels = convolutions[-1].out_channels
    by_channel = cnn.dense.weight.unflatten(1, (channels, -1))
    cnn.dense.weight.copy_(by_channel.transpose(1, 2).flatten(1).clone())


def _copy_actor_critic(copier: _Copier, network: ActorCritic) -> None:
    copier.copy_encoder(network.encoder, "features_extractor.")
    copier.take("pi_features_extractor.")  # the same under another name
    if hasattr(network, "critic_encoder"):
        copier.copy_encoder(network.critic_encoder, "vf_features_extractor.")
    else:
        copier.take("vf_features_extractor.")
    copier.copy_noise(network.distribution, "")

    # Before SB3 1.8 the actor and the critic could share their first layers. Each gets a copy.
    shared = {name: copier.left[name] for name in copier.left if name.startswith(SHARED_LAYERS)}
    copier.copy_mlp(network.actor, *ACTOR_LAYERS)
    copier.left |= shared
    copier.copy_mlp(network.critic, *CRITIC_LAYERS)

    for prefix, name in _LSTM_MODULES.items():
        ours = getattr(network, name).parameters() if hasattr(network, name) else ()
        copier.fill(ours, copier.take(prefix))


def _copy_q_network(copier: _Copier, network: QNetwork) -> None:
    prefix = "q_net" if network.n_quantiles is None else "quantile_net"
    copier.copy_encoder(network.encoder, f"{prefix}.features_extractor.")
    copier.copy_mlp(network.head, f"{prefix}.{prefix}.")


def _copy_actor(copier: _Copier, network: ContinuousControl) -> None:
    actor = network.actor
    copier.copy_encoder(actor.encoder, "actor.features_extractor.")
    slopes = copier.take_slopes(*OFF_POLICY_ACTOR_LAYERS)
    renorms = [each[None] if each.ndim else each for each in copier.take_renorms("actor.")]
    layers = copier.take(*OFF_POLICY_ACTOR_LAYERS)
    if isinstance(actor, GaussianActor):
        # One layer of ours gives both the mean and the deviation.
        pairs = zip(layers[-2:], copier.take("actor.log_std."), strict=True)
        layers[-2:] = [torch.cat(pair) for pair in pairs]
    elif isinstance(actor, SdeActor):
        copier.copy_noise(actor.noise, "actor.")
    copier.fill(actor.head.parameters(), layers + slopes + renorms)


def _copy_critics(copier: _Copier, critics: Critics) -> None:
    copier.copy_encoder(critics.encoder, "critic.features_extractor.")
    n_critics = len(critics.weights[0])
    prefixes = [f"critic.qf{index}." for index in range(n_critics)]

    # Our critics share their activations, so a PReLU gets the mean of their slopes.
    slopes = _stacked([copier.take_slopes(prefix) for prefix in prefixes])
    copier.fill(critics.activations.parameters(), [layer.mean(0) for layer in slopes])

    # They also share their count of steps.
    renorms = _stacked([copier.take_renorms(prefix) for prefix in prefixes])
    ours = critics.renorms.parameters() if isinstance(critics, RenormalisedCritics) else ()
    copier.fill(ours, [each[:, None] if each.ndim == 2 else each[0] for each in renorms])

    weights_and_biases = _stacked([copier.take(prefix) for prefix in prefixes])
    copier.fill(critics.weights, [weight.transpose(1, 2) for weight in weights_and_biases[::2]])
    copier.fill(critics.biases, [bias[:, None] for bias in weights_and_biases[1::2]])


def _stacked(by_critic: list[list[Tensor]]) -> list[Tensor]:
    """Turn each critic's list of tensors into one list of tensors [critic, ...]."""
    return [torch.stack(tensors) for tensors in zip(*by_critic, strict=True)]

"""Copies the weights of an SB3 policy into one of our networks."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from touchline.learning.actor_and_critics import ActorAndCritics
from touchline.learning.actor_critic import ActorCritic
from touchline.learning.actors import GaussianActor, SdeActor
from touchline.learning.encoders import ConvNet
from touchline.learning.network import Network
from touchline.learning.q_network import QNetwork


@torch.no_grad()
def copy_weights(theirs: dict[str, Tensor], network: Network) -> None:
    """Raises ValueError unless every weight on either side finds its match."""
    copier = _Copier(theirs)
    if isinstance(network, ActorCritic):
        _actor_critic(copier, network)
    elif isinstance(network, QNetwork):
        prefix = "q_net" if network.n_quantiles is None else "quantile_net"
        copier.encoder(network.encoder, f"{prefix}.features_extractor.")
        copier.fill(network.head.parameters(), copier.take(f"{prefix}.{prefix}."))
    elif isinstance(network, ActorAndCritics):
        _actor_and_critics(copier, network)
    left = [name for name in copier.left if not name.partition(".")[0].endswith("_target")]
    left += [name for name, weight in network.named_parameters() if weight not in copier.filled]
    if left:
        raise ValueError(f"these weights have no match: {', '.join(left)}")


class _Copier:
    def __init__(self, theirs: dict[str, Tensor]) -> None:
        self.left, self.filled = dict(theirs), set[Tensor]()

    def take(self, *prefixes: str) -> list[Tensor]:
        return [self.left.pop(name) for prefix in prefixes for name in list(self.left) if name.startswith(prefix)]

    def fill(self, ours: Iterable[Tensor], theirs: list[Tensor]) -> None:
        ours = list(ours)
        if (needed := [tuple(w.shape) for w in ours]) != (found := [tuple(w.shape) for w in theirs]):
            raise ValueError(f"it has weights shaped {found}, where its settings and its env make {needed}")
        for weight, value in zip(ours, theirs, strict=True):
            self.filled.add(weight.copy_(value))

    def encoder(self, ours: nn.Module, prefix: str) -> None:
        self.fill(ours.parameters(), self.take(prefix))
        for cnn in ours.modules():
            if isinstance(cnn, ConvNet):  # SB3 flattens with channels first, and we with channels last
                channels = [layer for layer in cnn.modules() if isinstance(layer, nn.Conv2d)][-1].out_channels
                cnn.dense.weight.copy_(cnn.dense.weight.unflatten(1, (channels, -1)).transpose(1, 2).flatten(1).clone())


def _actor_critic(copier: _Copier, network: ActorCritic) -> None:
    copier.encoder(network.encoder, "features_extractor.")
    copier.take("pi_features_extractor.")  # the same under another name
    if network.critic_encoder is None:
        copier.take("vf_features_extractor.")
    else:
        copier.encoder(network.critic_encoder, "vf_features_extractor.")
    copier.fill(network.distribution.parameters(), copier.take("log_std"))
    copier.fill(network.actor.parameters(), copier.take("mlp_extractor.policy_net.", "action_net."))
    copier.fill(network.critic.parameters(), copier.take("mlp_extractor.value_net.", "value_net."))
    parts = {"lstm_actor.": network.actor_lstm, "lstm_critic.": network.critic_lstm, "critic.": network.critic_bridge}
    for prefix, part in parts.items():
        copier.fill(() if part is None else part.parameters(), copier.take(prefix))


def _actor_and_critics(copier: _Copier, network: ActorAndCritics) -> None:
    actor, critics = network.actor, network.critics
    copier.encoder(actor.encoder, "actor.features_extractor.")
    copier.encoder(critics.encoder, "critic.features_extractor.")
    layers = copier.take("actor.latent_pi.", "actor.mu.")
    if isinstance(actor, GaussianActor):  # one layer of ours gives both the mean and the deviation
        layers[-2:] = [torch.cat(pair) for pair in zip(layers[-2:], copier.take("actor.log_std."), strict=True)]
    elif isinstance(actor, SdeActor):
        copier.fill(actor.noise.parameters(), copier.take("actor.log_std"))
    copier.fill(actor.head.parameters(), layers)
    each = [copier.take(f"critic.qf{index}.") for index in range(len(critics.weights[0]))]
    stacked = [torch.stack(tensors) for tensors in zip(*each, strict=True)]
    copier.fill(critics.weights, [weight.transpose(1, 2) for weight in stacked[::2]])
    copier.fill(critics.biases, [bias[:, None] for bias in stacked[1::2]])

"""Copies the weights of an SB3 policy into one of our networks."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from touchline.parts.networks.actor_critic import ActorCritic
from touchline.parts.networks.actors import GaussianActor, SdeActor
from touchline.parts.networks.continuous_control import ContinuousControl
from touchline.parts.networks.encoders import ConvNet
from touchline.parts.networks.network import Network
from touchline.parts.networks.q_network import QNetwork

# The beginnings of the names of SB3's weights, from input to output.
SHARED_LAYERS = "mlp_extractor.shared_net."
ACTOR_LAYERS = (SHARED_LAYERS, "mlp_extractor.policy_net.", "action_net.")
CRITIC_LAYERS = (SHARED_LAYERS, "mlp_extractor.value_net.", "value_net.")
OFF_POLICY_ACTOR_LAYERS = ("actor.latent_pi.", "actor.mu.")


@torch.no_grad()
def copy_weights(theirs: dict[str, Tensor], network: Network, with_noise: bool = True) -> None:
    """Raises ValueError unless every weight on either side finds its match.

    Unless `with_noise`, gSDE's weights are left out, and the network keeps its own.
    """
    copier = _Copier(theirs, with_noise)
    if isinstance(network, ActorCritic):
        _actor_critic(copier, network)
    elif isinstance(network, QNetwork):
        prefix = "q_net" if network.n_quantiles is None else "quantile_net"
        copier.encoder(network.encoder, f"{prefix}.features_extractor.")
        copier.mlp(network.head, f"{prefix}.{prefix}.")
    elif isinstance(network, ContinuousControl):
        _actor_and_critics(copier, network)
    left = [name for name in copier.left if not name.partition(".")[0].endswith("_target")]
    left += [name for name, weight in network.named_parameters() if weight not in copier.filled]
    if left:
        raise ValueError(f"these weights have no match: {', '.join(left)}")


class _Copier:
    def __init__(self, theirs: dict[str, Tensor], with_noise: bool) -> None:
        self.left, self.filled = dict(theirs), set[Tensor]()
        self._with_noise = with_noise

    def take(self, *prefixes: str) -> list[Tensor]:
        return [
            self.left.pop(name)
            for prefix in prefixes
            for name in list(self.left)
            if name.startswith(prefix)
        ]

    def take_slopes(self, *prefixes: str) -> list[Tensor]:
        """PReLU's weights, which SB3 keeps between the layers, and we after them."""
        slopes = [
            name
            for name, weight in self.left.items()
            if name.endswith(".weight") and weight.ndim == 1
        ]
        return [
            self.left.pop(name) for prefix in prefixes for name in slopes if name.startswith(prefix)
        ]

    def fill(self, ours: Iterable[Tensor], theirs: list[Tensor]) -> None:
        ours = list(ours)
        if (needed := [tuple(w.shape) for w in ours]) != (
            found := [tuple(w.shape) for w in theirs]
        ):
            raise ValueError(
                f"it has weights shaped {found}, where its settings and its spaces make {needed}"
            )
        for weight, value in zip(ours, theirs, strict=True):
            self.filled.add(weight.copy_(value))

    def mlp(self, ours: nn.Module, *prefixes: str) -> None:
        slopes = self.take_slopes(*prefixes)
        self.fill(ours.parameters(), self.take(*prefixes) + slopes)

    def noise(self, ours: nn.Module, prefix: str) -> None:
        log_std = self.take(f"{prefix}log_std")
        if self._with_noise:
            self.fill(ours.parameters(), log_std)
        else:
            self.take(f"{prefix}sde_features_extractor.")
            self.filled.update(ours.parameters())

    def encoder(self, ours: nn.Module, prefix: str) -> None:
        self.fill(ours.parameters(), self.take(prefix))
        for cnn in ours.modules():
            if isinstance(
                cnn, ConvNet
            ):  # SB3 flattens with channels first, and we with channels last
                channels = [layer for layer in cnn.modules() if isinstance(layer, nn.Conv2d)][
                    -1
                ].out_channels
                cnn.dense.weight.copy_(
                    cnn.dense.weight.unflatten(1, (channels, -1)).transpose(1, 2).flatten(1).clone()
                )


def _actor_critic(copier: _Copier, network: ActorCritic) -> None:
    copier.encoder(network.encoder, "features_extractor.")
    copier.take("pi_features_extractor.")  # the same under another name
    if not hasattr(network, "critic_encoder"):
        copier.take("vf_features_extractor.")
    else:
        copier.encoder(network.critic_encoder, "vf_features_extractor.")
    copier.noise(network.distribution, "")
    # Before SB3 1.8 the actor and the critic could share their first layers. Each gets a copy.
    shared = {
        name: weight for name, weight in copier.left.items() if name.startswith(SHARED_LAYERS)
    }
    copier.mlp(network.actor, *ACTOR_LAYERS)
    copier.left |= shared
    copier.mlp(network.critic, *CRITIC_LAYERS)
    parts = {
        "lstm_actor.": getattr(network, "actor_lstm", None),
        "lstm_critic.": getattr(network, "critic_lstm", None),
        "critic.": getattr(network, "critic_bridge", None),
    }
    for prefix, part in parts.items():
        copier.fill(() if part is None else part.parameters(), copier.take(prefix))


def _actor_and_critics(copier: _Copier, network: ContinuousControl) -> None:
    actor, critics = network.actor, network.critics
    copier.encoder(actor.encoder, "actor.features_extractor.")
    copier.encoder(critics.encoder, "critic.features_extractor.")
    slopes = copier.take_slopes(*OFF_POLICY_ACTOR_LAYERS)
    layers = copier.take(*OFF_POLICY_ACTOR_LAYERS)
    if isinstance(actor, GaussianActor):  # one layer of ours gives both the mean and the deviation
        layers[-2:] = [
            torch.cat(pair) for pair in zip(layers[-2:], copier.take("actor.log_std."), strict=True)
        ]
    elif isinstance(actor, SdeActor):
        copier.noise(actor.noise, "actor.")
    copier.fill(actor.head.parameters(), layers + slopes)
    prefixes = [f"critic.qf{index}." for index in range(len(critics.weights[0]))]
    # Our critics share their activations, so a PReLU gets the mean of their slopes.
    slopes_by_layer = zip(*map(copier.take_slopes, prefixes), strict=True)
    copier.fill(
        critics.activations.parameters(), [torch.stack(layer).mean(0) for layer in slopes_by_layer]
    )
    each = [copier.take(prefix) for prefix in prefixes]
    stacked = [torch.stack(tensors) for tensors in zip(*each, strict=True)]
    copier.fill(critics.weights, [weight.transpose(1, 2) for weight in stacked[::2]])
    copier.fill(critics.biases, [bias[:, None] for bias in stacked[1::2]])

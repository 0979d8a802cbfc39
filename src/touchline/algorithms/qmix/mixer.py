"""QMIX's mixing network."""

from collections.abc import Mapping

from torch import Tensor, nn
from torch.nn import functional

from touchline.parts.networks import Encoder, Mlp


class Mixer(nn.Module):
    """Mixes the agents' values with weights that the state gives, and that are never negative.

    So the team's value rises with each agent's, and each agent's best action is the team's.

    Args:
        encoder: of the global state.
        agents: their number, over all groups.
        width: of the hidden layer.
        hypernet_arch: the hidden widths of the networks that give the weights.
    """

    def __init__(self, encoder: Encoder, agents: int, width: int, hypernet_arch: list[int]) -> None:
        super().__init__()
        self.encoder = encoder
        self.first_weights = Mlp([encoder.width, *hypernet_arch, agents * width], "ReLU")
        self.first_biases = Mlp([encoder.width, width])
        self.second_weights = Mlp([encoder.width, *hypernet_arch, width], "ReLU")
        self.second_bias = Mlp([encoder.width, width, 1], "ReLU")

    def forward(self, values: Tensor, state: Mapping[str, Tensor]) -> Tensor:
        """Map values [env step, agent] and the state [env step, ...] to the team's, [env step]."""
        features = self.encoder(state)
        weights = self.first_weights(features).abs().view(*values.shape, -1)
        hidden = functional.elu((values[..., None] * weights).sum(1) + self.first_biases(features))
        mixed = (hidden * self.second_weights(features).abs()).sum(1)
        return mixed + self.second_bias(features)[:, 0]

"""The layers of MAT. Their sequence is a step's agents, and tensors are [env step, agent, width].

Attention is written in plain operations, which the native driver can compile.
"""

import math

import torch
from torch import Tensor, nn

from touchline.algorithms.mat.settings import TransformerKwargs
from touchline.parts.networks import ILLEGAL_LOGIT

Cache = dict[nn.Module, tuple[Tensor, Tensor]]
"""For each attention, the keys and values of the agents that have been decoded so far."""


def linear(inputs: int, outputs: int, gain: float = 0.01, bias: bool = True) -> nn.Linear:
    """Return an orthogonal layer. With the small gain, a block starts close to doing nothing."""
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.orthogonal_(layer.weight, gain)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def activated(inputs: int, settings: TransformerKwargs, bias: bool = True) -> list[nn.Module]:
    """Return a layer from `inputs` to the width, and its activation."""
    activation = getattr(nn, settings.activation_fn)()
    return [linear(inputs, settings.width, math.sqrt(2), bias), activation]


def head(outputs: int, settings: TransformerKwargs) -> nn.Sequential:
    """Return the layers from the last block to the values, or to the distribution's outputs."""
    width = settings.width
    return nn.Sequential(*activated(width, settings), nn.LayerNorm(width), linear(width, outputs))


class Attention(nn.Module):
    """Scaled dot-product attention, with several heads."""

    def __init__(self, settings: TransformerKwargs) -> None:
        super().__init__()
        width = settings.width
        self.n_heads = settings.n_heads
        self.head_width = width // settings.n_heads
        self.query = linear(width, width)
        # A bias would add the same to all of a query's scores, and so change nothing.
        self.key = linear(width, width, bias=False)
        self.value = linear(width, width)
        self.output = linear(width, width)

    def forward(
        self, askers: Tensor, sources: Tensor, visible: Tensor | None, cache: Cache | None = None
    ) -> Tensor:
        """Return what each of the `askers` gathers from the `sources`, in the askers' shape.

        Args:
            askers: [env step, asker, width].
            sources: [env step, source, width].
            visible: true where an asker may see a source, [..., asker, source]. None shows all.
            cache: holds earlier sources, which are seen too. These are added to it.
        """
        queries = self._by_head(self.query(askers))
        keys = self._by_head(self.key(sources))
        values = self._by_head(self.value(sources))
        if cache is not None:
            if self in cache:
                earlier_keys, earlier_values = cache[self]
                keys = torch.cat([earlier_keys, keys], 2)
                values = torch.cat([earlier_values, values], 2)
            cache[self] = keys, values

        scores = queries @ keys.transpose(2, 3) / math.sqrt(self.head_width)
        if visible is not None:
            scores = scores.where(visible, ILLEGAL_LOGIT)
        gathered = scores.log_softmax(3).exp() @ values
        return self.output(gathered.transpose(1, 2).flatten(2))

    def _by_head(self, features: Tensor) -> Tensor:
        """Turn [env step, agent, width] into [env step, head, agent, head width]."""
        return features.unflatten(2, (self.n_heads, self.head_width)).transpose(1, 2)


class FeedForward(nn.Module):
    """The end of a block: an MLP as wide as the block, a residual, and LayerNorm."""

    def __init__(self, settings: TransformerKwargs) -> None:
        super().__init__()
        width = settings.width
        self.mlp = nn.Sequential(*activated(width, settings), linear(width, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(features + self.mlp(features))


class EncoderBlock(nn.Module):
    """Each agent attends to the others' observations."""

    def __init__(self, settings: TransformerKwargs) -> None:
        super().__init__()
        self.attention = Attention(settings)
        self.norm = nn.LayerNorm(settings.width)
        self.feed_forward = FeedForward(settings)

    def forward(self, encoded: Tensor, visible: Tensor) -> Tensor:
        encoded = self.norm(encoded + self.attention(encoded, encoded, visible))
        return self.feed_forward(encoded)


class DecoderBlock(nn.Module):
    """The actions so far attend to each other, and then each agent's encoding attends to them."""

    def __init__(self, settings: TransformerKwargs) -> None:
        super().__init__()
        self.among_actions = Attention(settings)
        self.action_norm = nn.LayerNorm(settings.width)
        self.to_actions = Attention(settings)
        self.norm = nn.LayerNorm(settings.width)
        self.feed_forward = FeedForward(settings)

    def forward(
        self, tokens: Tensor, encoded: Tensor, visible: Tensor | None, cache: Cache | None
    ) -> Tensor:
        tokens = self.action_norm(tokens + self.among_actions(tokens, tokens, visible, cache))
        # The residual is the encoder's output, by which an agent's observation reaches its action.
        decoded = self.norm(encoded + self.to_actions(encoded, tokens, visible, cache))
        return self.feed_forward(decoded)

"""CrossQ's network: SAC's, with batch renormalisation before each layer."""

from collections.abc import Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from touchline.algorithms.crossq.settings import CrossQKwargs, CrossQPolicySettings
from touchline.parts.networks import (
    BatchRenorm,
    Critics,
    Encoder,
    Mlp,
    NetworkSpec,
    SoftControl,
)


class RenormalisedMlp(Mlp):
    """An `Mlp` with a norm before each layer. `hidden` includes the one before the output."""

    def __init__(self, widths: list[int], settings: CrossQKwargs) -> None:
        super().__init__(widths, settings.activation_fn)
        self.renorms = _renorms(widths[:-1], settings)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(self.hidden(features))

    def hidden(self, features: Tensor) -> Tensor:
        for renorm, layer, activation in zip(
            self.renorms, self.layers, self.activations, strict=False
        ):
            features = activation(layer(renorm(features)))
        return self.renorms[-1](features)


class RenormalisedCritics(Critics):
    """Critics, each with norms of its own."""

    def __init__(self, encoder: Encoder, widths: list[int], settings: CrossQKwargs) -> None:
        super().__init__(encoder, widths, settings)
        self.renorms = _renorms(widths[:-1], settings, settings.n_critics)

    def before_layer(self, index: int, hidden: Tensor) -> Tensor:
        return self.renorms[index](hidden)


class CrossQNetwork(SoftControl):
    """Its norms use their running statistics, except inside `batch_statistics`."""

    settings_class: ClassVar[Any] = CrossQPolicySettings
    pure = True

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        settings = spec.settings.policy_kwargs
        layers: Any = self.actor.head.layers
        if settings.batch_norm and len(layers) > 1:  # as in sb3-contrib, a linear actor has none
            widths = [self.actor.encoder.width, *(layer.out_features for layer in layers)]
            self.actor.head = RenormalisedMlp(widths, settings)

    def critics_class(self, spec: NetworkSpec) -> type[Critics]:
        return RenormalisedCritics if spec.settings.policy_kwargs.batch_norm else Critics

    def usual_critic_widths(self, spec: NetworkSpec) -> list[int]:
        return [1024, 1024]

    @property
    def followed_part(self) -> nn.Module:
        return nn.Module()  # there is no target network


def _renorms(
    widths: Sequence[int], settings: CrossQKwargs, copies: int | None = None
) -> nn.ModuleList:
    return nn.ModuleList(
        BatchRenorm(
            width,
            copies,
            momentum=settings.batch_norm_momentum,
            eps=settings.batch_norm_eps,
            warmup_steps=settings.renorm_warmup_steps,
        )
        for width in widths
    )

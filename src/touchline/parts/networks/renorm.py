"""Batch renormalisation (Ioffe, 2017), in plain operations, so that every driver can run it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

_LARGEST_RATIO = 3.0  # between a batch's deviation and the running one
_LARGEST_OFFSET = 5.0  # between their means, in running deviations
_LEAST_VARIANCE = 1e-30  # under a root, whose slope at 0 is infinite


class BatchRenorm(nn.Module):
    """Normalises [row, width], or with `copies` gives [copy, row, width], each with its own norm.

    It uses its running statistics, whatever torch's training mode. Inside `batch_statistics` it
    uses the batch's, and moves the running ones. After `warmup_steps` such calls it also corrects
    the batch's towards the running ones, by amounts that get no gradient.

    The statistics are frozen parameters, which a compiled update can read and change.
    """

    def __init__(
        self,
        width: int,
        copies: int | None = None,
        *,
        momentum: float = 0.01,
        eps: float = 1e-3,
        warmup_steps: int = 100_000,
    ) -> None:
        super().__init__()
        shape = (1, width) if copies is None else (copies, 1, width)
        self.scale = nn.Parameter(torch.ones(shape))
        self.bias = nn.Parameter(torch.zeros(shape))
        self.running_mean = nn.Parameter(torch.zeros(shape), requires_grad=False)
        self.running_var = nn.Parameter(torch.ones(shape), requires_grad=False)
        self.steps = nn.Parameter(torch.zeros((), dtype=torch.int64), requires_grad=False)
        self._momentum = momentum
        self._eps = eps
        self._warmup_steps = warmup_steps
        self._uses_the_batch = False

    def forward(self, features: Tensor) -> Tensor:
        if not self._uses_the_batch:
            gain = self.scale * (self.running_var + self._eps).rsqrt()
            return self.bias.addcmul(features - self.running_mean, gain)

        mean = features.mean(-2, keepdim=True)
        centred = features - mean
        variance = (centred * centred).sum(-2, keepdim=True) / (features.shape[-2] - 1)
        with torch.no_grad():
            ratio, offset = self._corrections(mean, variance)
            self.running_mean.add_(self._momentum * (mean - self.running_mean))
            self.running_var.add_(self._momentum * (variance - self.running_var))
            self.steps.add_(1)

        # All that is the same for every row is worked out first, as it is small.
        variance = variance / ratio.square()
        gain = self.scale * (variance + self._eps).rsqrt()
        shift = offset * variance.clamp(min=_LEAST_VARIANCE).sqrt()
        return (self.bias + gain * shift).addcmul(centred, gain)

    def _corrections(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Return the paper's r and d, which are 1 and 0 during the warm-up."""
        deviation = (self.running_var + self._eps).sqrt()
        ratio = (variance + self._eps).sqrt() / deviation
        offset = (mean - self.running_mean) / deviation
        is_warm = self.steps > self._warmup_steps
        return (
            ratio.clamp(1 / _LARGEST_RATIO, _LARGEST_RATIO).where(is_warm, 1),
            offset.clamp(-_LARGEST_OFFSET, _LARGEST_OFFSET).where(is_warm, 0),
        )


@contextmanager
def batch_statistics(module: nn.Module) -> Iterator[None]:
    """Have each `BatchRenorm` in the module normalise by its batch, and learn from it."""
    norms = [each for each in module.modules() if isinstance(each, BatchRenorm)]
    for norm in norms:
        norm._uses_the_batch = True
    try:
        yield
    finally:
        for norm in norms:
            norm._uses_the_batch = False

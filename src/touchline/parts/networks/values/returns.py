"""Two ways in which a network can hold the distribution of a return."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Atoms:
    """Evenly spaced returns, to which a categorical head gives chances (Bellemare et al., 2017)."""

    count: int
    low: float
    high: float

    @property
    def spacing(self) -> float:
        """The distance between neighbours."""
        return (self.high - self.low) / (self.count - 1)

    def returns(self, device: torch.device) -> Tensor:
        """Return where the atoms lie, [atom]."""
        return self.low + self.spacing * torch.arange(self.count, device=device)

    def mean(self, probabilities: Tensor) -> Tensor:
        """Turn chances [row, atom, action] into expected returns [row, action]."""
        return (probabilities * self.returns(probabilities.device)[:, None]).sum(1)

    def project(self, returns: Tensor, probabilities: Tensor) -> Tensor:
        """Return the atoms' chances [row, atom], for any returns and their chances [row, n].

        Each return's chance is split between its two neighbours, the nearer getting more. That of
        a return beyond the ends goes to the end.
        """
        places = ((returns - self.low) / self.spacing).clamp(0, self.count - 1)
        distances = places[:, :, None] - torch.arange(self.count, device=returns.device)
        # A scatter would be less arithmetic, but on a GPU its sums do not repeat bit for bit.
        return (probabilities[:, :, None] * (1 - distances.abs()).clamp(min=0)).sum(1)


class QuantileEmbedding(nn.Module):
    """Tells features which implicit quantile is asked for (Dabney et al., 2018)."""

    def __init__(self, width: int, n_cosines: int = 64) -> None:
        super().__init__()
        self.linear = nn.Linear(n_cosines, width)

    def forward(self, features: Tensor, levels: Tensor) -> Tensor:
        """Map features [row, width] to [row, n, width], for `levels` in [0, 1], [row, n] or [n]."""
        frequencies = math.pi * torch.arange(self.linear.in_features, device=features.device)
        embedded = self.linear((levels[..., None] * frequencies).cos()).relu()
        return features[:, None] * embedded


def even_levels(count: int, device: torch.device) -> Tensor:
    """Return the middles [count] of that many equal parts of [0, 1]."""
    return (torch.arange(count, device=device) + 0.5) / count

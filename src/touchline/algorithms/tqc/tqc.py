"""Truncated quantile critics (Kuznetsov et al., 2020), as sb3-contrib has it."""

from torch import Tensor

from touchline.algorithms.sac.sac import SAC
from touchline.algorithms.tqc import settings as tqc_settings
from touchline.parts.optimise import quantile_losses


class TQC(SAC, record=tqc_settings.TQC):
    """SAC whose critics give quantiles, of which the target drops the highest."""

    pure = True
    settings: tqc_settings.TQCSettings

    def value_for_target(self, values: Tensor) -> Tensor:
        critics, _, quantiles = values.shape
        kept = critics * (quantiles - self.settings.top_quantiles_to_drop_per_net)
        pooled = values.transpose(0, 1).flatten(1)
        return pooled.sort(1).values[:, :kept]

    def value_for_actor(self, values: Tensor) -> Tensor:
        return values.mean((0, 2))

    def regression_loss(self, values: Tensor, targets: Tensor) -> Tensor:
        return quantile_losses(values, targets).mean()

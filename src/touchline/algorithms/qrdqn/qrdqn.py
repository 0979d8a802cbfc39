"""Quantile regression DQN (Dabney et al., 2018), as sb3-contrib has it."""

from torch import Tensor

from touchline.algorithms.dqn.dqn import DQN
from touchline.algorithms.qrdqn import settings
from touchline.parts.optimise import quantile_losses


class QRDQN(DQN, record=settings.QRDQN):
    """DQN that learns quantiles of each action's return."""

    pure = True

    def row_losses(self, values: Tensor, targets: Tensor) -> Tensor:
        return quantile_losses(values, targets).sum(1)

    def adam_eps(self) -> float:
        return 0.01 / self.settings.batch_size

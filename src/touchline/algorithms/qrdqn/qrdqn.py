"""Quantile regression DQN (Dabney et al., 2018), as sb3-contrib has it."""

from touchline.algorithms.dqn.dqn import DQN
from touchline.algorithms.qrdqn import settings


class QRDQN(DQN, record=settings.QRDQN):
    """DQN that learns quantiles of each action's return."""

    pure = True

    def adam_eps(self) -> float:
        return 0.01 / self.settings.batch_size

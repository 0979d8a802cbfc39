"""Rainbow (Hessel et al., 2018)."""

from touchline.algorithms.dqn.dqn import DQN
from touchline.algorithms.rainbow import settings


class Rainbow(DQN, record=settings.RAINBOW):
    """DQN with double Q, priorities, dueling, n-step returns, categorical values and noise."""

    pure = True

    def adam_eps(self) -> float:
        return 1.5e-4

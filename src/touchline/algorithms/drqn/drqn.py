"""Recurrent DQN (Hausknecht and Stone, 2015), which is IQL for a team of one."""

from touchline.algorithms.drqn import settings
from touchline.algorithms.qmix.qmix import IQL


class DRQN(IQL, record=settings.DRQN):
    """DQN with a GRU, whose sequences start from the stored memory (Kapturowski et al., 2019)."""

    pure = True

"""Beyond The Rainbow (Clark et al., 2025)."""

from touchline.algorithms.btr import settings
from touchline.algorithms.dqn.dqn import DQN


class BTR(DQN, record=settings.BTR):
    """Rainbow with implicit quantiles, Munchausen targets and an IMPALA CNN with spectral norm."""

    pure = True

    def adam_eps(self) -> float:
        return 0.005 / self.settings.batch_size

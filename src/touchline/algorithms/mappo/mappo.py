"""MAPPO and IPPO (Yu et al., 2022), which are PPO under other settings."""

from touchline.algorithms.mappo import settings
from touchline.algorithms.ppo.ppo import PPO


class MAPPO(PPO, record=settings.MAPPO):
    """PPO for teams, whose critic sees the global state."""

    pure = True


class RMAPPO(PPO, record=settings.RMAPPO):
    """MAPPO with a GRU in the actor, and one in the critic."""

    pure = True


class IPPO(PPO, record=settings.IPPO):
    """PPO for teams, whose critic sees only the agent's own observation."""

    pure = True

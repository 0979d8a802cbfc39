"""Q-learning for teams: IQL, VDN and QMIX."""

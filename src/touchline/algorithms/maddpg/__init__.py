"""Multi-agent DDPG."""

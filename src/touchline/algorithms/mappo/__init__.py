"""PPO for teams: MAPPO, recurrent MAPPO and IPPO."""

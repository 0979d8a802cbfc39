"""Envs that were written for the official MAPPO code, on-policy, or for light_mappo."""

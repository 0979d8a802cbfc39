"""Envs with several agents, which all speak PettingZoo's parallel API."""

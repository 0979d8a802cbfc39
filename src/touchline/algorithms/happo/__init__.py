"""Heterogeneous-agent PPO."""

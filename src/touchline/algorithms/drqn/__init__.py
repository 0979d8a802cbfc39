"""Recurrent DQN."""

"""Parallelised Q-learning."""

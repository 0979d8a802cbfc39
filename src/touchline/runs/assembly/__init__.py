"""Checks a run's spec, and builds its envs, model and loop."""

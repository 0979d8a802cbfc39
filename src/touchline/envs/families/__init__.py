"""Families of envs that Touchline knows by name."""

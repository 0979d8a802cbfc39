"""Envs that a library steps all at once, as one slice of a pool."""

"""Envs in Gymnasium's registry."""

"""Envs in PettingZoo's registry, or in a module of their own."""

"""Parallel envs in PettingZoo's registry, or in a module of their own."""

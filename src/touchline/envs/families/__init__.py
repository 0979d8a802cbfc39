"""Families of envs, one a folder. Each folder's `family.py` follows `protocol.Family`."""

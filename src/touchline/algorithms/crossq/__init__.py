"""Soft actor-critic with batch renormalisation, and no target network."""

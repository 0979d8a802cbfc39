"""Soft actor-critic with truncated quantile critics."""

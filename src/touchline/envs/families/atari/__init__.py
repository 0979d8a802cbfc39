"""Atari preprocessing, twice over: as wrappers that each do one thing, and fused into one step for training."""

"""Atari preprocessing in two forms: wrappers that each do one thing, and one fused step."""

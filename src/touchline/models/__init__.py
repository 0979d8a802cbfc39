"""Trained agents: what they answer, their files, their evaluation and their playback."""

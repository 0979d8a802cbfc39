"""Trained agents: prediction, their files, evaluation and playback."""

"""Recorded episodes, and the two ways to learn from them: in batches, or through a replay."""

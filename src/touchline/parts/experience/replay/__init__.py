"""Replay: raw steps stored once, and made into batches when they are sampled."""

"""Rollouts: the steps since the last round of learning, and the samples made from them."""

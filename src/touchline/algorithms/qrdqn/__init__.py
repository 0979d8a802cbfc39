"""Deep Q-learning of quantiles."""

"""Training against fixed players, or against the learner's own past versions."""

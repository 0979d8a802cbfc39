"""The step format, in which every env reaches the learner."""

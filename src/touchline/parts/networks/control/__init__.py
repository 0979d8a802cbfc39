"""Networks of off-policy algorithms that have an actor and critics."""

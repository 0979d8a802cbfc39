"""Train every combination of algorithms, envs, settings and seeds."""

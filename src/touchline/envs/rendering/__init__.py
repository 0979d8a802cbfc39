"""Pictures of envs: films and windows."""

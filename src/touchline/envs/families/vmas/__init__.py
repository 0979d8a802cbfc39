"""VMAS, a simulator of teams in the plane that steps its envs as tensors."""

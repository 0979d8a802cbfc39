"""What users bring from Stable-Baselines3 and its Zoo: names, keys and habits."""

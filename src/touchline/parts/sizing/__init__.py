"""Weighing a policy without building it, so that what cannot fit is refused beforehand."""

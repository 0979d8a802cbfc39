"""Networks that value each discrete action."""

"""What an algorithm declares, what the loop asks of it, and what it gets for nothing."""

"""What makes runs the same work."""

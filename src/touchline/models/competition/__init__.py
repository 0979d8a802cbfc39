"""Players that do not learn, the games between them, and their ratings."""

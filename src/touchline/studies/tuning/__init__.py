"""Search for better settings with Optuna. `search` is the whole of it, and calls the rest."""

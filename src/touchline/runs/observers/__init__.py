"""What watches a run: logs, the display, evaluation and callbacks."""

"""The replay of sequences: its `tracks` hold steps, and `windows` cut them into a `batch`."""

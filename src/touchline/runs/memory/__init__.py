"""What a run will need of memory, worked out beforehand. `docs/memory.md` gives the method."""

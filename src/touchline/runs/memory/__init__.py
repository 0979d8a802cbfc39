"""What a run will need of memory, worked out before it is allocated. `docs/memory.md` gives the method."""

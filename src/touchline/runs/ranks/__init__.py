"""One run on several processes, over torch.distributed. `docs/architecture.md` has the design."""

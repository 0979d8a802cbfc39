"""Datasets in the format of Minari. `docs/demonstrations.md` is the manual."""

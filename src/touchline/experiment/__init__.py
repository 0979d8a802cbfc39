"""One run: the loop, and all that watches it or comes out of it."""

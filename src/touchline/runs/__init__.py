"""One run: its spec, its loop, the observers around it, and its folder."""

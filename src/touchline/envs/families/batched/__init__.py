"""What the families of batched envs share: their factory, and one env of a batch by itself."""

"""Many envs behind one set of arrays, here or in workers."""

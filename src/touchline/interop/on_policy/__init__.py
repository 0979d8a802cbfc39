"""The command lines of the official MAPPO code, github.com/marlbenchmark/on-policy."""

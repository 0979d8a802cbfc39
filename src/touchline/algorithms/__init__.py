"""The algorithms, by the name that `--algo` takes."""

from touchline.algorithms.ppo import PPO
from touchline.algorithms.protocol import Algorithm
from touchline.errors import InputError

ALGORITHMS: dict[str, type[Algorithm]] = {"ppo": PPO}


def find_algorithm(name: str) -> type[Algorithm]:
    if name not in ALGORITHMS:
        raise InputError(f"The algorithm '{name}' is not supported. This version has: {', '.join(ALGORITHMS)}.")
    return ALGORITHMS[name]

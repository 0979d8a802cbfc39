"""The slice protocols, whose home is `adapters/protocol.py`."""

from touchline.envs.adapters.protocol import AnyEnv, MakeEnv
from touchline.envs.adapters.protocol import BatchedFactory as Batched

__all__ = ["AnyEnv", "Batched", "MakeEnv"]

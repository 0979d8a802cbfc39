"""The processes that share one run, and the sums and gatherings between them.

All ranks must make the same calls here, in the same order and with tensors of the same shapes.
With one rank every call returns at once, so that an algorithm need not tell the two cases apart.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.base.errors import RunError


class RankLost(RunError):
    """Another rank has died, has failed or cannot be reached."""


class Ranks:
    """This process's place in a run, and its links to the others.

    Attributes:
        rank: this process's number, from 0.
        count: how many there are.
        count_on_host: how many of them share this machine's cores and memory.
        joins_rollouts: all ranks learn from everyone's rollouts, in place of averaging gradients.
    """

    def __init__(self, rank: int = 0, count: int = 1, count_on_host: int = 1) -> None:
        self.rank = rank
        self.count = count
        self.count_on_host = count_on_host
        self.joins_rollouts = False
        self.disconnect()

    @property
    def is_first(self) -> bool:
        """Whether this is rank 0, which writes the run's folder."""
        return self.rank == 0

    @property
    def shards(self) -> int:
        """Into how many parts a minibatch is cut, one for each rank."""
        return 1 if self.joins_rollouts else self.count

    def total(self, numbers: Any) -> np.ndarray:
        """Return the sum over the ranks of a number or an array, in float64."""
        return self.gathered(np.asarray(numbers, np.float64)).sum(0)

    def any(self, is_so: Any) -> bool:
        """Tell whether something is so on any rank."""
        return bool(is_so) if self.count == 1 else bool(self.total(bool(is_so)))

    def of_first(self, array: Any) -> np.ndarray:
        """Return rank 0's array. The others pass one of the same shape and type."""
        own = np.array(array)
        if self.count > 1:
            self._wait(self._main.broadcast, _bytes_of(own), 0)
        return own

    def gathered(self, array: Any) -> np.ndarray:
        """Return every rank's array, as [rank, ...]."""
        own = np.array(array)
        everyones = np.empty((self.count, *own.shape), own.dtype)
        if self.count == 1 or not own.size:
            everyones[:] = own
            return everyones
        places = list(_bytes_of(everyones).view(self.count, -1))
        self._wait(lambda tensor: self._main.allgather([places], [tensor]), _bytes_of(own))
        return everyones

    def joined(self, columns: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return each column [row, ...] with all ranks' rows, in the order of the ranks."""
        if self.count == 1:
            return dict(columns)
        arrays = [column.contiguous().numpy(force=True) for column in columns.values()]
        packed = self.gathered(np.concatenate([_bytes_of(each).numpy() for each in arrays]))
        pieces = np.split(packed, np.cumsum([each.nbytes for each in arrays])[:-1], axis=1)
        joined = {}
        for (name, column), piece in zip(columns.items(), pieces, strict=True):
            whole = torch.empty(self.count * len(column), *column.shape[1:], dtype=column.dtype)
            _bytes_of(whole.numpy()).numpy()[:] = piece.reshape(-1)
            joined[name] = whole.to(column.device)
        return joined

    def add_up_in_update(self, vector: Tensor) -> Tensor:
        """Replace a vector on the network's device by its sum over the ranks, and return it.

        Updates have a link of their own, as they may run in a thread while the envs step.
        """
        self._wait(lambda tensor: self._updates.allreduce([tensor]), vector)
        return vector

    def connect(self, main: Any, updates: Any, explain: Callable[[Exception], Exception]) -> None:
        """Take two process groups. `explain` turns a failed exchange into the error to raise."""
        self._main = main
        self._updates = updates
        self._explain = explain

    def disconnect(self) -> None:
        """Close the links, which ends any wait of the other ranks."""
        self.connect(_Unconnected(), _Unconnected(), lambda error: error)

    def _wait(self, start: Callable[..., Any], tensor: Tensor, *arguments: Any) -> None:
        try:
            start(tensor, *arguments).wait()
        except RunError:
            raise
        except RuntimeError as error:
            failure = self._explain(error)
        else:
            return
        raise failure  # out here, it does not keep the failed exchange and its sockets alive


class _Unconnected:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise RunError("The ranks exchange nothing before training has begun, or after its end.")


def _bytes_of(array: np.ndarray) -> Tensor:
    """Return the memory of a dense array."""
    return torch.from_numpy(array.reshape(-1).view(np.uint8))


_current: ContextVar[Ranks] = ContextVar("ranks", default=Ranks())  # noqa: B039 (it never changes)


def current_ranks() -> Ranks:
    """Return the ranks of the run that is being built or trained. Elsewhere there is one."""
    return _current.get()


@contextmanager
def using_ranks(ranks: Ranks) -> Iterator[None]:
    """Have `current_ranks` return these."""
    token = _current.set(ranks)
    try:
        yield
    finally:
        _current.reset(token)


class Shard:
    """One rank's rows of a minibatch, for the statistics that are taken over all of it.

    Args:
        count: the ranks.
        add_up: returns a vector's sum over them. It may change the vector.
    """

    def __init__(self, count: int, add_up: Callable[[Tensor], Tensor]) -> None:
        self._count = count
        self._add_up = add_up
        self._rows: dict[int, tuple[Tensor, Tensor]] = {}  # held, a mask keeps its id

    def divisor(self, counted: Tensor) -> Tensor:
        """Return what turns a sum over these rows into this rank's term of a mean over ranks."""
        if id(counted) not in self._rows:
            self.totals(counted, [])
        return (self._rows[id(counted)][1].clamp(min=1) / self._count).float()

    def totals(self, counted: Tensor, columns: Sequence[Tensor]) -> Tensor:
        """Return all ranks' count of rows, and then the sum of each column, in float64."""
        weights = counted.detach().double()
        sums = [weights.sum(), *((column.detach() * weights).sum() for column in columns)]
        totals = self._add_up(torch.stack(sums))
        self._rows[id(counted)] = (counted, totals[0])
        return totals


_shard: ContextVar[Shard | None] = ContextVar("shard", default=None)
current_shard = _shard.get


@contextmanager
def as_a_shard(count: int, add_up: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Have `masked_mean` and `standardised` take in the rows of all `count` ranks."""
    token = _shard.set(Shard(count, add_up) if count > 1 else None)
    try:
        yield
    finally:
        _shard.reset(token)

"""The ranks that rank 0 starts on its own machine, with what they need of the user's objects."""

import signal
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import cloudpickle

from touchline.base.errors import InputError
from touchline.base.processes import Child, has_posix_calls
from touchline.runs.assembly.inputs import Inputs
from touchline.runs.identity.marks import objects_of
from touchline.runs.observers.callback_checks import runs_on_every_rank
from touchline.runs.ranks.places import LOOPBACK, Place
from touchline.runs.spec import RunSpec


class Followers:
    """Starts ranks 1 and up. They end with this process, and listen on loopback only."""

    def __init__(self, spec: RunSpec, callbacks: Sequence[Any]) -> None:
        if not has_posix_calls():
            raise InputError("--ranks needs Linux or macOS. Elsewhere, start them with torchrun.")
        self._count = spec.options.ranks or 1
        inputs = Inputs.of(spec, list(filter(runs_on_every_rank, callbacks)))
        inputs = replace(inputs, trust=spec.trusted)
        inputs.require_sendable()
        marks = spec.marks or objects_of(spec)
        self._folder = tempfile.TemporaryDirectory(prefix="touchline-ranks-")
        self._children = [Child("touchline.runs.ranks.follower") for _ in range(1, self._count)]
        pickled = cloudpickle.dumps((inputs, marks))
        for rank, child in enumerate(self._children, 1):
            child.send((self.place_of(rank), pickled))

    def place_of(self, rank: int) -> Place:
        """Return a rank's place. The ranks meet through a file, so no store listens on a port."""
        file = Path(self._folder.name, "store")
        return Place(rank, self._count, rank, self._count, LOOPBACK, file)

    def find_dead(self) -> str | None:
        """Say how a rank has died, if one has. One that was killed has made the others end."""
        codes = {rank: child.exit_code for rank, child in enumerate(self._children, 1)}
        dead = {rank: code for rank, code in codes.items() if code}
        if not dead:
            return None
        rank = min(dead, key=dead.__getitem__)
        return f"Rank {rank} {self._children[rank - 1].fate()}."

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        for child in self._children:
            if kind is not None:  # it may be waiting for this process, or stepping its envs
                child.signal(signal.SIGKILL)
        for child in self._children:
            child.close()
        self._folder.cleanup()

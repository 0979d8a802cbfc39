"""Brings the ranks together through a store, and tells them why one has left.

A store holds text by key. One may outlast a launch, so each launch has a prefix of its own.
"""

import json
import re
import secrets
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import psutil
import torch
import torch.distributed as dist

from touchline.base.errors import InputError, RunError
from touchline.base.processes import with_environment
from touchline.parts.ranks import RankLost, Ranks
from touchline.runs.ranks.places import Place

USUAL_TIMEOUT = 600.0
_SECONDS_BETWEEN_LOOKS = 0.01
_SECONDS_TO_ASK_THE_STORE = 2
_SECONDS_TO_DIE = 0.1  # after a process's sockets have closed
_FAILURE = "failure"


class Links:
    """One rank's ties to the others.

    Args:
        place: its own.
        timeout: the seconds that a rank waits for another, once all have started.
        find_dead: says how a rank has died, if the launcher knows of one.
    """

    def __init__(
        self,
        place: Place,
        timeout: float | None,
        find_dead: Callable[[], str | None] = lambda: None,
    ) -> None:
        self.place = place
        self.timeout = timeout or USUAL_TIMEOUT
        self.ranks = Ranks(place.rank, place.count, place.count_on_host)
        self._find_dead = find_dead
        self._store: Any = None  # of this launch

    def invite(self, invitation: dict[str, Any]) -> None:
        """As rank 0, give the others the invitation, and wait until all have set up."""
        shared = self._open_store()
        launch = secrets.token_hex(8)
        self._store = dist.PrefixStore(launch, shared)
        answer = json.dumps({"launch": launch, "invitation": invitation})
        awaited = set(range(1, self.place.count))
        answered = set()

        def have_all_come() -> bool:
            for rank in sorted(awaited):
                if self._store.check([f"ready/{rank}"]):
                    awaited.remove(rank)
                elif shared.check([f"asks/{rank}"]):
                    question = shared.get(f"asks/{rank}").decode()
                    if question not in answered:
                        answered.add(question)
                        shared.set(f"answers/{question}", answer)
            return not awaited

        self._wait_until(have_all_come, lambda: f"Ranks {sorted(awaited)} did not join the run")
        self._store.set("go", "")

    def await_invitation(self) -> dict[str, Any]:
        """As any other rank, return what rank 0 has to say about the run."""
        shared = self._open_store()
        question = secrets.token_hex(8)
        shared.set(f"asks/{self.place.rank}", question)
        key = f"answers/{question}"
        self._wait_until(lambda: shared.check([key]), lambda: "Rank 0 did not start the run")
        answer = json.loads(shared.get(key))
        self._store = dist.PrefixStore(answer["launch"], shared)
        return answer["invitation"]

    def accept(self) -> None:
        """Say that this rank has set up, and wait until all have."""
        self._store.set(f"ready/{self.place.rank}", "")
        self._wait_until(lambda: self._store.check(["go"]), lambda: "Not all ranks joined the run")

    def connect(self, has_gpu: bool) -> None:
        """Make the process groups. Gradients on GPUs go through NCCL, and all else through gloo."""
        variables = {}
        if self.place.address is not None:
            interface = _interface_of(self.place.address)
            variables = {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": interface}
        try:
            with with_environment(**variables):
                main = self._gloo_group("main")
                updates = self._nccl_group() if has_gpu else self._gloo_group("updates")
        except RuntimeError as error:
            raise self._explain(error) from None
        self.ranks.connect(main, updates, self._explain)

    def leave(self, error: BaseException | None = None) -> None:
        """Close the links. An `error` that began here is left for the others to report."""
        if error is not None and self._store is not None and not isinstance(error, _Reported):
            is_foreseen = isinstance(error, InputError | RunError)
            text = str(error) if is_foreseen else "".join(traceback.format_exception(error))
            note = {
                "rank": self.place.rank,
                "text": text,
                "is_input": isinstance(error, InputError),
                "is_lost": isinstance(error, RankLost),
            }
            _briefly(lambda: self._store.compare_set(_FAILURE, "", json.dumps(note)))
        self.ranks.disconnect()

    def _open_store(self) -> Any:
        if self.place.meeting_file is not None:
            return dist.FileStore(str(self.place.meeting_file), -1)
        try:
            patience = timedelta(seconds=self._seconds_to_start())
            store, _, _ = next(dist.rendezvous("env://", timeout=patience))
        except (RuntimeError, ValueError) as error:
            raise RankLost(f"Cannot reach the launcher's store: {error}") from None
        return dist.PrefixStore("touchline", store)

    def _gloo_group(self, name: str) -> Any:
        store = dist.PrefixStore(name, self._store)
        timeout = timedelta(seconds=self.timeout)
        return dist.ProcessGroupGloo(store, self.place.rank, self.place.count, timeout)

    def _nccl_group(self) -> Any:
        if not dist.is_nccl_available():
            raise InputError("Ranks on GPUs need a torch with NCCL. Use --device cpu.")
        options: Any = dist.ProcessGroupNCCL.Options()
        options._timeout = timedelta(seconds=self.timeout)
        store = dist.PrefixStore("updates", self._store)
        group: Any = dist.ProcessGroupNCCL(store, self.place.rank, self.place.count, options)
        # NCCL opens its sockets at the first exchange, which must see the chosen interface.
        group.allreduce([torch.zeros(1).to("cuda")]).wait()
        return group

    def _seconds_to_start(self) -> float:
        """Imports and envs can be slow, and an earlier launch may have to time out first."""
        return USUAL_TIMEOUT + self.timeout

    def _wait_until(self, is_so: Callable[[], bool], fault: Callable[[], str]) -> None:
        deadline = time.monotonic() + self._seconds_to_start()
        try:
            while not is_so():
                has_failed = self._store is not None and self._store.check([_FAILURE])
                if has_failed or self._find_dead():
                    raise self._explain(None)
                if time.monotonic() > deadline:
                    raise RankLost(f"{fault()} within {self._seconds_to_start():g} s.")
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        except dist.DistError as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception | None) -> Exception:
        """Return the error to raise: what another rank left as its cause, or what is known here."""
        store = self._store
        note = _briefly(lambda: store.check([_FAILURE]) and json.loads(store.get(_FAILURE)))
        if note and not note["is_lost"]:
            kind = _ReportedInput if note["is_input"] else _ReportedFailure
            return kind(f"On rank {note['rank']}: {note['text']}")
        time.sleep(_SECONDS_TO_DIE)
        if dead := self._find_dead():
            return RankLost(dead)
        if "timed out" in str(error).lower():
            return RankLost(
                f"Rank {self.place.rank} had no answer from another within {self.timeout:g} s. "
                "That one hangs or cannot be reached, or needs a longer --rank-timeout."
            )
        # gloo puts its own source file before the fault, and general advice after it.
        fault = re.sub(r"^\[.*?\] |\. .*", "", str(error or "it did not join"), flags=re.DOTALL)
        return RankLost(f"Rank {self.place.rank} has lost another rank: {fault}.")


class _Reported:
    """Marks an error that began on another rank."""


class _ReportedInput(InputError, _Reported):
    pass


class _ReportedFailure(RunError, _Reported):
    pass


def _interface_of(address: str) -> str:
    for name, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            return name
    raise RunError(f"No network interface of this machine has the address {address}.")


def _briefly(ask: Callable[[], Any]) -> Any:
    """Return the store's answer, or None if it is gone or behind a dead link."""
    answers = []

    def try_asking() -> None:
        with suppress(Exception):
            answers.append(ask())

    thread = threading.Thread(target=try_asking, daemon=True)
    thread.start()
    thread.join(_SECONDS_TO_ASK_THE_STORE)
    return answers[0] if answers else None

"""Runs jobs on this machine. Each slot is a process that stays, so that torch is imported once."""

from multiprocessing.connection import wait
from typing import Any

import cloudpickle

from touchline.studies.runners.job_process import JobProcess, start_job_process
from touchline.studies.runners.jobs import Job, Result


class LocalRunner:
    def __init__(self, slots: int, cores_each: int) -> None:
        self.slots = slots
        self._environment = dict.fromkeys(
            ("TOUCHLINE_CORES", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(cores_each)
        )
        self._idle: list[JobProcess] = []
        self._busy: dict[JobProcess, Any] = {}
        self._is_interrupted = False

    def submit(self, key: Any, job: Job) -> None:
        message = cloudpickle.dumps(job)
        child = self._idle.pop() if self._idle else start_job_process(self._environment)
        self._busy[child] = key
        child.send(message)

    def collect(self, seconds: float) -> list[tuple[Any, Result]]:
        ready, ended = wait([child.connection for child in self._busy], seconds), []
        for child in [child for child in self._busy if child.connection in ready]:
            try:
                result = child.connection.recv()
            except (EOFError, ConnectionError):
                result = Result(
                    "interrupted" if self._is_interrupted else "failed",
                    f"Its process {child.fate()}.",
                    cause="its process",
                )
            if (
                result.status == "interrupted" or result.cause != "the run"
            ):  # the next job must not inherit that
                child.close()
            else:
                self._idle.append(child)
            ended.append((self._busy.pop(child), result))
        return ended

    def interrupt(self) -> None:
        self._is_interrupted = True
        for child in self._busy:
            child.interrupt()

    def close(self) -> None:
        for child in self._busy:
            child.kill()
        for child in (*self._idle, *self._busy):
            child.close()

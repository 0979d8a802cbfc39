"""Run jobs on this machine. Each slot is a process that stays, so that torch is imported once."""

from multiprocessing.connection import wait
from typing import Any

import cloudpickle

from touchline.studies.runners.job_process import JobProcess, start_job_process
from touchline.studies.runners.jobs import Job, Result

_LIMITS_ON_CORES = ("TOUCHLINE_CORES", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class LocalRunner:
    """A `Runner` with up to `slots` processes, each of which uses `cores_each` cores."""

    def __init__(self, slots: int, cores_each: int) -> None:
        self.slots = slots
        self._environment = dict.fromkeys(_LIMITS_ON_CORES, str(cores_each))
        self._idle: list[JobProcess] = []
        self._busy: dict[JobProcess, Any] = {}  # with the key of each one's job
        self._is_interrupted = False

    def submit(self, key: Any, job: Job) -> None:
        """Send a job to an idle process, or to a new one."""
        message = cloudpickle.dumps(job)
        process = self._idle.pop() if self._idle else start_job_process(self._environment)
        self._busy[process] = key
        process.send(message)

    def collect(self, seconds: float) -> list[tuple[Any, Result]]:
        """Wait at most that long for jobs to end, and return their keys and results."""
        processes = {process.connection: process for process in self._busy}
        ready = wait(list(processes), seconds)
        ended = []
        for connection, process in processes.items():
            if connection not in ready:
                continue
            result = self._receive(process)
            if result.status == "interrupted" or result.cause != "the run":
                process.close()  # the next job must not inherit its state
            else:
                self._idle.append(process)
            ended.append((self._busy.pop(process), result))
        return ended

    def interrupt(self) -> None:
        """Ask the jobs to save and stop."""
        self._is_interrupted = True
        for process in self._busy:
            process.interrupt()

    def close(self) -> None:
        """End all processes."""
        for process in self._busy:
            process.kill()
        for process in (*self._idle, *self._busy):
            process.close()

    def _receive(self, process: JobProcess) -> Result:
        try:
            return process.connection.recv()
        except (EOFError, ConnectionError):
            status = "interrupted" if self._is_interrupted else "failed"
            return Result(status, f"Its process {process.fate()}.", cause="its process")

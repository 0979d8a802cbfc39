"""A set of runs that can be asked for again: the finished ones are skipped, and the broken ones resumed."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock
from rich.console import Console
from rich.progress import track

from touchline.base.errors import InputError
from touchline.models.locating import CHECKPOINTS, checkpoints_in
from touchline.runs.assembly.checks import check_before_starting
from touchline.runs.identity.work import Identity, objects_of
from touchline.runs.memory.forecast import require_room_together
from touchline.runs.resuming import is_finished
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec, settings_in
from touchline.runs.storage.record import RECORD, read_record
from touchline.runs.storage.run_folder import RunFolder, create_for, read_summary
from touchline.runs.warm_start import with_warm_start
from touchline.studies.options import Resources
from touchline.studies.runners.jobs import Job, Result, RunJob, claim
from touchline.studies.runners.scheduling import carry_out, check_resources, local_slots, on_the_cpu

_WAITING = Result("waiting")

logger = logging.getLogger("touchline")


@dataclass
class Point:
    spec: RunSpec
    varied: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    result: Result = _WAITING

    def __str__(self) -> str:
        varied = "".join(f" {key}={value}" for key, value in self.varied.items())
        name = f" {self.spec.options.name}" if self.spec.options.name else ""
        return f"{self.spec.algo} {self.spec.recipe().name}{name}{varied} seed {self.spec.options.seed}"


class Sweep:
    def __init__(self, points: Sequence[Point], resources: Resources, is_verbose: bool) -> None:
        check_resources(resources, points[0].spec.options.device)
        self._resources = resources
        for point in points:
            check_before_starting(on_the_cpu(point.spec))
            point.spec = with_warm_start(point.spec)[0]
        self._points = {
            (Identity.of(point.spec).key, point.spec.options.seed): point for point in points
        }
        if len(self._points) < len(points):
            raise InputError(
                "Two of the sweep's runs would be the same. Give each algorithm, env, value and seed once."
            )
        self._log_folder, self._is_verbose = points[0].spec.options.log_folder, is_verbose
        self._passed_over: set[Path] = set()
        self._find_earlier_runs()

    @property
    def has_failures(self) -> bool:
        return any(point.result.status == "failed" for point in self._points.values())

    def run(self, stop_request: StopRequest, draws_bar: bool = False) -> None:
        if self._resources.ray is None:
            specs = [
                point.spec for point in self._points.values() if point.result.status != "skipped"
            ]
            require_room_together(specs[: local_slots(self._resources)])
        self._claim_folders()
        due = [point for point in self._points.values() if point.result.status != "skipped"]
        if not due:
            return

        def job_for(point: Point) -> tuple[Point, Job]:
            assert point.folder is not None
            return point, RunJob(
                point.folder.resolve(), point.spec, is_remote=self._resources.ray is not None
            )

        if self._is_verbose:
            print(
                f"Sweeping {len(due)} of {len(self._points)} runs into {self._log_folder}",
                flush=True,
            )
        jobs = map(job_for, due)
        ended = carry_out(lambda: next(jobs, None), self._resources, stop_request)
        bar = (
            track(ended, "Runs", len(due), console=Console(force_terminal=True))
            if draws_bar
            else ended
        )
        for count, (point, result) in enumerate(bar, start=1):
            point.result = result
            if self._is_verbose:
                print(
                    f"[{count}/{len(due)}] {point}: {result.status} {_score(point)}".rstrip(" -"),
                    flush=True,
                )

    def table(self) -> str:
        points = self._points.values()
        rows = [("run", "status", "score", "folder")]
        rows += [
            (str(point), point.result.status, _score(point), str(point.folder or "-"))
            for point in points
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        lines += [
            f"{point}: {point.result.error}" for point in points if point.result.status == "failed"
        ]
        counts = Counter(point.result.status for point in points)
        return "\n".join(
            [*lines, ", ".join(f"{count} {status}" for status, count in counts.items())]
        )

    def _claim_folders(self) -> None:
        self._log_folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._log_folder / ".sweep.lock"):
            self._find_earlier_runs()  # another sweep may have just begun
            for point in self._points.values():
                point.folder = point.folder or create_for(point.spec)
                if point.result.status == "skipped":
                    continue
                if not _has_begun(
                    point.folder
                ):  # it has nothing to lose, so it takes today's options
                    with suppress(InputError), RunFolder(point.folder):
                        if first := checkpoints_in(point.folder).get(0):
                            first.unlink()
                        claim(point.spec, point.folder, objects_of(point.spec))
                elif kept := _kept_options(point.spec, point.folder):
                    logger.warning(
                        "%s goes on with the %s that it began with.", point.folder, ", ".join(kept)
                    )

    def _find_earlier_runs(self) -> None:
        for algo in {point.spec.algo for point in self._points.values()}:
            for folder in sorted(
                path.parent for path in (self._log_folder / algo).glob(f"*/{RECORD}")
            ):
                try:
                    self._consider(folder)
                except (InputError, LookupError) as error:
                    self._pass_over(folder, str(error))

    def _consider(self, folder: Path) -> None:
        record = read_record(folder)
        identity = Identity.recorded(folder, record, settings_in(folder, record).to_data())
        point = self._points.get((identity.key, record["seed"]))
        if point is None or point.result.status == "skipped":
            return
        if identity.env.contradicts(Identity.of(point.spec).env):
            self._pass_over(folder, f"{identity.env.label} was registered otherwise then.")
            return
        point.folder = folder
        if is_finished(folder):
            point.result = Result("skipped")

    def _pass_over(self, folder: Path, reason: str) -> None:
        if folder not in self._passed_over:
            self._passed_over.add(folder)
            logger.warning("%s does not count as a run of this sweep: %s", folder, reason)


def _has_begun(folder: Path) -> bool:
    """Whether it holds more than the checkpoint of step 0."""
    saved = {*folder.glob(f"{CHECKPOINTS}/[!.]*"), *folder.glob("*model.safetensors")}
    return bool(saved - {checkpoints_in(folder).get(0)} or read_summary(folder).get("steps"))


def _kept_options(spec: RunSpec, folder: Path) -> list[str]:
    asked = spec.options.model_dump(
        include={"device", "compile", "num_threads", "workers"}, exclude_defaults=True
    )
    return [
        name for name, value in asked.items() if read_record(folder)["options"].get(name) != value
    ]


def _score(point: Point) -> str:
    last = read_summary(point.folder).get("last_evaluation") if point.folder else None
    return (
        f"{last['mean_reward']:.2f}"
        if last and point.result.status in ("finished", "skipped")
        else "-"
    )

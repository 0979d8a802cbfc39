"""A set of runs that can be asked for again: finished ones are skipped, and broken ones resumed."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import track

from touchline.base.streams import say
from touchline.runs.assembly.checks import check_before_starting
from touchline.runs.assembly.inputs import Inputs
from touchline.runs.memory.forecast import require_room_together
from touchline.runs.signals import StopRequest
from touchline.runs.warm_start import with_warm_start
from touchline.studies.results import SweepResult
from touchline.studies.runners.jobs import Job, Result, RunJob
from touchline.studies.runners.resources import check_resources, local_slots, on_the_cpu
from touchline.studies.runners.scheduling import carry_out
from touchline.studies.sweeps.grid import Point, SweepPlan
from touchline.studies.sweeps.ledger import Ledger, Slot


class Sweep:
    """Trains a run for each point. Making it checks them all, and writes nothing."""

    def __init__(self, plan: SweepPlan) -> None:
        self._options = plan.points[0].spec.options  # all but the seed are the same in every run
        self._callbacks = plan.callbacks
        self._resources = plan.resources
        check_resources(plan.resources, self._options.device)
        for point in plan.points:
            check_before_starting(on_the_cpu(point.spec), plan.callbacks)
        one_of_each = {(each.spec.algo, id(each.spec.env)): each.spec for each in plan.points}
        for spec in one_of_each.values():
            Inputs.of(spec, plan.callbacks).require_sendable()
        started = [Point(with_warm_start(each.spec)[0], each.values) for each in plan.points]
        self._ledger = Ledger(started, plan.callbacks)

    def run(self, stop_request: StopRequest, dry_run: bool = False) -> SweepResult:
        """Train the runs that are due, until all have ended or a signal comes, and print the table.

        A dry run only finds out which are due. A quiet sweep prints the table if a run has failed.
        """
        if not dry_run:
            self._train(stop_request)
        result = SweepResult([slot.outcome() for slot in self._ledger.slots])
        if self._options.verbose > 0 or result.failed:
            say(str(result))
        return result

    def _train(self, stop_request: StopRequest) -> None:
        ledger = self._ledger
        if self._resources.ray is None:
            at_once = ledger.due[: local_slots(self._resources)]
            require_room_together([slot.spec for slot in at_once])
        ledger.claim_folders()
        due = ledger.due
        if not due:
            return
        self._say(f"Sweeping {len(due)} of {len(ledger.slots)} runs into {ledger.log_folder}")
        for count, (slot, result) in enumerate(self._results(due, stop_request), start=1):
            slot.status = result.status
            slot.error = result.error
            run = slot.outcome()
            score = "" if run.score is None else f" {run.score:.2f}"
            wins = "" if run.win_rate is None else f", wins {run.win_rate:.0%}"
            self._say(f"[{count}/{len(due)}] {run}: {run.status}{score}{wins}")

    def _results(self, due: list[Slot], stop_request: StopRequest) -> Iterable[tuple[Slot, Result]]:
        jobs = self._jobs(due)
        results = carry_out(lambda: next(jobs, None), self._resources, stop_request)
        if not self._options.progress:
            return results
        # In a notebook, Rich's own display would need ipywidgets.
        console = Console(force_terminal=True, force_jupyter=False)
        # It is drawn only when a run ends, as a log or a notebook keeps every drawing.
        return track(results, "Runs", len(due), console=console, auto_refresh=False)

    def _jobs(self, due: list[Slot]) -> Iterator[tuple[Slot, Job]]:
        is_remote = self._resources.ray is not None
        for slot in due:
            assert slot.folder is not None
            yield slot, RunJob.of(slot.spec, slot.folder, self._callbacks, is_remote)

    def _say(self, line: str) -> None:
        if self._options.verbose > 0:
            say(line)

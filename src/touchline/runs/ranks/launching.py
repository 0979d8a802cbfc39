"""Starts a run's ranks, or joins those that a launcher has started."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from touchline.base.errors import InputError
from touchline.base.processes import usable_cores, with_environment
from touchline.models.locating import checkpoints_in
from touchline.parts.hardware import choose_device
from touchline.runs.assembly.inputs import Inputs
from touchline.runs.assembly.recorded import recorded_spec
from touchline.runs.options import RunOptions
from touchline.runs.ranks.checks import check_for_ranks
from touchline.runs.ranks.choices import device_for
from touchline.runs.ranks.links import Links
from touchline.runs.ranks.local import Followers
from touchline.runs.ranks.places import Place
from touchline.runs.ranks.training import RankTraining
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec
from touchline.runs.storage.checkpoints import part_folder, ranks_in, state_in
from touchline.runs.storage.record import RECORD
from touchline.runs.storage.run_folder import RunFolder
from touchline.runs.training import Training
from touchline.runs.training.setup import Reopened


def lead(
    spec: RunSpec,
    callbacks: Sequence[Any] = (),
    reopened: Reopened | None = None,
    stop_request: StopRequest | None = None,
    place: Place | None = None,
    command: str | None = None,
) -> Training:
    """Set up a run in this process, as its only rank or as its first.

    Without a `place` from a launcher, this starts any other ranks on this machine. `command` is
    what a launcher's restart knows the run by.
    """
    check_for_ranks(spec)
    if (spec.options.ranks or 1) == 1:
        return Training(spec, callbacks, reopened, stop_request, command=command)
    with ExitStack() as on_failure:
        launch = on_failure.enter_context(ExitStack())
        if place is None:
            followers = launch.enter_context(Followers(spec, callbacks))
            links = Links(followers.place_of(0), spec.options.rank_timeout, followers.find_dead)
        else:
            links = Links(place, spec.options.rank_timeout)
        spec = spec.with_options(device=device_for(spec.options.device, links.place))
        cores = max(usable_cores() // links.place.count_on_host, 1)
        if reopened and reopened.saved and ranks_in(reopened.saved) != links.place.count:
            spec = _within(spec, cores)
        with with_environment(TOUCHLINE_CORES=str(cores)):
            training = RankTraining(spec, callbacks, reopened, stop_request, links, launch, command)
        on_failure.pop_all()
    return training


def follow(
    place: Place,
    callbacks: Sequence[Any],
    stop_request: StopRequest | None = None,
    *,
    trust: tuple[str, ...],
    command: str | None = None,
    trained_model: Any = None,
    marks: dict[str, Any] | None = None,
    **objects: Any,
) -> Training:
    """Set up a rank after the first, from the folder that rank 0 names.

    `objects` stand in for what the record cannot name, as in `recorded_spec`. A `command` must be
    that of rank 0.
    """
    links = Links(place, None)
    invitation = links.await_invitation()
    try:
        with ExitStack() as on_failure:
            path = Path(invitation["path"])
            _require_same_run(path, place, command, invitation["command"])
            spec = replace(
                _spec_in(invitation, place, trust, objects),
                trained_model=trained_model,
                marks=marks,
            )
            links.timeout = spec.options.rank_timeout or links.timeout
            own = part_folder(path, place.rank, place.count)
            own.mkdir(parents=True, exist_ok=True)
            folder = on_failure.enter_context(RunFolder(path, links.timeout, locked=own))
            saved = _saved_for(place, path, invitation["steps"], spec)
            reopened = Reopened(folder, saved, None)
            training = RankTraining(spec, callbacks, reopened, stop_request, links, ExitStack())
            on_failure.pop_all()
    except BaseException as error:
        links.leave(error)
        raise
    return training


def follow_with(
    place: Place, inputs: Inputs, marks: dict[str, Any], stop_request: StopRequest | None = None
) -> Training:
    """Do as `follow` does, in a process that was handed the user's objects."""
    return follow(place, stop_request=stop_request, marks=marks, **inputs.for_reopening())


def _require_same_run(path: Path, place: Place, command: str | None, firsts: str | None) -> None:
    if not (path / RECORD).exists():
        raise InputError(
            f"Rank {place.rank} cannot see {path}. All ranks need the log folder on a shared file "
            "system, at the same path."
        )
    if command is not None and command != firsts:
        raise InputError(
            f"Rank {place.rank} was given another algorithm, env, seed or settings than rank 0. "
            "All ranks make one run, so give each the same command."
        )


def _spec_in(
    invitation: dict[str, Any], place: Place, trust: tuple[str, ...], objects: dict[str, Any]
) -> RunSpec:
    """Return the run's spec, with the options and the length that rank 0 has today."""
    spec = recorded_spec(Path(invitation["path"]), trust, **objects)
    options = invitation["options"] | {
        "trust": trust,
        "trained_agent": spec.options.trained_agent,
        "device": device_for(invitation["options"]["device"], place),
        "verbose": 0,
        "progress": False,
        "track": False,
    }
    spec = replace(spec, options=RunOptions.checked(options))
    if invitation["n_timesteps"] != spec.settings.run.n_timesteps:
        spec = spec.with_settings({"n_timesteps": invitation["n_timesteps"]}, "-n")
    return spec


def _saved_for(place: Place, path: Path, steps: int | None, spec: RunSpec) -> dict[str, Any] | None:
    """Return the rank's part of the checkpoint, or rank 0's if there were other ranks then."""
    if steps is None:
        return None
    device = choose_device(spec.options.device)
    first = state_in(checkpoints_in(path)[steps], device)
    if ranks_in(first) != place.count:
        return first
    own = state_in(checkpoints_in(part_folder(path, place.rank, place.count))[steps], device)
    # A kill may have fallen between two saves at one step, which differ only in these.
    own["pending"] = first["pending"]
    own["loop"]["finished"] = first["loop"]["finished"]
    own["n_timesteps"] = first["n_timesteps"]
    own["observers"]["evaluator"] = first["observers"].get("evaluator")
    return own


def _within(spec: RunSpec, cores: int) -> RunSpec:
    """Lower the recorded threads and workers to a rank's cores."""
    recorded = {key: getattr(spec.options, key) for key in ("num_threads", "workers")}
    return spec.with_options(**{key: x and min(x, cores) for key, x in recorded.items()})

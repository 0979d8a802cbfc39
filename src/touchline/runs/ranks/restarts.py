"""Finds a launcher's run again when that restarts its command, so that the run resumes."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from touchline.base.errors import InputError
from touchline.runs.ranks.launching import follow, lead
from touchline.runs.ranks.places import is_restart, launch_name, launched_place
from touchline.runs.resuming import is_finished, reopen
from touchline.runs.spec import RunSpec
from touchline.runs.storage.record import read_notes
from touchline.runs.storage.run_folder import folder_name, numbered_runs
from touchline.runs.training import Training

_times_asked: Counter[str] = Counter()  # a script may ask for the same run twice


def start(spec: RunSpec, callbacks: Sequence[Any], has_seed: bool) -> Training:
    """Set up a new run, or this process's rank of one. Under torchrun it may have begun already.

    Unless it `has_seed`, the spec's was drawn, and differs at each start and on each rank.
    """
    place = launched_place(spec.options.ranks)
    if place is None:
        return lead(spec, callbacks)
    command = _digest_of(spec, has_seed)
    objects: dict[str, Any] = {
        "env": spec.env,
        "eval_env": spec.eval_env,
        "trained_model": spec.trained_model,
    }
    if place.rank > 0:
        return follow(place, callbacks, trust=spec.trusted, command=command, **objects)
    earlier = _begun_by(command, spec)
    if earlier is None:
        return lead(spec, callbacks, place=place, command=command)
    options = spec.options.model_dump(include={"ranks", "verbose", "progress"})
    return reopen(
        earlier, trust=spec.trusted, callbacks=callbacks, command=command, **objects, **options
    )


def _digest_of(spec: RunSpec, has_seed: bool) -> str:
    identity = spec.identity() | ({} if has_seed else {"seed": None})
    facts = [launch_name(), spec.options.name, identity, spec.settings.to_data()]
    digest = hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()[:16]
    _times_asked[digest] += 1
    return f"{digest}-{_times_asked[digest]}"


def _begun_by(command: str, spec: RunSpec) -> Path | None:
    """Return the newest run of this command, if this start is to go on with it.

    torchrun does not count a restart that a node's coming or going has caused. So a launch that has
    a name also takes up its unfinished run.
    """
    runs = numbered_runs(spec.options.log_folder / spec.label, folder_name(spec.recipe().name))
    for _, path in sorted(runs.items(), reverse=True):
        with suppress(InputError):  # another run's folder may be damaged, or only just made
            if read_notes(path).get("command") == command:
                goes_on = is_restart() or (launch_name() is not None and not is_finished(path))
                return path if goes_on else None
    return None

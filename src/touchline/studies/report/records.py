"""What the report knows of one run, read from Touchline's folder or the Zoo's.

Only data is read. No module that a run names is imported, so the report needs no trust.
"""

import csv
import json
import os
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from touchline.algorithms import ALGORITHMS
from touchline.base.errors import InputError
from touchline.interop.sb3.archive import Sb3Zip
from touchline.interop.sb3.zoo_folder import ZooFolder
from touchline.runs.competition.ladder import Rung, read_ladder
from touchline.runs.identity.work import Identity
from touchline.runs.importing import ZOO_FACTS
from touchline.runs.spec import CONFIG
from touchline.runs.storage.record import RECORD, read_record
from touchline.runs.storage.run_folder import FORMAT_VERSION
from touchline.settings.entries import Entry, sole_entry
from touchline.settings.resolve import resolve_quietly
from touchline.studies.history import HISTORY, TRIAL_LOCK, History
from touchline.studies.report.curves import Curve, read_curves, score_sources

_SUMMARY = "summary.json"
_SIGNS_OF_DAMAGE = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    RecursionError,
    zipfile.BadZipFile,
    csv.Error,
)


@dataclass(frozen=True)
class Record:
    """The facts and the curves of one run."""

    path: Path
    program: str  # Touchline or Zoo
    algo: str
    env: str
    seed: int | None
    status: str
    steps: int
    seconds: float | None
    settings: dict[str, Any]
    curves: dict[str, Curve]  # by their kind, as in `Curves`
    recent_reward: float | None  # the mean of its last training episodes
    is_exact: bool = True
    identity: Identity | None = None  # the Zoo's runs have only an env id and settings
    info: dict[str, float] = field(default_factory=dict)  # the last `eval/NAME`, `rollout/NAME`
    ladder: list[Rung] = field(default_factory=list)  # the ratings of self-play

    @property
    def name(self) -> str | None:
        """The label that the user gave the run."""
        return self.identity.name if self.identity else None

    @property
    def last_evaluation(self) -> float | None:
        """The mean reward of the run's last evaluation."""
        if "evaluation" not in self.curves:
            return None
        return float(self.curves["evaluation"].y[-1])


@dataclass
class Findings:
    """The runs and studies in some folders, and a remark on each that could not be read."""

    runs: list[Record] = field(default_factory=list)
    studies: list[History] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def read_folders(folders: Sequence[Path]) -> Findings:
    """Read every run and study in or below the folders, each once."""
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"There is no folder at {folder}.")
    paths = {path.resolve(): path for folder in folders for path in _runs_and_studies(folder)}
    found = Findings()
    for path in paths.values():
        try:
            if (path / HISTORY).exists():
                found.studies.append(History.read(path))
            elif (path / _SUMMARY).exists():
                found.runs.append(_read_our_run(path))
            else:
                found.runs.append(_read_zoo_run(path))
        except _SIGNS_OF_DAMAGE as error:
            reason = error if isinstance(error, InputError) else repr(error)
            found.unreadable.append(f"{path} was left out: {reason}")
    return found


def _runs_and_studies(root: Path) -> Iterator[Path]:
    for name, children, files in os.walk(root):
        folder = Path(name)
        children.sort()
        is_ours = any(file in files for file in (HISTORY, RECORD, _SUMMARY))
        if TRIAL_LOCK in files and folder != root:
            children.clear()  # a trial appears in its study's history
        elif is_ours or ZooFolder.around(folder) is not None:
            children.clear()
            yield folder


def _read_our_run(path: Path) -> Record:
    summary = json.loads((path / _SUMMARY).read_bytes())
    version = summary["format_version"]
    if version != FORMAT_VERSION:
        raise InputError(f"it is in format {version}, and this version reads {FORMAT_VERSION}")
    if summary["status"] == "imported":
        if not (path / ZOO_FACTS).exists():
            raise InputError("it is a model without a run's logs")
        return _zoo_record(path, summary | json.loads((path / ZOO_FACTS).read_bytes()))

    algo = summary["algo"]
    env = summary["env"]
    identity = None
    settings = {}
    if (path / RECORD).exists():
        stored = read_record(path)
        settings = _with_defaults(algo, stored["settings"])
        identity = Identity.recorded(path, stored, settings)
        settings = settings | {"trained_agent": identity.trained_agent}
        if not identity.source["id"]:
            env = identity.env.label
    elif (path / CONFIG).exists():
        settings = _with_defaults(algo, sole_entry(path / CONFIG).values)
    settings = settings | {"policy": settings.get("policy") or summary.get("policy")}

    logged = dict(summary.get("log_info") or {})
    sides, sides_rewards = _sides_in(summary)
    curves = read_curves(path, summary["steps"], settings, score_sources(sides, list(logged)))
    # The summary has the means of `log_info`, over the run's own window.
    last = {
        name: mean for name, mean in curves.last.items() if name.partition("/")[2] not in logged
    }
    if ladder := read_ladder(path):
        points = np.array([(rung.steps, rung.rating) for rung in ladder])
        curves.by_kind["eval/rating"] = Curve(*points.T)
        last = {"eval/rating": ladder[-1].rating} | last
    return Record(
        path=path,
        program="Touchline",
        algo=algo,
        env=env,
        seed=summary["seed"],
        status=summary["status"],
        steps=summary["steps"],
        seconds=summary.get("wall_seconds"),
        settings=settings,
        curves=curves.by_kind,
        recent_reward=curves.recent_reward,
        is_exact=summary.get("exact", True),
        identity=identity,
        info=last | sides_rewards | _info_columns(logged),
        ladder=ladder,
    )


def _sides_in(summary: dict[str, Any]) -> tuple[list[str], dict[str, float]]:
    """Return a run's sides, and the columns of their rewards that only its summary has.

    A run of 0.1.0 names no sides, and keeps each role's reward for its last evaluation alone.
    """
    if "sides" in summary:
        return summary["sides"], {}
    by_role = (summary.get("last_evaluation") or {}).get("mean_reward_by_role", {})
    columns = {f"eval/mean_reward/{role}": float(mean) for role, mean in by_role.items()}
    return ["player"] if summary["env"].startswith("football/") else [], columns


def _info_columns(logged: dict[str, Any]) -> dict[str, float]:
    return {
        f"{source}/{key}": float(means[source])
        for key, means in logged.items()
        for source in ("eval", "rollout")
        if means[source] is not None
    }


def _read_zoo_run(path: Path) -> Record:
    zoo = ZooFolder.around(path)
    if zoo is None:
        raise InputError("it has not begun to train")
    steps = 0
    if zoo.final_model.exists():
        steps = int(Sb3Zip(zoo.final_model).data["num_timesteps"])
    return _zoo_record(path, zoo.arguments | {"steps": steps, "settings": zoo.settings})


def _zoo_record(path: Path, facts: dict[str, Any]) -> Record:
    settings = _with_defaults(facts["algo"], facts["settings"])
    settings["trained_agent"] = facts.get("trained_agent") or None
    # The Zoo also saves its model after Ctrl-C, so only the count tells whether it finished.
    is_finished = facts["steps"] >= float(facts["settings"]["n_timesteps"])
    curves = read_curves(path, facts["steps"], settings, score_sources(sides=()))
    by_time = curves.by_kind.get("seconds")
    return Record(
        path=path,
        program="Zoo",
        algo=facts["algo"],
        env=facts["env"],
        seed=facts.get("seed"),
        status="finished" if is_finished else "interrupted",
        steps=facts["steps"],
        seconds=None if by_time is None else float(by_time.x[-1]),
        settings=settings,
        curves=curves.by_kind,
        recent_reward=curves.recent_reward,
        info=curves.last,
    )


def _with_defaults(algo: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Spell out a built-in algorithm's defaults, so that equal settings look equal.

    A user's algorithm is not asked, as its class may have changed. Its runs record all settings.
    """
    if algo not in ALGORITHMS:
        return dict(settings)
    return dict(_resolved(algo, json.dumps(settings)))


@lru_cache(maxsize=256)
def _resolved(algo: str, settings_text: str) -> dict[str, Any]:
    try:
        return resolve_quietly(algo, Entry(json.loads(settings_text), "", algo), {}).to_data()
    except InputError:  # settings that only the Zoo has stay as they are
        return json.loads(settings_text)

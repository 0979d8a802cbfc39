"""What the report knows of one run, read from Touchline's folder or the Zoo's."""

import csv
import json
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from touchline.base.errors import InputError
from touchline.interop.sb3.archive import Sb3Zip
from touchline.interop.sb3.zoo_folder import ZooFolder
from touchline.runs.identity.work import Identity
from touchline.runs.importing import ZOO_FACTS
from touchline.runs.spec import CONFIG
from touchline.runs.storage.record import RECORD, read_record
from touchline.runs.storage.run_folder import FORMAT_VERSION
from touchline.settings.entries import Entry, sole_entry
from touchline.settings.resolve import resolve_quietly
from touchline.studies.history import HISTORY, OWNER, History

_RECENT_EPISODES = 100
_POINTS = 60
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


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class Record:
    path: Path
    program: str  # Touchline or Zoo
    algo: str
    env: str
    seed: int | None
    status: str
    steps: int
    seconds: float | None
    settings: dict[str, Any]
    curves: dict[str, Curve]  # those of `steps`, `seconds` and `evaluation` that it has
    recent_reward: float | None  # the mean of its last training episodes
    is_exact: bool = True
    identity: Identity | None = None  # the Zoo's runs have only an env id and settings

    @property
    def name(self) -> str | None:
        return self.identity.name if self.identity else None

    @property
    def last_evaluation(self) -> float | None:
        return float(self.curves["evaluation"].y[-1]) if "evaluation" in self.curves else None


@dataclass
class Findings:
    runs: list[Record]
    studies: list[History]
    unreadable: list[str]


def read_folders(folders: Sequence[Path]) -> Findings:
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"There is no folder at {folder}.")
    found = Findings([], [], [])
    for path in {
        path.resolve(): path for folder in folders for path in _candidates(folder)
    }.values():
        try:
            if (path / HISTORY).exists():
                found.studies.append(History.read(path))
            else:
                found.runs.append(
                    _ours(path) if (path / "summary.json").exists() else _the_zoos(path)
                )
        except _SIGNS_OF_DAMAGE as error:
            found.unreadable.append(
                f"{path} was left out: {error if isinstance(error, InputError) else repr(error)}"
            )
    return found


def _candidates(root: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(root):
        children.sort()
        is_found = (
            not {HISTORY, RECORD, "summary.json"}.isdisjoint(files)
            or ZooFolder.around(Path(folder)) is not None
        )
        is_trial = OWNER in files and Path(folder) != root  # these appear in their study's history
        if is_found and not is_trial:
            yield Path(folder)
        if is_found or is_trial:
            children.clear()


def _ours(path: Path) -> Record:
    summary = json.loads((path / "summary.json").read_bytes())
    if summary["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"it is in format {summary['format_version']}, and this version reads {FORMAT_VERSION}"
        )
    algo, steps = summary["algo"], summary["steps"]
    if summary["status"] == "imported":
        if not (path / ZOO_FACTS).exists():
            raise InputError("it is a model without a run's logs")
        return _made_by_the_zoo(path, summary | json.loads((path / ZOO_FACTS).read_bytes()))
    identity = None
    if (path / RECORD).exists():
        record = read_record(path)
        identity = Identity.recorded(path, record, _spelt_out(algo, json.dumps(record["settings"])))
        settings = identity.settings | {"trained_agent": identity.trained_agent}
    else:
        settings = (
            _spelt_out(algo, json.dumps(sole_entry(path / CONFIG).values))
            if (path / CONFIG).exists()
            else {}
        )
    settings = settings | {"policy": settings.get("policy") or summary.get("policy")}
    env = identity.env.label if identity and not identity.source["id"] else summary["env"]
    facts = algo, env, summary["seed"], summary["status"], steps, summary.get("wall_seconds")
    curves = _curves(path, steps, settings)
    return Record(
        path, "Touchline", *facts, settings, *curves, summary.get("exact", True), identity
    )


def _the_zoos(path: Path) -> Record:
    zoo = ZooFolder.around(path)
    if zoo is None:
        raise InputError("it has not begun to train")
    steps = int(Sb3Zip(zoo.final_model).data["num_timesteps"]) if zoo.final_model.exists() else 0
    return _made_by_the_zoo(path, zoo.arguments | {"steps": steps, "settings": zoo.settings})


def _made_by_the_zoo(path: Path, facts: dict[str, Any]) -> Record:
    algo, steps = facts["algo"], facts["steps"]
    settings = dict(
        _spelt_out(algo, json.dumps(facts["settings"])),
        trained_agent=facts.get("trained_agent") or None,
    )
    # The Zoo also saves its model after Ctrl-C, so only the count tells whether it finished.
    status = "finished" if steps >= float(facts["settings"]["n_timesteps"]) else "interrupted"
    curves, recent = _curves(path, steps, settings)
    seconds = float(curves["seconds"].x[-1]) if "seconds" in curves else None
    return Record(
        path,
        "Zoo",
        algo,
        facts["env"],
        facts.get("seed"),
        status,
        steps,
        seconds,
        settings,
        curves,
        recent,
    )


@lru_cache(maxsize=256)
def _spelt_out(algo: str, entry: str) -> dict[str, Any]:
    """With their defaults, so that equal settings look equal. Those that only the Zoo has stay as they are."""
    try:
        return resolve_quietly(algo, Entry(json.loads(entry), "", algo), {}).to_data()
    except InputError:
        return json.loads(entry)


def _curves(
    path: Path, steps: int, settings: dict[str, Any]
) -> tuple[dict[str, Curve], float | None]:
    curves, recent = {}, None
    if (path / "evaluations.npz").exists():
        with np.load(path / "evaluations.npz", allow_pickle=False) as evaluations:
            curves["evaluation"] = Curve(
                evaluations["timesteps"].astype(float), evaluations["results"].mean(1)
            )
    envs = [_episodes(file) for file in path.glob("*monitor.csv")]
    if any(len(episodes) for episodes in envs):
        rewards, _, seconds = np.concatenate(envs).T
        ends = np.concatenate([episodes[:, 1].cumsum() for episodes in envs]) * len(envs)
        if (
            ends.max() > 1.2 * steps
        ):  # the lengths count the frames beneath a wrapper that skips them
            ends /= _frames_a_step(settings)
        curves |= {"steps": _thinned(ends, rewards), "seconds": _thinned(seconds, rewards)}
        recent = float(rewards[ends.argsort(kind="stable")[-_RECENT_EPISODES:]].mean())
    return curves, recent


def _episodes(file: Path) -> np.ndarray:
    """[episode, 3]: reward, length and time. A row that is still being written is left out."""
    text = file.read_text(encoding="utf-8")
    rows = list(csv.reader(text[: text.rfind("\n") + 1].splitlines(keepends=True)[2:]))
    return np.array([row[:3] for row in rows if row], float).reshape(-1, 3)


def _frames_a_step(settings: dict[str, Any]) -> int:
    wrappers = [
        pair
        for entry in settings.get("env_wrapper") or ()
        if isinstance(entry, dict)
        for pair in entry.items()
    ]
    skips = (
        options.get("frame_skip", options.get("skip", 4))
        for name, options in wrappers
        if name.endswith(("AtariWrapper", "FrameSkip", "MaxAndSkipEnv"))
    )
    return math.prod(skips)


def _thinned(x: np.ndarray, y: np.ndarray) -> Curve:
    """The means within equal stretches of x. The last one stands at the last x, which is where the run got to."""
    stretches = np.minimum(x / max(x.max(), 1e-9) * _POINTS, _POINTS - 1).astype(int)
    counts = np.bincount(stretches)
    xs, ys = (np.bincount(stretches, values)[counts > 0] / counts[counts > 0] for values in (x, y))
    return Curve(np.append(xs[:-1], x.max()), ys)

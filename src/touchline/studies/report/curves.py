"""Read a run's curves from its monitor files and its evaluations."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

RECENT_EPISODES = 100
_POINTS = 60
_REWARD, _LENGTH, _SECONDS, _FIRST_INFO = range(4)  # the columns of a monitor file
_WRAPPERS_THAT_SKIP = ("AtariWrapper", "FrameSkip", "MaxAndSkipEnv")


class Curve(NamedTuple):
    """The points of a line. Both arrays are [point]."""

    x: np.ndarray
    y: np.ndarray


class Source(NamedTuple):
    """Where a score is: its column in the monitor files, and its array in the evaluations."""

    column: str
    array: str


class Curves(NamedTuple):
    """A run's curves, and the means of its last episodes.

    The kinds are `steps` and `seconds` for the training reward, `evaluation` for the evaluation
    reward, and `rollout/NAME` and `eval/NAME` for each other score. A run may lack any. `last` has
    those other kinds' means over the last training episodes, and over the last evaluation.
    """

    by_kind: dict[str, Curve]
    recent_reward: float | None
    last: dict[str, float]


def score_sources(sides: Sequence[str], info_keys: Sequence[str] = ()) -> dict[str, Source]:
    """Return where each score but the mean reward is, by its name. One agent has no `sides`."""
    sources = {}
    if len(sides) < 2:
        sources["win_rate" if sides else "success_rate"] = Source("is_success", "successes")
    else:
        for side in sides:
            sources[f"win_rate/{side}"] = Source(f"is_success/{side}", f"successes/{side}")
        for side in sides:
            sources[f"mean_reward/{side}"] = Source(f"r/{side}", f"results/{side}")
    return sources | {key: Source(key, f"info/{key}") for key in info_keys}


def read_curves(
    folder: Path, steps: int, settings: dict[str, Any], sources: Mapping[str, Source]
) -> Curves:
    """Read the curves of the run in `folder`, which has taken `steps` steps."""
    curves = _evaluation_curves(folder / "evaluations.npz", sources)
    last = {
        kind: float(curve.y[-1])
        for kind, curve in curves.items()
        if kind != "evaluation" and curve.x[-1] == curves["evaluation"].x[-1]
    }
    columns = [source.column for source in sources.values()]
    envs = [_read_episodes(file, columns) for file in folder.glob("*monitor.csv")]
    if not any(len(episodes) for episodes in envs):
        return Curves(curves, None, last)

    episodes = np.concatenate(envs)
    rewards = episodes[:, _REWARD]
    ends = np.concatenate([each[:, _LENGTH].cumsum() for each in envs]) * len(envs)
    # Then the lengths count the frames beneath a wrapper that skips them.
    if ends.max() > 1.2 * steps:
        ends /= _frames_a_step(settings)
    curves["steps"] = _thinned(ends, rewards)
    curves["seconds"] = _thinned(episodes[:, _SECONDS], rewards)
    recent = ends.argsort(kind="stable")[-RECENT_EPISODES:]
    for name, column in zip(sources, episodes[:, _FIRST_INFO:].T, strict=True):
        values = _with_draws(name, column)
        is_known = np.isfinite(values)
        if is_known.any():
            curves[f"rollout/{name}"] = _thinned(ends[is_known], values[is_known])
        if is_known[recent].any():
            last[f"rollout/{name}"] = float(values[recent][is_known[recent]].mean())
    return Curves(curves, float(rewards[recent].mean()), last)


def smoothed(curve: Curve, share: float) -> Curve:
    """Average each point with those in a window round it, which spans this share of the curve.

    Towards either end the window narrows, so as to stay centred. A rising curve then neither lags
    nor starts too high, and it ends on its own last point.
    """
    if not share:
        return curve
    x = curve.x
    span = x[-1] - x[0]
    reach = np.minimum(share * span / 2, np.minimum(x - x[0], x[-1] - x))
    reach = reach + 1e-9 * span  # lest rounding drop a point at one edge of a window
    starts = np.searchsorted(x, x - reach, "left")
    ends = np.searchsorted(x, x + reach, "right")
    sums = np.concatenate([[0], np.cumsum(curve.y, dtype=float)])
    return Curve(x, (sums[ends] - sums[starts]) / (ends - starts))


def _with_draws(name: str, values: np.ndarray) -> np.ndarray:
    """Count a side's episodes without a result as not won, once any has had a result."""
    has_results = name.startswith("win_rate/") and not np.isnan(values).all()
    return np.nan_to_num(values) if has_results else values


def _evaluation_curves(file: Path, sources: Mapping[str, Source]) -> dict[str, Curve]:
    if not file.exists():
        return {}
    with np.load(file, allow_pickle=False) as evaluations:
        steps = evaluations["timesteps"].astype(float)
        curves = {"evaluation": Curve(steps, evaluations["results"].mean(1))}
        for name, source in sources.items():
            if source.array not in evaluations:
                continue
            # [evaluation, episode], with NaN where it was absent
            values = evaluations[source.array].astype(float)
            is_known = ~np.isnan(values).all(1)
            if is_known.any():
                curves[f"eval/{name}"] = Curve(steps[is_known], np.nanmean(values[is_known], 1))
    return curves


def _read_episodes(file: Path, info_keys: Sequence[str]) -> np.ndarray:
    """Return [episode, 3 + key]: the reward, the length, the time, and each info value or NaN."""
    text = file.read_text(encoding="utf-8")
    whole_lines = text[: text.rfind("\n") + 1]  # the last row may still be being written
    rows = csv.reader(whole_lines.splitlines(keepends=True)[1:])
    info_columns = next(rows, [])[_FIRST_INFO:]
    episodes = []
    for row in filter(None, rows):
        info = dict(zip(info_columns, row[_FIRST_INFO:], strict=False))
        numbers = [_as_number(info.get(key, "")) for key in info_keys]
        episodes.append([*row[:_FIRST_INFO], *numbers])
    return np.array(episodes, float).reshape(-1, _FIRST_INFO + len(info_keys))


def _as_number(cell: str) -> float:
    if cell in ("True", "False"):
        return float(cell == "True")
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _frames_a_step(settings: dict[str, Any]) -> int:
    frames = 1
    for entry in settings.get("env_wrapper") or ():
        if not isinstance(entry, dict):
            continue
        for path, arguments in entry.items():
            if path.endswith(_WRAPPERS_THAT_SKIP):
                frames *= arguments.get("frame_skip", arguments.get("skip", 4))
    return frames


def _thinned(x: np.ndarray, y: np.ndarray) -> Curve:
    """Average the points within equal stretches of x."""
    shares = x / max(x.max(), 1e-9)
    stretches = np.minimum(shares * _POINTS, _POINTS - 1).astype(int)
    counts = np.bincount(stretches)
    is_used = counts > 0
    mean_x = np.bincount(stretches, x)[is_used] / counts[is_used]
    mean_y = np.bincount(stretches, y)[is_used] / counts[is_used]
    mean_x[-1] = x.max()  # so that the curve ends where the run did
    return Curve(mean_x, mean_y)

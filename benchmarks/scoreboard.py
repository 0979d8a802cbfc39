"""Trains each row's preset on fresh seeds, and sets its score and time beside the Zoo's.

Touchline's time is that of the whole `train` process, with an empty compile cache. Its final model
is then scored on new episodes. The Zoo is not run to the end: its time is the length of its own PPO
entry, divided by the best steady rate that it shows here, without start-up or evaluations. Its
scores are those that it publishes, of one agent each, on older versions of Box2D's and MuJoCo's
envs. An env without an entry in the `fast` preset gets the default one, and its row says so.

Every finished measurement is kept in the log folder, so the command goes on where it was stopped.
A run that was cut short starts again, as its time must be that of one process.
"""

import argparse
import hashlib
import json
import math
import os
import resource
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch
from clock import ON_CPU_TIME
from floor import zoo_settings
from harness import Trial, describe_machine, run
from ruamel.yaml import YAML

import touchline
from touchline.base.files import write_whole

EVALUATION_SEED = 1000  # times one more than the run's, so that each model meets other episodes
SHORTEST_TURN = 4096  # steps of the Zoo in one timing, which is also at least one rollout
OTHER_GAMES = ("Breakout", "Qbert", "Seaquest")


class Row(NamedTuple):
    """One line of the scoreboard. A target that is None is not judged."""

    env: str
    published: float | None = None  # by the Zoo, or for SAC elsewhere
    wanted: float | None = None  # the least score; unset, 5% below the published one
    sooner: float | None = None  # how many times sooner than the Zoo
    algo: str = "ppo"
    n_seeds: int = 5
    first_seed: int = 0  # higher where the lower ones have served in tuning
    episodes: int = 100
    steps: int | None = None  # in place of the preset's
    zoo_steps: int | None = None  # in place of its entry's
    on_every_seed: bool = False  # otherwise the median must reach the score
    by_wins: bool = False


def atari(env: str, **targets: Any) -> Row:
    return Row(env, algo="dqn", episodes=10, on_every_seed=True, **targets)


def football(scenario: str, wanted: float, n_seeds: int = 1, **targets: Any) -> Row:
    env = f"football/academy_{scenario}"
    return Row(env, wanted=wanted, algo="mappo", n_seeds=n_seeds, by_wins=True, **targets)


ROWS = {
    "cartpole": Row("CartPole-v1", 500, sooner=4),
    "acrobot": Row("Acrobot-v1", -74, sooner=4),
    # An episode's return varies by 100 with its start, so its mean needs many.
    "pendulum": Row("Pendulum-v1", -172, sooner=4, episodes=400),
    "lander": Row("LunarLander-v3", 242, sooner=10),
    "bipedal": Row("BipedalWalker-v3", 288, sooner=10, first_seed=5),
    "hopper": Row("Hopper-v4", 2410, sooner=10),
    "cheetah": Row("HalfCheetah-v4", 5819, sooner=10),
    "walker": Row("Walker2d-v4", 3479, sooner=10),
    "spread": Row("mpe/simple_spread", algo="mappo", episodes=500),
    "pong": atari("PongNoFrameskip-v4", published=21, wanted=18, sooner=1, zoo_steps=100_000),
    **{game.lower(): atari(f"{game}NoFrameskip-v4", n_seeds=1) for game in OTHER_GAMES},
    **{f"{game.lower()}-sticky": atari(f"ALE/{game}-v5", n_seeds=1) for game in OTHER_GAMES},
    "3-vs-1": football("3_vs_1_with_keeper", 0.85, n_seeds=3, first_seed=7, on_every_seed=True),
    "pass-and-shoot": football("pass_and_shoot_with_keeper", 0.6),
    "run-pass-and-shoot": football("run_pass_and_shoot_with_keeper", 0.6, first_seed=1),
    "counterattack": football("counterattack_easy", 0.6, first_seed=1),
    "sac-cheetah": Row("HalfCheetah-v4", 8600, algo="sac", n_seeds=1, episodes=20, steps=300_000),
}
COLUMNS = (
    "Env",
    "Run",
    "Scores",
    "Median",
    "Published",
    "Seconds",
    "The Zoo's",
    "Sooner",
    "Target",
)


class Scoreboard:
    """Makes the measurements, or reads those that an earlier command made."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options

    def cells(self, row: Row) -> list[str]:
        """Measure a row, and return its cells."""
        preset, settings = preset_of(row)
        seeds = self._options.seeds or range(row.first_seed, row.first_seed + row.n_seeds)
        runs = [
            self._kept(
                [row.env, row.algo, row.episodes, settings, seed], self._train, row, preset, seed
            )
            for seed in seeds
        ]
        scores = [each["score"] for each in runs]
        seconds = median(each["seconds"] for each in runs)
        zoo_seconds = self._zoo_seconds(row) if row.sooner else None
        shown = "{:.0%}".format if row.by_wins else "{:,.1f}".format
        return [
            f"`{row.env}`",
            f"`{row.algo}`, {preset}, {runs[0]['steps']:,} steps",
            ", ".join(map(shown, scores)),
            shown(median(scores)),
            "" if row.published is None else f"{row.published:,}",
            f"{seconds:.1f}",
            f"{zoo_seconds:.0f}" if zoo_seconds else "",
            f"{zoo_seconds / seconds:.1f}x" if zoo_seconds else "",
            verdict(row, scores, seconds, zoo_seconds),
        ]

    def machine(self) -> str:
        """Describe what the runs train on."""
        device = self._options.device
        card = "" if device == "cpu" else f", {torch.cuda.get_device_name(device)}"
        return describe_machine() + card

    def _train(self, row: Row, preset: str, seed: int) -> dict[str, Any]:
        folder = self._options.log_folder / "runs"
        words = ["--algo", row.algo, "--env", row.env, "--preset", preset, "--seed", seed]
        words += ["--log-folder", folder, "--device", self._options.device]
        if self._options.device != "cpu":
            words += ["--compile", "on"]
        if row.steps:
            words += ["-n", row.steps]
        if self._options.one_core:
            words += ["--num-threads", 1, "--vec-env", "dummy"]
        before = children_cpu_seconds()
        with tempfile.TemporaryDirectory() as cache:
            printed, seconds = run("-m", "touchline", "train", *words, TOUCHLINE_CACHE=cache)
        if self._options.one_core:
            seconds = children_cpu_seconds() - before

        model = touchline.load(printed.rpartition("Model: ")[2].splitlines()[0])
        result = touchline.evaluate(
            model,
            episodes=row.episodes,
            seed=EVALUATION_SEED * (seed + 1),
            n_envs=row.episodes // 10,
        )
        score = result.success_rate if row.by_wins else result.mean_reward
        print(f"{row.env}, seed {seed}: {score:.2f} in {seconds:.1f} s", flush=True)
        return {"score": score, "seconds": seconds, "steps": model.steps}

    def _zoo_seconds(self, row: Row) -> float:
        entries = YAML(typ="safe").load(zoo_settings("ppo", "")["conf_file"])
        entry = entries.get(row.env) or entries["atari"]
        rollout = entry.get("n_envs", 1) * entry.get("n_steps", 2048)
        turn = rollout * math.ceil(SHORTEST_TURN / rollout)
        ways = [(1, "dummy")]
        if not self._options.one_core:
            ways += [(min(os.cpu_count() or 1, 8), "dummy"), (1, "subproc")]
        rounds = self._options.rounds
        rates = [
            self._kept([row.env, "zoo", rounds, way], self._zoo_rate, row.env, turn, *way)
            for way in ways
        ]
        return (row.zoo_steps or float(entry["n_timesteps"])) / max(rates)

    def _zoo_rate(self, env: str, turn: int, threads: int, transport: str) -> float:
        clock = {ON_CPU_TIME: "1"} if self._options.one_core else {}
        trial = Trial(
            "sb3_zoo", turn, self._options.rounds, "ppo", env, threads, transport, **clock
        )
        rate = median(rate for rate in trial if not math.isnan(rate))
        print(f"{env}, the Zoo, {threads} threads, {transport}: {rate:,.0f} steps/s", flush=True)
        return rate

    def _kept(self, work: list[Any], measure: Callable[..., Any], *arguments: Any) -> Any:
        """Measure, unless the log folder has a result of the same work in the same conditions."""
        key = [*work, self._options.one_core, touchline.__version__, self.machine()]
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:16]
        path = self._options.log_folder / f"{digest}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, json.dumps({"work": key, "result": measure(*arguments)}).encode())
        return json.loads(path.read_text())["result"]


def preset_of(row: Row) -> tuple[str, dict[str, Any]]:
    """Return `fast` if that covers the row and else `default`, with the settings that it gives."""

    def settings(preset: str) -> dict[str, Any]:
        manager = touchline.ExperimentManager(
            row.algo, row.env, preset=preset, n_timesteps=row.steps
        )
        return manager.read_hyperparameters()[1]

    try:
        return "fast", settings("fast")
    except touchline.InputError:
        return "default", settings("default")


def verdict(row: Row, scores: list[float], seconds: float, zoo_seconds: float | None) -> str:
    """Say whether a row has met its targets, or which it has missed."""
    wanted = row.wanted
    if wanted is None and row.published is not None:
        wanted = row.published - 0.05 * abs(row.published)
    if wanted is None:
        return ""
    misses = []
    if (min(scores) if row.on_every_seed else median(scores)) < wanted:
        misses.append(f"a score of {wanted:g}")
    if row.sooner and zoo_seconds and zoo_seconds / seconds < row.sooner:
        misses.append(f"{row.sooner}x")
    return f"missed {' and '.join(misses)}" if misses else "met"


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help=", ".join(ROWS))
    add("--seeds", nargs="+", type=int, help="in place of each row's own")
    add("--rounds", type=int, default=3, help="timings of the Zoo, whose median is its rate")
    add("--one-core", action="store_true", help="one thread, no workers, and CPU time, for both")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="Touchline's, not the Zoo's")
    add("--log-folder", type=Path, default="logs/scoreboard")
    options = parser.parse_args()

    board = Scoreboard(options)
    table = [COLUMNS, ["---"] * len(COLUMNS)]
    failures = []
    for name in options.only:
        try:
            table.append(board.cells(ROWS[name]))
        # A missing simulator fails its own rows, and should not cost the others theirs.
        except (SystemExit, touchline.InputError) as error:
            failures.append(f"{name} was not measured. {error}")
    print(f"\n{board.machine()}{'; CPU time on one core' if options.one_core else ''}\n")
    print(*(f"| {' | '.join(cells)} |" for cells in table), *failures, sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())

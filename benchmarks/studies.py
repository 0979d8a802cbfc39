"""Whether tuning helps, and what trials, sweeps and reports cost. Run it on an idle machine."""

import argparse
import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import optuna
from harness import by_turns, describe_machine, run

POOR = (
    "CartPole-v1: {n_timesteps: 2e4, n_envs: 8, policy: MlpPolicy, learning_rate: 1.0e-5, "
    "gamma: 0.5, n_steps: 256}"
)


def touchline(*words: object) -> tuple[str, float]:
    return run("-m", "touchline", *words)


def scores_in(folder: Path) -> str:
    summaries = (json.loads(path.read_text()) for path in sorted(folder.glob("*/*/summary.json")))
    return ", ".join(f"{summary['last_evaluation']['mean_reward']:.0f}" for summary in summaries)


def tuning(folder: Path) -> None:
    (poor := folder / "poor.yml").write_text(POOR)
    printed, seconds = touchline(
        "tune", "-conf", poor, "--n-trials", 30, "--n-jobs", -1, "--seed", 0, "-f", folder
    )
    print(f"\n30 trials took {seconds:.0f} s. {printed.splitlines()[-2]}")
    for name, settings in (("poor", poor), ("tuned", folder / "ppo/CartPole-v1_study/best.yml")):
        touchline(
            "sweep",
            "--env",
            "CartPole-v1",
            "-conf",
            settings,
            "--seeds",
            *range(100, 105),
            "-f",
            folder / name,
        )
        print(f"  the {name} settings on five fresh seeds: {scores_in(folder / name)}")


def trial(folder: Path) -> None:
    """The Zoo's own search draws the settings, and Touchline then has each of them as a trial."""
    from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER

    steps, storage = 20_000, f"sqlite:///{folder}/zoo.db"
    flags = [
        "-n",
        steps,
        "--n-evaluations",
        2,
        "--pruner",
        "none",
        "--sampler",
        "random",
        "--seed",
        0,
        "--no-optim-plots",
    ]
    zoo = [
        "--storage",
        storage,
        "--study-name",
        "zoo",
        "--n-trials",
        6,
        "--num-threads",
        1,
        "-f",
        folder,
    ]
    run("-m", "rl_zoo3.train", "-optimize", *flags, *zoo)
    theirs, ours = optuna.load_study(study_name="zoo", storage=storage).trials, []
    for each in theirs:
        values = HYPERPARAMS_CONVERTER["ppo"](each.params)
        network = values.pop("policy_kwargs")
        values["policy_kwargs"] = network | {"activation_fn": network["activation_fn"].__name__}
        (space := folder / "space.yml").write_text(
            json.dumps({key: [value] for key, value in values.items()})
        )
        name = f"same-as-{each.number}"
        # The first trial, which only warms the process, is cut to one cheap epoch.
        own = [
            "--search-space",
            space,
            "--n-trials",
            2,
            "--study-name",
            name,
            "-params",
            "n_epochs:1",
            "-f",
            folder,
        ]
        run(
            "-m",
            "touchline",
            "tune",
            *flags,
            *own,
            "--num-threads",
            1,
            TOUCHLINE_CACHE=str(folder / "cache"),
        )
        journal = optuna.storages.journal.JournalFileBackend(
            str(folder / f"ppo/CartPole-v1_study_{name}/journal.log")
        )
        ours.append(
            optuna.load_study(
                study_name=name, storage=optuna.storages.JournalStorage(journal)
            ).trials[1]
        )
    seconds = [[each.duration.total_seconds() for each in side] for side in (ours, theirs)]
    print(
        "\nSeconds a trial, beside the Zoo's:",
        ", ".join(f"{a:.1f}/{b:.1f}" for a, b in zip(*seconds, strict=True)),
    )
    print(f"  -> {sum(seconds[0]) / sum(seconds[1]):.2f} of the Zoo's in all")


def sweep(folder: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))

    def on(count: int) -> float:
        os.sched_setaffinity(0, cores[:count])
        try:
            return touchline(
                "sweep",
                "--env",
                "CartPole-v1",
                "--seeds",
                *range(6),
                "-f",
                folder / str(time.time()),
            )[1]
        finally:
            os.sched_setaffinity(0, cores)

    touchline("train", "-n", 512, "--compile", "on", "-f", folder)
    seconds = by_turns(
        "Seconds for six runs of PPO's CartPole preset", {"one core": [on(1)], "two": [on(2)]}
    )
    print(f"  -> {seconds['one core'] / seconds['two']:.2f}x")


def report(folder: Path) -> None:
    """Copies of one real run, as 5 envs x 4 settings x as many seeds as it takes."""
    touchline("train", "--seed", 0, "-f", folder)
    original = folder / "ppo/CartPole-v1_1"
    for count in (100, 1000):
        for index in range(count):
            ignored = shutil.ignore_patterns("checkpoints", "*.safetensors", "events*")
            copy = shutil.copytree(original, folder / str(count) / str(index), ignore=ignored)
            summary, record = (
                json.loads((copy / name).read_text()) for name in ("summary.json", "run.json")
            )
            record["settings"]["n_epochs"] = 1 + index // 5 % 4
            (copy / "summary.json").write_text(
                json.dumps(summary | {"env": f"Env{index % 5}-v0", "seed": index})
            )
            (copy / "run.json").write_text(json.dumps(record))
        seconds = touchline("report", folder / str(count), "--output", folder / "report.html")[1]
        print(f"A report over {count:,} runs: {seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    names = ("tuning", "trial", "sweep", "report")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    print(describe_machine())
    for work in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[work](Path(scratch))

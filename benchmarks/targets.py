"""Every target of speed on a CPU, each as a ratio to its peer: `python benchmarks/targets.py`.

Run it on an idle machine. It needs the extra `peers`. Three rows compare with version 0.1.0, whose
interpreter `--release` names.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
import speed
from clock import ON_CPU_TIME
from harness import Trial, by_turns, describe_machine, run

# Each of the Zoo's entries, with the steps in a turn and the ratio to SB3 that is aimed at.
ZOO = [
    ("ppo", "CartPole-v1", 4096, 8),
    ("ppo", "Hopper-v4", 1024, 4),
    ("dqn", "CartPole-v1", 1024, 6),
    ("sac", "Pendulum-v1", 120, 3),
]
# Short runs whose first compiles, and other values for the settings that tuning searches.
SHORT_RUNS = {
    "ppo": ("CartPole-v1", 2048, "learning_rate:3e-4 gamma:0.9 clip_range:0.3 max_grad_norm:2"),
    "sac": ("Pendulum-v1", 150, "learning_rate:3e-4 gamma:0.9 tau:0.02"),
}


def rltools(options: argparse.Namespace) -> None:
    print("\nTargets: sac 1.0x; ppo 0.9x, and 3x on EnvPool's env")
    speed.rltools_sac(options.rounds)
    speed.rltools_ppo(options.rounds)


def sb3(options: argparse.Namespace) -> None:
    for algo, env, turn, target in ZOO:
        work = (turn, options.rounds, algo, env)
        threads = [1] if options.cpu_time else speed.THREADS
        peers = {f"SB3, {n} threads": Trial("sb3_zoo", *work, n, "dummy") for n in threads}
        title = f"{algo} on the Zoo's settings for {env}, steps/s"
        rates = by_turns(title, {"Touchline": Trial("touchline_zoo", *work), **peers})
        ratio = rates["Touchline"] / max(rates[peer] for peer in peers)
        print(f"  -> {ratio:.2f}x SB3 at its best (target: {target}x)")


def batched(options: argparse.Namespace) -> None:
    print("\nPPO on 1,024 CartPoles (target: 6x)")
    print(run(Path(__file__).with_name("batched.py"), "--turns", 1, "--updates", 6)[0])


def spread(options: argparse.Namespace) -> None:
    settings = {"preset": "paper"} | ({"num_threads": 1} if options.cpu_time else {})
    for algo in ("mappo", "rmappo"):
        work = (6400, options.rounds, algo, "mpe/simple_spread", json.dumps(settings))
        _beside_release(f"{algo} on spread", work, options, "2x")


def slow_envs(options: argparse.Namespace) -> None:
    settings = {"num_threads": 1, "vec_env": "dummy"} if options.cpu_time else {}
    football = ("mappo", "football/academy_3_vs_1_with_keeper", 2048)
    for algo, env, turn in (("ppo", "PongNoFrameskip-v4", 1024), football):
        work = (turn, options.rounds, algo, env, json.dumps(settings))
        _beside_release(f"{algo} on {env}", work, options, "1x")


def no_compiler(options: argparse.Namespace) -> None:
    for algo, env, turn, _ in ZOO[0], ZOO[2], ZOO[3]:
        work = (turn, options.rounds, algo, env, "{}")
        title = f"{algo} on {env} without a compiler"
        _beside_release(title, work, options, "0.8x", CXX="no-such-compiler")


def _beside_release(
    title: str, work: tuple[object, ...], options: argparse.Namespace, target: str, **variables: str
) -> None:
    if options.release is None:
        print(f"\n{title}: not measured, as it needs --release")
        return
    pythons = {"Touchline": sys.executable, "0.1.0": options.release}
    trials = {
        name: Trial("any_touchline", *work, python=python, **variables)
        for name, python in pythons.items()
    }
    rates = by_turns(f"{title}, steps/s", trials)
    print(f"  -> {rates['Touchline'] / rates['0.1.0']:.2f}x version 0.1.0 (target: {target})")


def first_run(options: argparse.Namespace) -> None:
    """Also counts what a run with other coefficients builds, as a tuning trial has them."""
    importing = median(run("-c", "import torch")[1] for _ in range(3))
    print(f"\n`import torch` takes {importing:.2f} s")
    for algo, (env, steps, other_values) in SHORT_RUNS.items():
        extra = []
        with tempfile.TemporaryDirectory() as folder:
            command = ["-m", "touchline", "train", *_flags(algo, env, steps, folder)]
            command += ["--compile", "on"]
            for _ in range(options.rounds):
                cache = tempfile.mkdtemp(dir=folder)
                cold, warm = (run(*command, TOUCHLINE_CACHE=cache)[1] for _ in range(2))
                extra.append(cold - warm)
            built = len(list(Path(cache).iterdir()))
            run(*command, "-params", *other_values.split(), TOUCHLINE_CACHE=cache)
            again = len(list(Path(cache).iterdir())) - built
        share = median(extra) / importing
        print(
            f"  -> {algo}: a first run takes {median(extra):.2f} s more: {share:.2f}x (at most 2x)"
        )
        print(
            f"  -> {algo}: it builds {built} libraries, and other coefficients {again} (target: 0)"
        )


def memory(options: argparse.Namespace) -> None:
    print("\nPeak MB of a whole run with its workers and its compiler, from an empty cache")
    for algo, (env, steps, _) in SHORT_RUNS.items():
        with tempfile.TemporaryDirectory() as folder:
            flags = _flags(algo, env, steps, folder)
            command = ["-m", "touchline", "train", *flags, "--compile", "on"]
            ours = _peak_megabytes(command, TOUCHLINE_CACHE=str(Path(folder, "cache")))
            theirs = _peak_megabytes(["-m", "rl_zoo3.train", *flags])
        print(f"  -> {algo} on {env}: {ours:.0f}, against the Zoo's {theirs:.0f} (target: less)")


def _flags(algo: str, env: str, steps: int, folder: str) -> list[str]:
    words = f"--algo {algo} --env {env} -n {steps} --seed 0 --device cpu --eval-freq -1"
    return [*words.split(), "-f", folder]


def _peak_megabytes(arguments: list[str], **variables: str) -> float:
    """Return the most that a process and its children hold at once, as seen every 10 ms."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([sys.executable, *arguments], env=os.environ | variables, **quiet)
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):  # a process may end at any moment
            # A child that has yet to start its program still shows its parent's memory.
            children = [x for x in process.children(True) if x.cmdline() != process.cmdline()]
            peak = max(peak, sum(each.memory_info().rss for each in (process, *children)))
        time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"python {' '.join(arguments)} failed")
    return peak / 2**20


def busy(options: argparse.Namespace) -> None:
    for mode, turn in (("on", 200), ("off", 110)):

        def trial(mode: str = mode, turn: int = turn, **threads: int) -> Trial:
            settings = json.dumps({"compile": mode, **threads})
            return Trial("any_touchline", turn, options.rounds, "sac", "Pendulum-v1", settings)

        idle = trial()
        list(idle)
        trials = {"default threads": trial(), "one thread": trial(num_threads=1)}
        with _holding_a_core():
            title = f"sac on Pendulum-v1 with --compile {mode}, while a core is taken, steps/s"
            rates = by_turns(title, trials)
        ratio = rates["one thread"] / rates["default threads"]
        print(f"  -> default threads take {ratio:.2f}x as long (at most 1.3x)")
        are_same = idle.weights == trials["default threads"].weights
        print(f"  -> their weights are those of a run with no core taken: {are_same}")


@contextmanager
def _holding_a_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as program:
        try:
            yield
        finally:
            program.kill()


_ROWS = (rltools, sb3, batched, spread, slow_envs, first_run, busy, memory, no_compiler)
ROWS = {row.__name__.replace("_", "-"): row for row in _ROWS}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--release", metavar="PYTHON", help="an interpreter that has version 0.1.0")
    parser.add_argument(
        "--cpu-time", action="store_true", help="time one thread's work, on a busy machine"
    )
    arguments = parser.parse_args()
    if arguments.cpu_time:
        os.environ[ON_CPU_TIME] = "1"
    print(describe_machine())
    for name in arguments.only:
        started = time.monotonic()
        ROWS[name](arguments)
        print(f"  ({name} took {time.monotonic() - started:.0f} s)", flush=True)

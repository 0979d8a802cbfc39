"""Times help and the refusal of bad settings, as shares of the CPU time of `import torch`."""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

IN_PYTHON = """
import touchline
try:
    touchline.ExperimentManager("ppo", "{env}", gamma=2).setup_experiment()
except touchline.InputError:
    raise SystemExit(2)
"""
BAD_FILE = "default: {gama: 1}\natari: {gama: 1}\n"
REFUSED = 2


def cases() -> dict[str, tuple[list[str], int]]:
    """Return the interpreter's arguments and the expected exit status, by the name of each case."""
    found = {"import torch": (["-c", "import torch"], 0)}
    found["train --help"] = (["-m", "touchline", "train", "--help"], 0)
    for env in ("CartPole-v1", "ALE/Pong-v5"):
        for line in (
            f"train --env {env} -params gamma:2",
            f"train --env {env} -conf bad.yml",
            f"tune --env {env} -params gamma:2",
            f"sweep --env {env} --grid gamma 0.9 2",
        ):
            found[line] = (["-m", "touchline", *line.split()], REFUSED)
        found[f"ExperimentManager on {env}"] = (["-c", IN_PYTHON.format(env=env)], REFUSED)
    return found


def cpu_seconds(arguments: list[str], status: int, folder: str) -> float:
    """Return the user and system time of a fresh interpreter."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert result.returncode == status, result.stderr
    return after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime


def main() -> None:
    """Print each case's median time, and its share of torch's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    times: dict[str, list[float]] = {name: [] for name in cases()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bad.yml").write_text(BAD_FILE)
        for _ in range(rounds):
            for name, (arguments, status) in cases().items():
                times[name].append(cpu_seconds(arguments, status, folder))
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    for name, seconds in medians.items():
        print(f"{name:<48}{seconds:6.2f} s{seconds / medians['import torch']:7.2f}")


if __name__ == "__main__":
    main()

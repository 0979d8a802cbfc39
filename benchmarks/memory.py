"""The estimate that `--dry-run` prints, against the peak resident memory of the same run.

python benchmarks/memory.py [NAME ...]
"""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

RUNS = {
    "ppo": "--algo ppo --env ALE/Pong-v5 -n 2048 -params n_epochs:1",
    "dqn": "--algo dqn --env ALE/Pong-v5 -n 20000 -params buffer_size:20000 learning_starts:19900",
    "sac": "--algo sac --env Pendulum-v1 -n 110 "
    "-params batch_size:8192 policy_kwargs:dict(net_arch=[512,512])",
    "mappo": "--algo mappo --env mpe/simple_spread -n 51200 "
    "-params n_envs:1024 n_steps:25 n_epochs:1",
}
COMMON = "--device cpu --compile off --num-threads 1 --eval-freq 0 --seed 0 --verbose 0"


def estimated(command: list[str]) -> tuple[str, ...]:
    """The expected figure and the lower bound."""
    report = subprocess.run(
        [*command, "--dry-run"], capture_output=True, text=True, check=True
    ).stderr
    return re.findall(r"about (.*), and at least (.*);", report)[0]


def peak_bytes(command: list[str]) -> int:
    """The sum of each process's own peak, as Linux records it, over the run and its workers."""
    run, peaks = psutil.Popen(command), {}
    while run.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):  # a process may end at any moment
            for process in (run, *run.children()):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peaks[process.pid] = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
        time.sleep(0.1)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, command)
    return sum(peaks.values())


def main() -> None:
    print("| Run | Lower bound | Estimate | Measured peak |\n|---|---|---|---|")
    for name in sys.argv[1:] or RUNS:
        with tempfile.TemporaryDirectory() as folder:
            command = [
                sys.executable,
                "-m",
                "touchline",
                "train",
                *f"{RUNS[name]} {COMMON}".split(),
                "-f",
                folder,
            ]
            likely, least = estimated(command)
            print(
                f"| {name} | {least} | {likely} | {peak_bytes(command) / 1e6:,.0f} MB |", flush=True
            )


if __name__ == "__main__":
    main()

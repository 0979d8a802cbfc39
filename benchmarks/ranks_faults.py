"""Kills ranks and cuts their link, and compares each run with an unbroken one.

kills:    SIGKILL to either of two ranks at random moments, every other one in the middle of a save.
torchrun: two hosts under torchrun. A rank is killed, and later the link is cut for a while.
ray:      the same on a Ray of two nodes.

The hosts are network namespaces, so the last two need root.
"""

import argparse
import json
import os
import random
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import psutil
import torch._dynamo  # noqa: F401 - optimisers import it
from hosts import LoopbackLauncher, two_hosts

import touchline.runs.ranks.restarts  # noqa: F401 - so that no rank has to import it
from touchline.cli import main
from touchline.runs.storage.run_folder import read_summary

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from run_contents import contents_of, wait_for

NARROW = "policy_kwargs:dict(net_arch=[32])"
WORK = [
    "--algo ppo --env CartPole-v1 -n 6000 --exchange gradients --compile on "
    "-params normalize:true n_epochs:2",
    "--algo dqn --env CartPole-v1 -n 3000 --compile off -params n_envs:2 buffer_size:1000 "
    f"learning_starts:100 train_freq:16 gradient_steps:1 prioritized_replay:true {NARROW}",
    "--algo mappo --env mpe/simple_spread -n 12000 --compile off -params n_envs:8 n_epochs:1",
]
COMMON = "--seed 0 --num-threads 1 --vec-env dummy --eval-freq 1000 --eval-episodes 2"
TIMEOUT = 15
ON_HOSTS = (
    f"--algo ppo --env CartPole-v1 -n 16000 --exchange gradients --compile off {COMMON} "
    f"--checkpoint-seconds 0.5 --rank-timeout {TIMEOUT} -params normalize:true n_epochs:1"
)
PROGRAMS = Path(sys.executable).parent


def run_in(root: Path) -> Path:
    return wait_for(lambda: next(root.glob("*/*/summary.json"), None), 600).parent


def is_exact(root: Path, expected: dict) -> bool:
    summary = read_summary(run_in(root))
    is_one_run = len(list(root.glob("*/*/run.json"))) == 1
    has_ended_well = summary["status"] == "finished" and summary["exact"]
    return is_one_run and has_ended_well and contents_of(run_in(root)) == expected


def start_ranks(launcher: LoopbackLauncher, flags: str, root: Path) -> list[int]:
    words = ["train", *flags.split(), "--verbose", "0", "-f", str(root)]
    return launcher.fork(2, partial(main, words), TORCHELASTIC_RESTART_COUNT="1")


def unbroken(launcher: LoopbackLauncher, flags: str, root: Path) -> dict:
    for pid in start_ranks(launcher, flags, root):
        assert os.waitpid(pid, 0)[1] == 0, "a rank failed"
    return contents_of(run_in(root))


def drafts_in(root: Path) -> set[Path]:
    """Return the files that are being written, and those that an earlier kill has left."""
    with suppress(OSError):
        return {*root.glob("*/*/checkpoints/.*"), *root.glob("*/*/ranks/*/checkpoints/.*")}
    return set()


def kill_at_random(pids: list[int], root: Path, in_a_save: bool, tally: Counter) -> bool:
    """Kill either rank once training is under way, and return False if the run ends first."""
    ranks = [psutil.Process(pid) for pid in pids]

    def has_ended() -> bool:
        return any(rank.status() == psutil.STATUS_ZOMBIE for rank in ranks)

    summary = run_in(root) / "summary.json"
    written = summary.stat().st_mtime_ns
    wait_for(lambda: has_ended() or summary.stat().st_mtime_ns != written)
    time.sleep(random.uniform(0, 0.5))
    left_over = drafts_in(root)
    while in_a_save and not (drafts_in(root) - left_over or has_ended()):
        time.sleep(0.001)
    is_killed = not has_ended()
    if is_killed:
        victim = random.randrange(2)
        ranks[victim].kill()
        tally.update({"kills": 1, "of rank 0": victim == 0, "as a file was begun": in_a_save})
    _, hanging = psutil.wait_procs(ranks, 60)
    for rank in hanging:
        rank.kill()
    tally.update({"ranks that hung": len(hanging)})
    return is_killed


def kills(launcher: LoopbackLauncher, folder: Path, total: int) -> bool:
    tally: Counter = Counter()
    for index, work in enumerate(WORK, 1):
        flags = f"{COMMON} --checkpoint-seconds 0.05 {work}"
        expected = unbroken(launcher, flags, folder / f"unbroken{index}")
        while tally["kills"] < total * index // len(WORK):
            root = folder / str(tally["runs"])
            while tally["kills"] < total * index // len(WORK):
                pids = start_ranks(launcher, flags, root)
                if not kill_at_random(pids, root, tally["kills"] % 2 == 1, tally):
                    break
            unbroken(launcher, flags, root)
            tally.update({"runs": 1, "that ended exactly": is_exact(root, expected)})
        print(f"After {work.split()[1]}: {dict(tally)}", flush=True)
    return tally["runs"] == tally["that ended exactly"] and not tally["ranks that hung"]


def trouble(root: Path, log: Path, second_host: subprocess.Popen, wire) -> None:
    """Kill the rank on the second host, and once the run is back, cut the link until it errs."""

    def has_gone_on(resumes: int) -> bool:
        summary = read_summary(run_in(root))
        if len(summary.get("resumes", ())) < resumes:
            return False
        return summary["steps"] > (summary["resumes"][-1]["steps"] if resumes else 0) + 1500

    wait_for(lambda: has_gone_on(0), 600)
    locks = {str(path) for path in run_in(root).glob("**/.lock")}
    for process in psutil.Process(second_host.pid).children(recursive=True):
        with suppress(psutil.Error):
            if locks & {file.path for file in process.open_files()}:
                process.kill()
    wait_for(lambda: has_gone_on(1), 600)
    wire.is_cut = True
    started = time.monotonic()
    wait_for(lambda: read_summary(run_in(root))["status"] == "failed", 600)
    print(f"It failed {time.monotonic() - started:.0f} s after the cut; the timeout is {TIMEOUT}")
    wire.is_cut = False
    wait_for(lambda: read_summary(run_in(root))["status"] == "finished", 900)
    lines = [line for line in log.read_text().splitlines() if "Rank " in line or "died" in line]
    print(*lines, json.dumps(read_summary(run_in(root))["resumes"]), sep="\n")


def end(process: subprocess.Popen) -> None:
    with suppress(psutil.Error):
        for each in (*psutil.Process(process.pid).children(recursive=True), process):
            with suppress(psutil.Error):
                each.send_signal(signal.SIGKILL)
    process.wait()


def on_hosts(kind: str, launcher: LoopbackLauncher, folder: Path) -> bool:
    expected = unbroken(launcher, ON_HOSTS, folder / "unbroken")
    root = folder / "logs"
    train = ["-m", "touchline", "train", *ON_HOSTS.split(), "-f", root]
    log = folder / "output"
    with two_hosts() as (hosts, wire), log.open("w") as output, ExitStack() as stack:

        def start(host, *words, **variables):
            process = host.start(*words, stdout=output, stderr=output, env=variables)
            stack.callback(end, process)
            return process

        first = hosts[0].address
        if kind == "torchrun":
            for number, host in enumerate(hosts):
                flags = f"--nnodes 2 --max-restarts 5 --rdzv-backend c10d --rdzv-endpoint {first}"
                flags += f" --rdzv-id test --local-addr {host.address}"
                flags += f" --rdzv-conf is_host={int(number == 0)},last_call_timeout=1"
                second = start(host, PROGRAMS / "torchrun", *flags.split(), *train)
        else:
            # Without this file in its home, Ray's head looks for a cloud's metadata service.
            (folder / "ray_bootstrap_config.yaml").write_text("{}")
            quiet = {"HOME": str(folder), "RAY_USAGE_STATS_ENABLED": "0"}
            quiet |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
            node = [PROGRAMS / "ray", "start", "--block", "--num-cpus=1", "--disable-usage-stats"]
            head = ["--head", "--include-dashboard=false", f"--temp-dir={folder / 'ray'}"]
            start(hosts[0], *node, *head, f"--node-ip-address={first}", **quiet)
            wait_for(lambda: "Ray runtime started" in log.read_text(), 300)
            joining = [f"--address={first}:6379", f"--node-ip-address={hosts[1].address}"]
            second = start(hosts[1], *node, *joining, **quiet)
            wait_for(lambda: log.read_text().count("Ray runtime started") == 2, 300)
            on_ray = ["--ranks", 2, "--ray", f"{first}:6379"]
            start(hosts[0], sys.executable, *train, *on_ray, **quiet)
        try:
            trouble(root, log, second, wire)
        except AssertionError:
            print(log.read_text())
            raise
    return is_exact(root, expected)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=["kills", "torchrun", "ray"])
    parser.add_argument("--kills", type=int, default=50)
    arguments = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as temporary:
        if arguments.check == "kills":
            has_passed = kills(LoopbackLauncher(), Path(temporary), arguments.kills)
        else:
            has_passed = on_hosts(arguments.check, LoopbackLauncher(), Path(temporary))
    print("All exact" if has_passed else "NOT exact")
    sys.exit(not has_passed)

"""Sweeps and studies where every process lacks the calls that Windows lacks."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from run_contents import contents_of, wait_for

pytestmark = pytest.mark.slow

# Python imports this as it starts. Locks come first, as on Windows they have calls of their own.
SITECUSTOMIZE = """
import asyncio, faulthandler, os, select, signal, subprocess, sys
import filelock

lacking = {
    select: ["poll", "epoll"],
    os: ["killpg", "getpgrp", "setsid", "fork", "memfd_create"],
    signal: ["SIGUSR1", "SIGUSR2", "SIGKILL", "SIGIO"],
    faulthandler: ["register"],
}
lacking[os] += ["sched_getaffinity", "sched_setaffinity"]
for module, names in lacking.items():
    for name in names:
        vars(module).pop(name, None)
sys.modules["fcntl"] = None
start = subprocess.Popen.__init__

def start_as_on_windows(self, *arguments, **options):
    assert not {"pass_fds", "process_group", "preexec_fn", "start_new_session"} & set(options)
    start(self, *arguments, **options)

subprocess.Popen.__init__ = start_as_on_windows
subprocess.Popen.kill = lambda self: self.send_signal(9)
"""
TASK = [
    "--env",
    "CartPole-v1",
    "-n",
    "64",
    "--eval-episodes",
    "1",
    "-params",
    "n_envs:1",
    "n_steps:32",
    "n_epochs:1",
]
PAUSE = "callback:[{'toy_callbacks.Pause': dict(at=40)}]"


def start(*words):
    Path("site").mkdir(exist_ok=True)
    Path("site/sitecustomize.py").write_text(SITECUSTOMIZE)
    paths = os.pathsep.join([str(Path("site").resolve()), os.environ["PYTHONPATH"]])
    return subprocess.Popen(
        [sys.executable, "-m", "touchline", *words], env=os.environ | {"PYTHONPATH": paths}
    )


def test_a_sweep_is_interrupted_and_goes_on_to_the_run_that_train_makes(command):
    words = ["sweep", "--seeds", "0", *TASK, PAUSE]
    Path("CartPole-v1_1 must pause").touch()
    with start(*words) as sweep:
        wait_for(lambda: Path("CartPole-v1_1 has paused").exists() or sweep.poll() is not None)
        sweep.send_signal(signal.SIGTERM)
    assert sweep.returncode == 143
    assert start(*words).wait() == 0
    assert (
        json.loads(Path("logs/ppo/CartPole-v1_1/summary.json").read_text())["resumes"][0]["steps"]
        == 40
    )
    command("train", "--seed", "0", *TASK, "-f", "alone")
    assert contents_of("logs/ppo/CartPole-v1_1") == contents_of("alone/ppo/CartPole-v1_1")


def test_a_killed_study_leaves_no_process_and_goes_on():
    words = ["tune", "--max-total-trials", "2", "--no-optim-plots", *TASK, PAUSE]
    Path("trial_0 must pause").touch()
    with start(*words) as tuning:
        wait_for(lambda: Path("trial_0 has paused").exists() or tuning.poll() is not None)
        assert tuning.poll() is None
        (child,) = psutil.Process(tuning.pid).children()
        tuning.kill()
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert start(*words).wait() == 0
    trials = json.loads(Path("logs/ppo/CartPole-v1_study/study.json").read_text())["trials"]
    assert [trial["state"] for trial in trials] == ["complete"] * 2

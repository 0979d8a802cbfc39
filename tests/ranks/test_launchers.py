"""Ranks that Touchline starts itself, here or on Ray."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
from run_contents import contents_of
from toy_ranks import short, troubled

import touchline
from touchline import RunError
from touchline.callbacks import Callback

pytestmark = pytest.mark.slow
KILLED = {"env_wrapper": troubled("SIGKILL", seed=4, at=30), "save_freq": 96}


def test_local_ranks_take_a_scripts_objects_and_listen_on_loopback_only():
    class Listening(Callback):
        def on_step(self, progress):
            processes = [psutil.Process(), *psutil.Process().children()]
            sockets = [each for process in processes for each in process.net_connections()]
            self.addresses = {each.laddr.ip for each in sockets if each.status == "LISTEN"}
            self.processes = self.run.call("process")

    def make_env():
        env = gym.make("CartPole-v1")
        env.unwrapped.process = os.getpid()
        return env

    listening = Listening()
    run = short("ppo", make_env, ranks=2, callbacks=[listening], n_timesteps=48)
    assert (run.summary["ranks"], run.summary["exchange"]) == (2, "rollouts")
    assert listening.addresses == {"127.0.0.1"}
    assert listening.processes[:3] == [os.getpid()] * 3
    assert not psutil.pid_exists(listening.processes[-1])


def test_a_killed_rank_is_named_and_the_command_resumes_exactly(command):
    with pytest.raises(RunError, match="Rank 1 was killed by signal 9"):
        short("dqn", "CartPole-v1", ranks=2, **KILLED)
    (path,) = Path("logs").glob("*/*")
    output = command("resume", path, "--trust", "toy_ranks")
    assert "2 ranks, each with those workers and threads, exchange gradients" in output
    assert json.loads((path / "summary.json").read_text())["exact"]
    assert contents_of(path) == contents_of(short("dqn", "CartPole-v1", ranks=2, **KILLED).path)


def test_the_command_says_how_to_go_on_after_a_killed_rank(command):
    words = "train --algo a2c --env CartPole-v1 --ranks 2 --seed 0 -n 400 --vec-env dummy"
    wrapper = json.dumps(KILLED["env_wrapper"])
    error = command(*words.split(), "-params", "n_envs:6", f"env_wrapper:{wrapper}", status=1)
    assert "Rank 1 was killed by signal 9" in error
    assert error.endswith("To go on: touchline resume logs/a2c/CartPole-v1_1\n")


def test_on_ray_a_run_resumes_by_itself_after_a_kill_and_can_be_made_longer():
    """Ray is imported first and started twice, as in a notebook."""
    script = f"""
import ray, touchline, toy_ranks

killed = {KILLED!r}
run = toy_ranks.short("ppo", "CartPole-v1", ranks=2, ray=True, **killed)
assert run.summary["resumes"] == [dict(steps=96, exact=True, reasons=[])]
touchline.resume(run, n_timesteps=400, ray=True, trust="toy_ranks", verbose=0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    (path,) = Path("logs").glob("*/*")
    local = short("ppo", "CartPole-v1", ranks=2, **KILLED)
    touchline.resume(local, n_timesteps=400, trust="toy_ranks", verbose=0)
    assert contents_of(path) == contents_of(local.path)


def test_a_sweep_gives_each_run_its_ranks_and_a_report_counts_each_once():
    options = {"n_timesteps": 64, "n_envs": 2, "n_steps": 16, "batch_size": 16, "eval_freq": 32}
    touchline.sweep(["ppo"], ["CartPole-v1"], seeds=[0], ranks=2, verbose=0, **options)
    (summary,) = Path("logs").rglob("summary.json")
    assert json.loads(summary.read_text())["ranks"] == 2
    touchline.report("logs", output="report.html")
    assert Path("report.html").exists()

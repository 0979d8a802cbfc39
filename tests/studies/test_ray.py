"""On real Ray, which stays on loopback.

A process keeps the token of its first Ray, so only one test of the suite starts Ray in its own.
"""

import json
import secrets
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from run_contents import contents_of, wait_for

from touchline.studies.runners.on_ray import embedded_ray

pytestmark = pytest.mark.slow

SWEEP = [
    *(
        "sweep",
        "--env",
        "CartPole-v1",
        "--seeds",
        "0",
        "1",
        "-n",
        "256",
        "--save-freq",
        "64",
        "--eval-freq",
        "128",
    ),
    *("-params", "n_envs:2", "n_steps:32", "callback:[{'toy_callbacks.Pause': dict(at=150)}]"),
]
TOUCHLINE = [sys.executable, "-m", "touchline"]


def second_node():
    """Its processes. `ray start` would leave loopback."""
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster(shutdown_at_exit=False)
    cluster.head_node, cluster.global_state = (
        ray._private.worker._global_node,
        ray._private.state.state,
    )
    node = cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1")
    return [
        psutil.Process(each.process.pid) for kind in node.all_processes.values() for each in kind
    ]


def kill_with_descendants(*processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()


def test_the_runs_of_a_node_that_dies_resume_on_another_and_equal_a_local_sweeps(
    command, monkeypatch
):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    import ray  # noqa: F401 (it must stay on loopback though it has read its variables already)

    command(*SWEEP, "-f", "local")
    names = ["CartPole-v1_1", "CartPole-v1_2"]
    for name in names:
        Path(f"{name} must pause").touch()
    with embedded_ray(cpus=1) as address:
        assert address.startswith("127.0.0.1:")
        processes = psutil.Process().children(recursive=True)
        sockets = [each for process in processes for each in process.net_connections()]
        listening = {each.laddr.ip for each in sockets if each.status == "LISTEN"}
        assert listening
        assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
        node = second_node()
        sweep = psutil.Popen([*TOUCHLINE, *SWEEP, "--ray", address])
        try:
            marks = [Path(f"{name} has paused") for name in names]
            wait_for(lambda: all(mark.exists() for mark in marks))
            on_the_node = {
                child.pid for process in node for child in process.children(recursive=True)
            }
            (survivor,) = [mark for mark in marks if int(mark.read_text()) not in on_the_node]
            kill_with_descendants(*node)
            survivor.unlink()
            assert sweep.wait(150) == 0
        finally:
            kill_with_descendants(sweep, *node)
    for name in names:
        resumes = json.loads(Path("logs/ppo", name, "summary.json").read_text())["resumes"]
        assert resumes == (
            [] if survivor.name.startswith(name) else [{"steps": 128, "exact": True, "reasons": []}]
        )
        assert contents_of(f"logs/ppo/{name}") == contents_of(f"local/ppo/{name}")


def test_tuning_on_an_embedded_ray_is_interrupted_and_goes_on(command):
    words = [
        "tune",
        "--seed",
        "0",
        "-n",
        "256",
        "--max-total-trials",
        "2",
        "--no-optim-plots",
        *SWEEP[SWEEP.index("-params") :],
    ]
    Path("trial_0 must pause").touch()
    tuning = psutil.Popen([*TOUCHLINE, *words, "--ray"])
    try:
        wait_for(Path("trial_0 has paused").exists)
        tuning.send_signal(signal.SIGTERM)
        assert tuning.wait(150) == 143
    finally:
        kill_with_descendants(tuning)
    command(*words)
    study = Path("logs/ppo/CartPole-v1_study")
    assert json.loads((study / "trial_0/summary.json").read_text())["resumes"][0]["steps"] == 150
    assert [
        trial["state"] for trial in json.loads((study / "study.json").read_text())["trials"]
    ] == ["complete"] * 2


def test_a_class_and_an_env_that_no_module_holds_reach_rays_workers():
    script = """
import pathlib, touchline, toy_envs

class Mine(touchline.algorithms.PPO):
    class Settings(touchline.algorithms.PPO.Settings):
        mark: str = ""

    def loss(self, batch, coefficients):
        pathlib.Path(self.settings.mark).touch()
        return super().loss(batch, coefficients)

options = {"n_timesteps": 16, "n_envs": 1, "n_steps": 16, "eval_freq": 16, "mark": "learned"}
(run,) = touchline.sweep(Mine, lambda: toy_envs.Pays(pay=6), seeds=[0], ray=True, **options)
assert run.score == 6
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("learned").exists()

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from run_contents import contents_of, wait_for

from touchline.runs.storage.run_folder import numbered_runs

QUICK = [
    "-n",
    "128",
    "--eval-freq",
    "128",
    "--eval-episodes",
    "1",
    "-params",
    "n_envs:2",
    "n_steps:32",
]


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_text())


@pytest.mark.slow
def test_each_run_is_the_one_that_train_makes_and_a_failure_stands_alone(command):
    grid = ["--grid", "policy_kwargs.net_arch", "[4]", "[5,5]"]
    words = ["sweep", "--algo", "ppo", "pqn", "--env", "Pendulum-v1", *grid, *QUICK, "--seeds", "3"]
    table = command(*words, status=1)
    assert "2 finished, 2 failed" in table
    assert (
        "pqn Pendulum-v1 policy_kwargs.net_arch=[4] seed 3: This algorithm needs Discrete actions"
        in table
    )
    assert summary_of("logs/ppo/Pendulum-v1_2")["threads"] == 1
    command("report", "logs")
    assert (
        "logs/pqn/Pendulum-v1_1 was left out: it has not begun" in Path("report.html").read_text()
    )
    command(
        "train", "--env", "Pendulum-v1", "--seed", "4", *QUICK, "policy_kwargs:dict(net_arch=[5,5])"
    )
    assert command(*words, "4", "--dry-run").endswith("3 skipped, 5 waiting\n")
    command(
        "train",
        "--env",
        "Pendulum-v1",
        "--seed",
        "3",
        *QUICK,
        "policy_kwargs:dict(net_arch=[5,5])",
        "-f",
        "alone",
    )
    assert contents_of("logs/ppo/Pendulum-v1_2") == contents_of("alone/ppo/Pendulum-v1_1")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_run_again_it_skips_the_finished_and_resumes_the_broken(command, number):
    pause = "callback:[{'toy_callbacks.Pause': dict(at=100)}]"
    words = [
        "sweep",
        "--env",
        "CartPole-v1",
        "--seeds",
        "0",
        "1",
        "--n-jobs",
        "1",
        "--save-freq",
        "64",
        *QUICK,
        pause,
    ]
    Path("logs/ppo").mkdir(parents=True)
    Path("CartPole-v1_2 must pause").touch()
    with subprocess.Popen([sys.executable, "-m", "touchline", *words]) as sweep:
        wait_for(Path("CartPole-v1_2 has paused").exists)
        finished = Path("logs/ppo/CartPole-v1_1/model.safetensors").stat().st_mtime_ns
        sweep.send_signal(number)
    assert sweep.returncode == (143 if number == signal.SIGTERM else -9)
    assert "1 skipped, 1 finished" in command(*words, "--save-freq", "110")
    assert Path("logs/ppo/CartPole-v1_2/checkpoints/step-110.safetensors").exists()
    assert list(numbered_runs(Path("logs/ppo"), "CartPole-v1")) in ([1, 2], [2, 1])
    assert Path("logs/ppo/CartPole-v1_1/model.safetensors").stat().st_mtime_ns == finished
    resumed_at = summary_of("logs/ppo/CartPole-v1_2")["resumes"][0]["steps"]
    assert resumed_at == (100 if number == signal.SIGTERM else 64)
    command("train", "--seed", "1", *QUICK, "-f", "alone")
    assert contents_of("logs/ppo/CartPole-v1_2") == contents_of("alone/ppo/CartPole-v1_1")


@pytest.mark.slow
def test_a_signal_to_one_run_fails_that_run_alone(command):
    mishap = "callback:[{'toy_callbacks.Mishap': dict(at=120, send='SIGTERM')}]"
    grid = ["--grid", "n_timesteps", "128", "64"]
    table = command(
        "sweep",
        "--env",
        "CartPole-v1",
        "--seeds",
        "0",
        "--n-jobs",
        "1",
        *grid,
        *QUICK,
        mishap,
        status=1,
    )
    assert table.endswith("1 failed, 1 finished\n")


def test_a_run_that_has_lost_its_summary_and_checkpoints_keeps_what_is_left(command, monkeypatch):
    command("train", "--seed", "0", *QUICK)
    run = Path("logs/ppo/CartPole-v1_1")
    (run / "summary.json").unlink()
    left = [path.rename(path.with_suffix(".damaged")) for path in list(run.glob("checkpoints/*"))]
    monkeypatch.setattr("touchline.studies.sweeps.sweep.carry_out", lambda *_: [])
    command("sweep", "--env", "CartPole-v1", "--seeds", "0", *QUICK)
    assert left
    assert all(path.exists() for path in left)

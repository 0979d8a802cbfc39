import contextlib
import json
import os
import pty
import signal
import subprocess
import sys
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import av
import pytest

import touchline
from touchline.cli.commands import doctor

QUICK = [
    "-n",
    "128",
    "--seed",
    "0",
    "--eval-freq",
    "0",
    "-params",
    "n_envs:2",
    "n_steps:32",
    "n_epochs:1",
]
COUNTER = ["--env", "toy_envs:Counter-v0"]
TOUCHLINE = [sys.executable, "-m", "touchline"]


def test_train_then_eval_enjoy_and_video(command):
    printed = command("train", *COUNTER, *QUICK, "--eval-freq", "64", "--env-kwargs", "length:4")
    assert "Score at 128 steps: mean reward 10.00" in printed
    assert "\x1b" not in printed
    run, trust = "logs/ppo/Counter-v0_1", ["--trust", "toy_envs"]

    assert "--trust toy_envs" in command("eval", run, status=2)
    result = json.loads(command("eval", run, "--json", "--episodes", "4", "--load-best", *trust))
    assert result == {
        "mean_reward": 10,
        "std_reward": 0,
        "mean_length": 4,
        "episodes": 4,
        "success_rate": 0.5,
    }
    assert "mean length 2.0" in command(
        "eval", f"{run}/model.safetensors", "--env-kwargs", "length:2", *trust
    )

    printed = command(
        "enjoy",
        *COUNTER,
        "-f",
        "logs",
        "--no-render",
        "-n",
        "9",
        "--n-envs",
        "2",
        "--reward-log",
        "seen",
        *trust,
    )
    assert printed.count("Episode reward 10.00, length 4") == 4
    assert len(Path("seen/1.monitor.csv").read_text().splitlines()) == 4
    assert "no display" in command("enjoy", run, *trust, status=2)

    assert "mean reward 10.00" in command(
        "video", run, "--output", "films/a.mp4", "--episodes", "2", *trust
    )
    with av.open("films/a.mp4") as film:
        assert len(list(film.decode())) == 10


@pytest.mark.slow
def test_atari_from_the_command_line(command):
    command(
        "train",
        "--env",
        "ALE/Pong-v5",
        "--preset",
        "fast",
        *QUICK,
        "--env-kwargs",
        "max_episode_steps:50",
    )
    assert (
        json.loads(command("eval", "logs/ppo/ALE-Pong-v5_1", "--json", "--episodes", "2"))[
            "mean_length"
        ]
        == 200
    )
    command("video", "logs/ppo/ALE-Pong-v5_1", "--output", "a.gif")
    assert Path("a.gif").read_bytes().startswith(b"GIF89a")
    assert "does not fit" in command(
        "eval", "logs/ppo/ALE-Pong-v5_1", "--env", "ALE/Breakout-v5", status=2
    )


def test_eval_repeats_with_its_seed_and_can_sample(command):
    command("train", *QUICK)
    scores = [
        command("eval", "logs/ppo/CartPole-v1_1", *words)
        for words in ([], [], ["--seed", "1"], ["--stochastic"])
    ]
    assert scores[0] == scores[1]
    assert len(set(scores)) == 3


@pytest.mark.parametrize("env", ["CartPole-v1", "ALE/Breakout-v5", "Taxi-v4"])
def test_random_actions_are_filmed_without_a_display(command, env):
    command("video", "--env", env, "--output", "a.mp4", "-n", "5")
    with av.open("a.mp4") as film:
        assert len(list(film.decode())) == 6


def test_a_dry_run_prints_a_settings_file_and_makes_nothing(command, tmp_path):
    printed = command(
        "train",
        "--env",
        "ALE/Pong-v5",
        "--dry-run",
        "-params",
        "learning_rate:cos_1e-3",
        "-n",
        "1e4",
    )
    assert not list(tmp_path.iterdir())
    assert "learning_rate: cos_1e-3\n" in printed
    assert "n_timesteps: 10000\n" in printed
    Path("saved.yml").write_text(printed)
    assert command("train", "--env", "ALE/Pong-v5", "--dry-run", "-conf", "saved.yml").endswith(
        printed.partition("\n")[2]
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --env cartpole-v1", "Did you mean 'CartPole-v1'"),
        ("train --env nowhere:A-v0 --dry-run", "Cannot import 'nowhere'"),
        ("train --algo acer", "'acer' is not supported"),
        ("train --algo her", "The nearest is sac, tqc, td3 or dqn"),
        ("train --n-trials 3", "Add -optimize"),
        ("train --trial-id 0", "There is no study"),
        ("train -i nowhere.zip", "no run folder or model file"),
        ("train --truncate-last-trajectory False", "always truncated"),
        ("train --vec-env dummy --restart-workers 1", "need workers"),
        (
            "train -params callback:stable_baselines3.common.callbacks.EvalCallback",
            "The nearest is the setting eval_freq",
        ),
        (
            "sweep --env CartPole-v1 --seed 1",
            "Did you mean '--seeds'? (see `touchline sweep --help`)",
        ),
        ("resume nowhere", "There is no run folder"),
        ("tune --storage study.db", "sqlite:///study.db"),
        ("tune --algo sac --env CartPole-v1", "bounded Box"),
        ("sweep --env CartPole-v1 --seeds 1 1", "would be the same"),
        ("sweep --env CartPole-v1 --grid gamma 0.9 2", "gamma: must be less"),
        ("sweep --env CartPole-v1 --gpus-per-run 1", "needs --ray"),
        ("report .", "There is no run or study"),
        ("export nowhere --output a.pt", ".onnx"),
        ("import nowhere --output a", "no run folder or model file"),
        ("train --sed 1", "unrecognized arguments"),
        ("train -n many", "whole number"),
        ("train -params gamma=0.9", "KEY:VALUE"),
        ("train -params gamma:0,9", "without commas"),
        ("train -params gamma:0.9 -params gamma:1", "twice"),
        ("train -conf missing.yml", "Cannot read missing.yml"),
        ("train -conf a.yml --preset fast", "not both"),
        ("train --env-kwargs wind:3", "wind"),
        ("train --vec-env dummy --workers 2", "workers"),
        ("train --device tpu --dry-run", "auto, cpu, cuda"),
        ("train --seed 99999999999", "seed"),
        ("train -tb /dev/null/curves", "Cannot make a folder"),
        ("eval nowhere", "no run folder or model file"),
        ("enjoy --no-render", "no run of CartPole-v1"),
        ("video --output a.mp4", "--env"),
        ("video --env CartPole-v1 --output a.avi", ".mp4 or .gif"),
        ("video --env CartPole-v1 --output a.mp4 --seed -1", "seed"),
        ("video --env toy_envs:OneState-v0 --output a.mp4", "cannot draw"),
        ("fly", "invalid choice"),
    ],
)
def test_bad_input_exits_2_in_a_line_or_two_and_makes_nothing(command, tmp_path, words, message):
    printed = command(*words.split(), status=2)
    assert message in printed
    assert len(printed.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


def test_a_failed_run_exits_1(command):
    assert "not finite" in command(
        "train", "--env", "toy_envs:Faulty-v0", "--env-kwargs", "fault:nan_reward", *QUICK, status=1
    )


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_terminal_gets_a_bar_and_a_signal_saves_the_model(number, status):
    ours, theirs = pty.openpty()
    words = [*TOUCHLINE, "train", "-n", "1e9", "--compile", "off", "--workers", "2"]
    terminal = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        words, stdout=theirs, stderr=theirs, env=terminal, start_new_session=True
    ) as process:
        os.close(theirs)
        screen = b""
        while screen.count(b"steps/s") < 3:
            screen += os.read(ours, 4096)
        os.killpg(process.pid, number)
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                screen += more
    os.close(ours)
    assert process.returncode == status
    assert all(part in screen.decode() for part in ("━", "score", "left", "Interrupted after"))
    assert b"Traceback" not in screen
    assert touchline.load("logs/ppo/CartPole-v1_1").steps > 0


@pytest.mark.slow
def test_doctor_names_each_lack_and_its_remedy(command, monkeypatch):
    def version_without_wandb(package):
        if package == "wandb":
            raise PackageNotFoundError(package)
        return "1.0"

    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr("touchline.cli.commands.doctor.version", version_without_wandb)
    printed = " ".join(command("doctor").split())
    assert "missing W&B wandb is not installed -> " in printed
    assert "ok Atari" in printed
    assert "ok Video" in printed
    assert "missing Compiler no-such-compiler was not found -> install gcc" in printed


def test_doctor_gives_the_cause_of_a_crash_and_not_its_traceback(monkeypatch, tmp_path):
    (tmp_path / "av.py").write_text("raise ImportError('libav is broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(LookupError, match=r"^ImportError: libav is broken$"):
        doctor._films("CartPole-v1")


@pytest.mark.parametrize("words", ["resume logs", "eval logs/ppo", "import logs --output a"])
def test_a_folder_too_high_up_draws_a_pointer_to_its_runs(command, train, words):
    train()
    assert "such as logs/ppo/CartPole-v1_1." in command(*words.split(), status=2)

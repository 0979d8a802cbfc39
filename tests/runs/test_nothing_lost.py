"""Damage, shared folders and failing outputs cost no work, and get a message that names them."""

import errno
import json
import os
import resource
import shutil
import stat
import sys
import time
from pathlib import Path

import pytest
from broken_runs import SMALL, broken, resume
from run_contents import contents_of, weights_in
from toy_callbacks import Crash, Mishap

import touchline
from touchline import InputError
from touchline.callbacks import Callback
from touchline.cli import main
from touchline.parts.optimise.drivers.native import CannotCompile, function

EVALUATED = {"eval_freq": 64, "eval_episodes": 1}


def files_in(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def damage(file):
    """Returns what it held."""
    whole = file.read_bytes()
    file.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    return whole


@pytest.mark.parametrize("pattern", ["rolling-128.*", "replay-*"])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_finished_run_with_damage_is_refused_and_putting_the_file_back_repairs_it(
    train, pattern, is_deleted
):
    path = train(algo="dqn", **SMALL, **EVALUATED).path
    twin = shutil.copytree(path, "twin")
    whole = damage(victim := next(path.glob(f"checkpoints/{pattern}")))
    if is_deleted:
        victim.unlink()
    before = files_in(path)
    with pytest.raises(
        InputError, match=r"(?s)from step 128 to step 0.*train -i .*/model.safetensors"
    ):
        touchline.resume(path, n_timesteps=192)
    assert files_in(path) == before
    victim.write_bytes(whole)
    assert touchline.resume(path, n_timesteps=192).summary["exact"]
    assert contents_of(path) == contents_of(touchline.resume(twin, n_timesteps=192).path)


@pytest.mark.parametrize("name", ["rolling-128", "replay-50-64"])
def test_going_back_a_little_keeps_the_whole_run_as_it_was(train, name):
    path = train(algo="dqn", save_freq=100, **SMALL, **EVALUATED).path
    twin = shutil.copytree(path, "twin")
    whole = damage(path / f"checkpoints/{name}.safetensors")
    before = files_in(path)
    assert touchline.resume(path, n_timesteps=192).summary["resumes"][0]["steps"] == 100
    kept = path / "set_aside_1"
    assert files_in(kept) == {
        file: content for file, content in before.items() if file.name != ".lock"
    }
    (kept / f"checkpoints/{name}.safetensors").write_bytes(whole)
    repaired = touchline.resume(kept, n_timesteps=192)
    assert contents_of(repaired.path) == contents_of(touchline.resume(twin, n_timesteps=192).path)


def test_a_long_unfinished_run_goes_back_far_only_when_told(train):
    path = broken(train)
    summary = json.loads((path / "summary.json").read_text())
    (path / "summary.json").write_text(json.dumps(summary | {"wall_seconds": 3600}))
    damage(victim := path / "checkpoints/step-106.safetensors")
    with pytest.raises(InputError, match="move the later checkpoints out"):
        resume(path)
    victim.rename("elsewhere")
    assert resume(path).summary["resumes"][0]["steps"] == 0


def test_a_model_without_checkpoints_or_summary_is_not_trained_over(train):
    path = train().path
    shutil.rmtree(path / "checkpoints")
    (path / "summary.json").unlink()
    with pytest.raises(InputError, match="holds no checkpoint"):
        touchline.resume(path)


def test_training_on_keeps_the_finished_model(train):
    path = train().path
    finished = weights_in(path / "model.safetensors")
    touchline.resume(path, n_timesteps=192)
    assert weights_in(path / "set_aside_1/model.safetensors") == finished


def test_a_best_model_from_after_the_checkpoint_is_kept(train):
    path = broken(train, save_freq=None, **EVALUATED)
    best = (path / "best_model.safetensors").read_bytes()
    resume(path)
    assert (path / "set_aside_1/best_model.safetensors").read_bytes() == best


def test_pruning_spares_users_files_and_the_replay_of_a_damaged_checkpoint(train):
    path = broken(train, algo="dqn", save_freq=50, at=160, buffer_size=20, **SMALL)
    (path / "checkpoints/step-50.safetensors").write_text("hello")
    (path / "checkpoints/replay-15-25.safetensors.bak").touch()
    resume(path)
    assert len(list(path.glob("checkpoints/replay-15-25.*"))) == 2


def test_a_run_leaves_alone_the_curves_of_another_that_took_its_folder(train):
    path = broken(train, tensorboard_log="tb")
    shutil.rmtree("tb")
    train(tensorboard_log="tb", seed=1)
    theirs = files_in(Path("tb"))
    assert resume(path).summary["exact"] is False
    assert files_in(Path("tb")) == theirs
    assert [step for step, _ in contents_of(path)["train/learning_rate"]] == [128, 192, 256]


def test_curves_elsewhere_are_trimmed_over_starts_that_reach_no_checkpoint(train):
    unbroken = train(n_timesteps=256)
    path = broken(train, tensorboard_log="tb")
    (path / "mishap").unlink()
    with pytest.raises(Crash):
        touchline.resume(path, callbacks=[Mishap(200)])
    assert resume(path).summary["exact"]
    assert contents_of(path) | contents_of("tb/CartPole-v1/PPO_1") == contents_of(unbroken.path)


@pytest.mark.parametrize("umask", [0o022, 0o007])
def test_the_umask_holds(train, umask):
    usual = os.umask(umask)
    try:
        path = train(algo="dqn", save_replay_buffer=True, **SMALL, **EVALUATED).path
    finally:
        os.umask(usual)
    files = [path / name for name in files_in(path) if name.name != ".lock"]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o666 & ~umask}


@pytest.mark.parametrize(
    "name",
    ["checkpoints/step-106.safetensors", "checkpoints/replay-0-53.safetensors", "checkpoints"],
)
def test_an_unreadable_file_is_called_so_and_is_not_passed_over(train, name):
    path = broken(train, algo="dqn", **SMALL)
    (path / name).rename("whole")
    (path / name).symlink_to(Path(name).name)  # a loop, which even root cannot read
    before = files_in(path)
    with pytest.raises(InputError, match=f"{name} is unreadable"):
        resume(path)
    assert files_in(path) == before


def test_a_flipped_bit_in_the_format_version_is_damage(train):
    path = broken(train, at=230)
    file = path / "checkpoints/step-212.safetensors"
    version = b'format_version\\": %d, \\"state'
    assert version % 1 in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(version % 1, version % 3))
    assert resume(path).summary["resumes"] == [{"steps": 106, "exact": True, "reasons": []}]


def test_each_missing_or_mistyped_key_of_the_record_gets_a_message(train):
    path = train().path
    whole = (path / "run.json").read_text()
    keys = [
        "format_version",
        "algo",
        "env",
        "env.id",
        "seed",
        "trained_agent",
        "settings",
        "origin",
        "options",
    ]
    for key in [
        *keys,
        "notes",
        "notes.resumes",
        "notes.curves",
        "notes.tracker",
        "notes.tracker.id",
    ]:
        for problem in ("missing", "of the wrong type"):
            holder = record = json.loads(whole)
            *outer, last = key.split(".")
            for name in outer:
                holder = holder[name]
            holder[last] = 1.5
            if problem == "missing":
                del holder[last]
            (path / "run.json").write_text(json.dumps(record))
            with pytest.raises(InputError, match=f"run.json is damaged: {key} is {problem}"):
                touchline.resume(path, n_timesteps=192)


@pytest.mark.parametrize("door", ["command", "command with a bar", "python"])
def test_a_run_goes_on_when_its_output_is_closed(train, monkeypatch, door):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w", buffering=1) as pipe, monkeypatch.context() as patch:  # noqa: PTH123
        patch.setattr(sys, "stdout", pipe)
        if door == "python":
            train(verbose=1)
        else:
            words = [
                "train",
                "-n",
                "64",
                "--eval-freq",
                "0",
                "-params",
                "n_envs:1",
                "n_steps:64",
                "n_epochs:1",
            ]
            assert main([*words, *["-P"] * ("bar" in door)]) == 0
    assert (
        json.loads(Path("logs/ppo/CartPole-v1_1/summary.json").read_text())["status"] == "finished"
    )


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "tfevents"),
        ({"log_interval": -2, **EVALUATED}, "best_model"),
        ({"log_interval": -2}, "monitor.csv"),
    ],
)
def test_a_full_disk_names_the_path(train, options, name):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    class FillsTheDisk(Callback):
        def on_step(self, progress):
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))

    env = {
        "env": "MountainCar-v0",
        "env_kwargs": {"max_episode_steps": 5 if "monitor" in name else 99},
    }
    try:
        with pytest.raises(OSError, match="MountainCar-v0_1") as caught:
            train(**env, callbacks=[FillsTheDisk()], **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert caught.value.errno == errno.EFBIG
    assert name in str(caught.value)


def test_rates_leave_out_set_up_and_compiling(train, monkeypatch, capsys):
    """On this clock a step of the two envs takes 0.01 s, and each wait 100 s."""
    now = [0.0]

    def compiles_slowly(*arguments):
        now[0] += 100
        raise CannotCompile("that was only a wait")

    class Ticks(Callback):
        def on_start(self, run):
            now[0] += 100

        def on_step(self, progress):
            now[0] += 0.01

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(function, "trace", compiles_slowly)
    monkeypatch.setattr(function, "find_compiler", lambda: "cc")
    train(compile="on", n_timesteps=256, verbose=1, callbacks=[Ticks()])
    lines = [line for line in capsys.readouterr().out.splitlines() if "steps/s" in line]
    # Acting is compiled at the first step, and the update at the end of the first rollout.
    assert [line.partition("/")[0] for line in lines[:2]] == ["2", "64"]
    assert all(line.endswith("200 steps/s | 0:00:01 left") for line in lines[:2])


def test_the_last_status_is_not_said_twice(train, monkeypatch, capsys):
    monkeypatch.setattr("touchline.runs.observers.display._SECONDS_BETWEEN_LINES", 0)
    train(n_timesteps=64, verbose=1)
    assert capsys.readouterr().out.count("64/64 steps") == 1

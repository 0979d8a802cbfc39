"""A run's device is chosen where it runs. The process that hands runs out never starts CUDA."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from touchline.studies.runners import scheduling
from touchline.studies.runners.jobs import Result

TASK = ["--env", "toy_envs:Pays-v0", "-n", "16", "-params", "n_envs:1", "n_steps:16"]
COMMANDS = {
    "sweep": ["sweep", "--seeds", "0"],
    "tune": ["tune", "--n-trials", "1", "--no-optim-plots"],
}


class Elsewhere:
    """A runner whose jobs all succeed, somewhere else."""

    slots = 1

    def submit(self, key, job):
        self.key = key

    def collect(self, seconds):
        return [(self.key, Result("finished", score=1.0))]

    def close(self):
        pass


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(
    ("cards", "device", "where"),
    [
        (0, "cuda", ["--ray", "--gpus-per-run", "1"]),
        (1, "auto", ["--ray"]),
        (1, "auto", []),
        (1, "cuda", []),
    ],
)
def test_the_driver_leaves_the_device_to_the_run(command, monkeypatch, name, cards, device, where):
    def start_cuda():
        pytest.fail("The driver started CUDA.")

    monkeypatch.setattr(scheduling, "_runner", lambda resources: Elsewhere())
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cards))
    monkeypatch.setattr(torch.cuda, "_lazy_init", start_cuda)
    command(*COMMANDS[name], *TASK, "--device", device, *where)
    (record,) = Path("logs").rglob("run.json")
    assert json.loads(record.read_text())["options"]["device"] == device


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--ray", "--gpus-per-run", "1", "--device", "cuda:1"], "only its own GPUs"),
        (["--ray", "--gpus-per-run", "1.5"], "only whole numbers"),
        (["--ray", "--gpus-per-run", "1", "--device", "gpu"], "must be auto, cpu"),
        (["--device", "cuda:99"], "is not available"),
    ],
)
def test_a_device_that_no_run_could_have_is_refused_at_once(command, flags, words):
    assert words in command("sweep", *TASK, *flags, "--dry-run", status=2)


@pytest.mark.slow
def test_on_ray_a_run_that_asks_for_no_gpu_sees_none(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    script = """
import contextlib, os
from touchline.studies.runners.jobs import Result
from touchline.studies.runners.on_ray import RayRunner

with contextlib.closing(RayRunner("local", 1, cpus=1, gpus=0)) as runner:
    runner.submit("run", lambda _: Result("finished", os.environ["CUDA_VISIBLE_DEVICES"]))
    assert runner.collect(150) == [("run", Result("finished", ""))]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_dry_run_of_a_study_needs_no_gpu_either(command):
    assert "n_steps: 16" in command(
        "tune", *TASK, "--device", "cuda", "--ray", "--gpus-per-run", "1", "--dry-run"
    )

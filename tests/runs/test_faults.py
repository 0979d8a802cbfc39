"""Workers, disks and processes that fail."""

import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from run_contents import contents_of, wait_for
from stable_baselines3.common.monitor import load_results

import touchline
from touchline import RunError
from touchline.callbacks import Callback

FLAKY = "toy_envs:Flaky-v0"
CAUSES = {
    "raise": "the simulator broke",
    "exit": "exited with code 7",
    "kill": "killed by signal 9",
    "hang": "hung",
}


def workers_of(process):
    return [
        child
        for child in process.children(recursive=True)
        if "touchline.envs.pool.worker" in child.cmdline()
    ]


@pytest.mark.parametrize(
    "fault",
    CAUSES,
)
@pytest.mark.slow
def test_a_failed_worker_is_named_and_the_run_resumes_exactly(train, fault):
    options = {
        "workers": 2,
        "env_timeout": 3,
        "save_freq": 50,
        "env_kwargs": {"fault": fault, "at": 42},
    }
    before = workers_of(psutil.Process())
    with pytest.raises(RunError, match=rf"(?is)env 1 .*{CAUSES[fault]}"):
        train(FLAKY, **options)
    assert set(workers_of(psutil.Process())) <= set(before)
    path = Path("logs/ppo/Flaky-v0_1")
    assert json.loads((path / "summary.json").read_text())["status"] == "failed"
    assert contents_of(touchline.resume(path).path) == contents_of(train(FLAKY, **options).path)


@pytest.mark.parametrize("fault", [pytest.param("raise", marks=pytest.mark.slow), "kill"])
def test_a_restarted_workers_episode_counts_as_truncated(fault):
    seen = []

    class Watch(Callback):
        def on_step(self, progress):
            arrays = manager.training().loop.pool.arrays["agent"]
            seen.append((bool(arrays.terminated[1, 0]), bool(arrays.truncated[1, 0])))

    manager = touchline.ExperimentManager(
        "ppo",
        FLAKY,
        hyperparams={"n_envs": 2, "n_steps": 64},
        n_timesteps=128,
        env_kwargs={"fault": fault, "at": 7},
        callbacks=[Watch()],
        restart_workers=1,
        workers=2,
        seed=0,
        eval_freq=0,
        verbose=0,
    )
    manager.learn(manager.setup_experiment())
    assert [step for step, flags in enumerate(seen) if flags == (False, True)] == [7]
    assert manager.training().summary()["worker_restarts"] == 1
    assert set(load_results(str(manager.path)).l) == {5}  # the cut one is not scored


def test_a_full_disk_leaves_the_last_checkpoint_whole(train):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    class FillsTheDisk(Callback):
        def on_step(self, progress):
            if progress.steps == 70 and not Path("was full").exists():
                Path("was full").touch()
                resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, usual[1]))

    try:
        with pytest.raises(RunError, match=r"Cannot write .*step-100"):
            train(save_freq=50, callbacks=[FillsTheDisk()])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    run = touchline.resume("logs/ppo/CartPole-v1_1", callbacks=[FillsTheDisk()])
    assert run.summary["resumes"][0]["steps"] == 50
    assert contents_of(run.path) == contents_of(train().path)


@pytest.mark.parametrize(
    ("fault", "settings"),
    [
        ("nan_reward", {}),
        ("nan_observation", {}),
        ("huge_reward", {}),
        ("huge_reward", {"learn_while_collecting": True}),
    ],
)
def test_nothing_that_is_not_finite_is_saved(train, fault, settings):
    with pytest.raises(RunError, match=r"not finite|diverged"):
        train(
            "toy_envs:Faulty-v0", env_kwargs={"fault": fault}, checkpoint_seconds=1e-9, **settings
        )
    path = Path("logs/ppo/Faulty-v0_1")
    assert not (path / "model.safetensors").exists()
    weights = touchline.load(path, checkpoint="last").policies["agent"].state_dict().values()
    assert all(weight.isfinite().all() for weight in weights)


@pytest.mark.slow
@pytest.mark.parametrize("signals", [[signal.SIGKILL], [signal.SIGINT, signal.SIGTERM]])
def test_no_worker_outlives_a_run_that_is_stopped_while_an_env_hangs(signals):
    words = [
        "train",
        "--env",
        FLAKY,
        "--env-kwargs",
        "fault:hang",
        "at:3",
        "--seed",
        "0",
        "--workers",
        "2",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "touchline", *words, "-params", "n_envs:2"]
    ) as process:
        wait_for(Path("has failed").exists)
        workers = workers_of(psutil.Process(process.pid))
        for number in signals:
            process.send_signal(number)
    assert process.returncode == (-9 if len(signals) == 1 else 143)
    assert len(workers) >= 2
    wait_for(
        lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers),
        10,
    )
    assert (
        touchline.resume("logs/ppo/Flaky-v0_1", callbacks=[StopAtOnce()]).summary["status"]
        == "finished"
    )


class StopAtOnce(Callback):
    def on_step(self, progress):
        return False

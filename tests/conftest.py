import logging
import os
import signal

import pytest
import torch
from hypothesis import settings
from rank_processes import Launcher
from toy_datasets import random_dataset

import touchline
from touchline.cli import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    torch.set_num_threads(1)
    signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a shell starts background jobs with it ignored
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOUCHLINE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYTHONPATH", os.path.dirname(__file__))  # noqa: PTH120
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("wandb")))
        patch.delenv("DISPLAY", raising=False)
        patch.delenv("WAYLAND_DISPLAY", raising=False)
        yield


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    logging.getLogger("touchline").setLevel(logging.NOTSET)


@pytest.fixture
def command(capsys):
    """Runs `touchline WORDS`. Returns its output, or its errors if it was to fail."""

    def run(*words, status=0):
        capsys.readouterr()
        code = main([str(word) for word in words])
        printed = capsys.readouterr()
        assert code == status, printed.err + printed.out
        return printed.err or printed.out if status else printed.out

    return run


def _demonstrations(env, options):
    dataset = options.get("demonstrations") or random_dataset(env, **options.get("env_kwargs", {}))
    return {"demonstrations": dataset}


@pytest.fixture
def train():
    """A short, quiet, seeded run."""

    def run(env="CartPole-v1", algo="ppo", **options):
        defaults = {"n_timesteps": 128, "n_envs": 2, "learning_rate": 1e-3}
        if algo == "bc":
            defaults |= {"n_envs": 1, "batch_size": 16, **_demonstrations(env, options)}
        elif algo == "ars":
            defaults |= {"n_delta": 2}
        elif algo == "trpo":
            defaults |= {"n_steps": 32, "n_critic_updates": 2}
        elif algo == "a2c":
            defaults |= {"n_steps": 8}
        elif "ppo" in algo or algo in ("pqn", "mat"):
            defaults |= {"n_steps": 32, "n_epochs": 2} | (
                {} if algo == "pqn" else {"clip_range": 0.2}
            )
        else:
            defaults |= {
                "learning_starts": 32,
                "batch_size": 16,
                "buffer_size": 10_000,
                "train_freq": 4,
                "gradient_steps": 1,
            }
        quiet = {"seed": 0, "num_threads": 1, "eval_freq": 0, "verbose": 0, "device": "cpu"}
        return touchline.train(algo, env, **defaults | quiet | options)

    return run


@pytest.fixture
def set_up():
    """The loop of a quiet, seeded run that has not started."""

    def loop(algo, env, seed=0, workers=None, compile="off", **settings):
        options = {"seed": seed, "eval_freq": 0, "verbose": 0, "device": "cpu", "compile": compile}
        transport = {"workers": workers} if workers else {"vec_env": "dummy"}
        if algo == "bc":
            settings |= _demonstrations(env, settings)
        manager = touchline.ExperimentManager(
            algo, env, hyperparams={"n_envs": 1, **settings}, **options, **transport
        )
        manager.setup_experiment()
        return manager.training().loop

    return loop


@pytest.fixture
def same_weights():
    def compare(first, second):
        a, b = (torch.nn.ModuleDict(model.policies).state_dict() for model in (first, second))
        return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)

    return compare


@pytest.fixture(scope="session")
def on_ranks():
    """Runs a function on each of some ranks, and returns what each returned or raised."""
    launcher = Launcher()
    yield launcher
    launcher.close()

"""A user's algorithm in runs: its folders, its identity, its resumes and its warm starts."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from broken_runs import SMALL, broken, resume
from run_contents import contents_of

import touchline
from touchline import InputError
from touchline.algorithms import PPO, registry
from touchline.runs.identity.work import Identity

SOURCE = """
import torch
from touchline.algorithms import PPO

class Mine(PPO):
    class Settings(PPO.Settings):
        decay: float = 0.1

    class Network(PPO.Network):
        def __init__(self, spec):
            super().__init__(spec)
            self.aux = torch.nn.Sequential(torch.nn.Linear(4, 3))

    def loss(self, batch, coefficients):
        loss, metrics = super().loss(batch, coefficients)
        return loss + {factor} * self.settings.decay * self.network.aux[0].weight.sum(), metrics
"""
ROLLOUTS = {"n_steps": 32, "n_epochs": 2, "batch_size": 32, "clip_range": 0.2, **SMALL}


@pytest.fixture
def train():
    def run(algo, **options):
        usual = {"n_timesteps": 128, "n_envs": 2, "learning_rate": 1e-3, **ROLLOUTS}
        quiet = {"seed": 0, "num_threads": 1, "eval_freq": 0, "verbose": 0, "device": "cpu"}
        return touchline.train(algo, "CartPole-v1", **usual | quiet | options)

    return run


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a module with a class Mine, and forgets all that this process knew of it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(registry, "_admitted", {})
    written = set()

    def module(name="my_method", factor=1.0):
        Path(f"{name}.py").write_text(SOURCE.format(factor=factor))
        importlib.invalidate_caches()
        sys.modules.pop(name, None)
        registry._admitted.clear()
        written.add(name)
        return f"{name}:Mine"

    yield module
    for name in written:
        sys.modules.pop(name, None)


def identity_of(algo):
    return Identity.of(touchline.ExperimentManager(algo, "CartPole-v1").spec())


def test_its_folder_has_its_short_name_and_its_record_the_full_one(train, write):
    run = train(write())
    assert run.path == Path("logs/Mine/CartPole-v1_1")
    record = json.loads((run.path / "run.json").read_text())
    assert record["algo"] == run.summary["algo"] == "my_method:Mine"
    assert record["settings"]["decay"] == 0.1


def test_another_module_or_other_code_is_other_work(write):
    first = identity_of(write())
    assert identity_of(write()).key == first.key
    assert identity_of(write("their_method")).key != first.key
    edited = identity_of(write(factor=2.0))
    assert edited.key != first.key
    assert first.contradiction(edited) == "the code of Mine has changed since."


def test_a_resume_imports_it_only_with_trust_and_is_exact(train, write):
    whole = train(write(), n_timesteps=256)
    path = broken(train, write())
    write()
    with pytest.raises(InputError, match="--trust my_method"):
        resume(path)
    assert "my_method" not in sys.modules
    assert resume(path, trust="my_method").summary["exact"]
    assert contents_of(path) == contents_of(whole.path)


def test_edited_code_makes_a_resume_inexact(train, write):
    path = broken(train, write())
    write(factor=2.0)
    (reason,) = resume(path, trust="my_method").summary["resumes"][0]["reasons"]
    assert reason.startswith("the code of Mine")


def test_a_class_that_cannot_be_imported_is_passed_again(train, write):
    class Local(PPO):
        pass

    path = broken(train, Local)
    write()
    with pytest.raises(InputError, match="pass the class as algo="):
        resume(path, trust=__name__)
    with pytest.raises(InputError, match="not of ppo"):
        resume(path, algo=PPO)
    assert resume(path, algo=Local).summary["exact"]


def test_an_attribute_that_cannot_be_restored_is_named(train):
    class Forgetful(PPO):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.counter = iter(range(10))

    summary = resume(broken(train, Forgetful), algo=Forgetful).summary
    (reason,) = summary["resumes"][0]["reasons"]
    assert "counter" in reason
    assert not summary["exact"]


def test_a_run_that_waits_for_an_update_far_past_its_total_says_so_once(train, caplog, monkeypatch):
    monkeypatch.setattr("touchline.runs.loop._LEAST_OVERRUN", 0)
    train("ppo", n_timesteps=10)
    assert caplog.text.count("`ready` has not been true") == 1
    assert "at step 20 of 10" in caplog.text


@pytest.mark.slow
def test_its_digest_is_the_same_in_a_script_that_another_process_runs(write):
    digest = identity_of(write()).algorithm.digest
    with Path("my_method.py").open("a") as script:
        script.write(
            "import touchline\n"
            "from touchline.runs.identity.work import Identity\n"
            "spec = touchline.ExperimentManager(Mine, 'CartPole-v1').spec()\n"
            "print(spec.algo, Identity.of(spec).algorithm.digest)\n"
        )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "my_method.py"], text=True, env=environment)
    assert printed.split() == ["my_method:Mine", digest]


def started(algo, trained_agent):
    options = {"trained_agent": trained_agent, "seed": 5, "eval_freq": 0, "device": "cpu"}
    manager = touchline.ExperimentManager(algo, "CartPole-v1", **options)
    weights = manager.setup_experiment().policies["agent"].network.state_dict()
    manager.close()
    return weights


def test_a_subclass_starts_from_ppo_with_its_heads_afresh(train, write, caplog):
    run = train("ppo")
    weights = started(write(), run.path)
    earlier = run.model.policies["agent"].network.state_dict()
    assert weights.keys() - earlier.keys() == {"aux.0.weight", "aux.0.bias"}
    assert all(torch.equal(weights[name], earlier[name]) for name in earlier)
    assert "lacks aux, so these start afresh" in caplog.text


def test_ppo_starts_from_a_subclass_without_its_heads(train, write, caplog):
    run = train(write())
    weights = started("ppo", run.path)
    earlier = run.model.policies["agent"].network.state_dict()
    assert all(torch.equal(weights[name], earlier[name]) for name in weights)
    assert "leaves out aux" in caplog.text


def test_its_heads_and_its_rollout_are_in_the_memory_estimate(write):
    from touchline.runs.memory.forecast import forecast

    def shares(algo):
        spec = touchline.ExperimentManager(algo, "CartPole-v1", device="cpu").spec()
        return {share.name: share.least for share in forecast(spec).shares}

    mine = shares(write())
    plain = shares("ppo")
    assert mine["the networks"] - plain["the networks"] == 4 * (4 * 3 + 3)
    assert mine["the rollout"] == plain["the rollout"] > 0

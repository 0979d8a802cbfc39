"""Every entry of every preset trains. Only sizes are cut, and never raised."""

from importlib.util import find_spec

import pytest
import torch
from toy_datasets import random_dataset

import touchline
from touchline.algorithms import ALGORITHMS
from touchline.settings.yaml_file import read_yaml

STAND_INS = {
    "default": "FrozenLake-v1",
    "atari": "PongNoFrameskip-v4",
    "mamujoco": "mamujoco/Hopper-3x1",
    "minatar": "MinAtar/Breakout-v1",
    "mpe": "mpe/simple_spread",
    "football": "football/5_vs_5",
    "lbforaging": "lbforaging:Foraging-8x8-2p-2f-coop-v3",
}
FOR_BOX_ACTIONS = ("sac", "tqc", "crossq", "td3", "ddpg")
ROUNDS = 3  # of learning
SMALL = {
    "n_timesteps": 256,
    "n_envs": 2,
    "n_steps": 8,
    "n_epochs": 2,
    "n_critic_updates": 2,
    "policy_delay": 2,
    "n_delta": 2,
    "n_top": 2,
    "batch_size": 16,
    "buffer_size": 1000,
    "learning_starts": 16,
    "train_freq": 4,
    "gradient_steps": 2,
}


def entries():
    """An algorithm that borrows another's presets takes the first entry of each."""
    for algo, record in ALGORITHMS.items():
        for path in sorted(record.presets.glob("*.yml")):
            keys = list(read_yaml(path))
            owner = "rmappo" if path.stem == "paper" else record.presets.parent.name
            for key in keys if algo == owner else keys[:1]:
                yield algo, path.stem, key


class Rounds:
    """Ends the run once a few rounds of learning have changed every group's weights."""

    def on_start(self, run):
        self.count, self.model, self.weights = 0, run.model, weights(run.model)

    def on_step(self, progress):
        if progress.learned:
            before, self.weights = self.weights, weights(self.model)
            is_a_tie = progress.metrics.get("rollout/return_std") == 0  # among ARS's candidates
            self.count += is_a_tie or not any(map(torch.equal, before, self.weights))
        return self.count < ROUNDS


def weights(model):
    policies = model.policies.values()
    return [
        torch.cat([weight.detach().flatten() for weight in policy.parameters()])
        for policy in policies
    ]


def check_that_it_trains(algo, preset, key, limits):
    env = (
        "InvertedPendulum-v5"
        if key == "default" and algo in FOR_BOX_ACTIONS
        else STAND_INS.get(key, key)
    )
    if key == "default" and algo in ("vdn", "qmix", "maddpg"):  # which refuse a single agent
        env = "rware-tiny-2ag-v2"
    manager = touchline.ExperimentManager(algo, env, preset=preset)
    values = manager.read_hyperparameters()[1]
    sizes = {
        name: min(values[name], limit)
        for name, limit in limits.items()
        if values.get(name) is not None
    }
    options = {
        "seed": 0,
        "eval_freq": 0,
        "verbose": 0,
        "device": "cpu",
        "num_threads": 1,
        "vec_env": "dummy",
    }
    if "n_delta" in sizes:  # its rounds are whole episodes
        sizes["training_time_limit"] = 8
    if ALGORITHMS[algo].traits.offline:
        options["demonstrations"] = random_dataset(manager.spec().recipe().factory())
    rounds = Rounds()
    run = touchline.train(
        algo, env, preset=preset, compile="off", callbacks=[rounds], **sizes, **options
    )
    assert (run.summary["status"], run.summary["settings"]) == (
        "finished",
        f"the {preset} preset, entry '{key}'",
    )
    assert rounds.count == ROUNDS
    assert all(group.isfinite().all() for group in rounds.weights)


@pytest.mark.parametrize(("algo", "preset", "key"), list(entries()))
@pytest.mark.slow
def test_every_entry_trains(algo, preset, key):
    if key.startswith("football") and not find_spec("gfootball_engine"):
        pytest.skip("gfootball is not installed: make football")
    for_large_screens = {"n_envs": 1, "n_steps": 2, "n_epochs": 1} if "pistonball" in key else {}
    check_that_it_trains(algo, preset, key, SMALL | for_large_screens)


@pytest.mark.slow
def test_the_gpu_preset_trains_with_all_of_its_envs_and_whole_minibatches():
    check_that_it_trains("ppo", "gpu", "atari", {"n_timesteps": 4096, "n_steps": 8, "n_epochs": 1})

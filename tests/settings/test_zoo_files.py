"""The settings files that come with RL Baselines3 Zoo, held to the Zoo's own reading of them."""

import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest
import rl_zoo3
import yaml
from rl_zoo3.exp_manager import ExperimentManager

from touchline.parts.settings.schedules import value_at
from touchline.settings.entries import Entry
from touchline.settings.resolve import resolve
from touchline.settings.yaml_file import read_yaml

FOLDER = Path(rl_zoo3.__file__).with_name("hyperparams")
COUNTS = {
    "a2c": 22,
    "ars": 23,
    "crossq": 16,
    "ddpg": 20,
    "dqn": 6,
    "ppo": 44,
    "ppo_lstm": 32,
    "qrdqn": 6,
    "sac": 26,
    "td3": 21,
    "tqc": 34,
    "trpo": 26,
}


def comparable(key, value):
    if isinstance(value, type):
        return value.__name__
    if key == "policy":
        return value.replace("Lstm", "")
    return list(value) if isinstance(value, tuple) else value


@pytest.mark.parametrize("algo", COUNTS)
def test_every_entry_means_what_it_means_in_the_zoo(algo):
    path = FOLDER / f"{algo}.yml"
    entries, their_entries = read_yaml(path), yaml.safe_load(path.read_text())
    assert len(entries) == COUNTS[algo]
    for name, values in entries.items():
        ours = resolve(algo, Entry(values, str(path), name), {}).to_data()
        zoo = ExperimentManager(Namespace(), algo, "CartPole-v1", "logs", verbose=0)
        plain = {key: value for key, value in their_entries[name].items() if key != "env_wrapper"}
        theirs = zoo._preprocess_hyperparams(plain)[0]
        assert (ours["n_timesteps"], ours["n_envs"], ours["frame_stack"]) == (
            zoo.n_timesteps,
            zoo.n_envs,
            zoo.frame_stack or 1,
        )
        assert bool(ours["normalize"]) == zoo.normalize
        assert zoo.normalize_kwargs.items() <= (ours["normalize"] or {}).items()
        wrappers = their_entries[name].get("env_wrapper", [])
        assert len(ours["env_wrapper"]) == (1 if isinstance(wrappers, str) else len(wrappers))
        for key, value in theirs.items():
            if (
                key == "policy_kwargs"
                and isinstance(value.get("net_arch"), list)
                and algo not in ("dqn", "qrdqn", "ars")
            ):
                value["net_arch"] = dict.fromkeys(ours[key]["net_arch"], value["net_arch"])
            if isinstance(value, dict):
                assert {
                    part: comparable(part, each) for part, each in value.items()
                }.items() <= ours[key].items(), name
            elif callable(value) and not isinstance(value, type):
                assert value_at(ours[key], 0.25) == pytest.approx(value(0.75)), name
            elif key in ours:
                assert ours[key] == comparable(key, value), name
            else:
                assert (key, value) in [("optimize_memory_usage", False), ("use_sde", False)], name


def test_hers_entries_are_read_by_the_algorithms_that_they_name():
    path = FOLDER / "her.yml"
    entries = read_yaml(path)
    for name, values in entries.items():
        ours = resolve(values["model_class"], Entry(values, str(path), name), {}).to_data()
        assert ours["replay_buffer_class"] == "HerReplayBuffer"
        assert ours["replay_buffer_kwargs"]["n_sampled_goal"] == values["n_sampled_goal"]
    assert {file.stem for file in FOLDER.glob("*.yml")} == {*COUNTS, "her"}
    assert sum(COUNTS.values()) + len(entries) == 283


@pytest.mark.slow
def test_they_train_without_sb3():
    script = (
        "import runpy, sys;"
        "sys.modules.update(stable_baselines3=None, sb3_contrib=None, rl_zoo3=None);"
        "runpy.run_module('touchline.train', run_name='__main__')"
    )
    words = [
        "--algo",
        "a2c",
        "--env",
        "PongNoFrameskip-v4",
        "-conf",
        FOLDER / "a2c.yml",
        "-n",
        "20",
        "--eval-freq",
        "-1",
    ]
    subprocess.run([sys.executable, "-c", script, *words, "-params", "n_envs:1"], check=True)
    assert "RMSpropTFLike" in Path("logs/a2c/PongNoFrameskip-v4_1/config.yml").read_text()


def test_the_module_train_does_not_hide_the_function():
    import touchline.train

    assert callable(touchline.train)


def test_the_zoos_plot_train_reads_a_run(train, monkeypatch):
    from matplotlib import pyplot
    from rl_zoo3.plots.plot_train import plot_train

    train("toy_envs:Counter-v0")
    pyplot.switch_backend("agg")
    monkeypatch.setattr(pyplot, "show", lambda: None)
    monkeypatch.setattr(
        sys,
        "argv",
        ["plot", "-a", "ppo", "-e", "Counter", "-f", "logs", "-w", "2", "-y", "success"],
    )
    plot_train()
    assert pyplot.gca().lines[0].get_ydata().mean() == pytest.approx(0.5, abs=0.05)

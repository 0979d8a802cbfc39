from importlib.util import find_spec

import pytest

from touchline.settings.entries import PRESETS
from touchline.settings.yaml_file import read_yaml

STAND_INS = {"default": "FrozenLake-v1", "atari": "PongNoFrameskip-v4", "football": "football/5_vs_5"}


@pytest.mark.parametrize("key", read_yaml(PRESETS / "ppo" / "default.yml"))
def test_every_entry_trains(train, key):
    run = train(STAND_INS.get(key, key), n_timesteps=32, n_steps=16, vec_env="dummy")
    assert (run.summary["status"], run.summary["settings"]) == ("finished", f"the default preset, entry '{key}'")


@pytest.mark.parametrize(
    ("algo", "preset", "key"),
    [
        (algo, preset, key)
        for algo, preset in (("mappo", "default"), ("rmappo", "paper"))
        for key in read_yaml(PRESETS / "mappo" / f"{preset}.yml")
    ],
)
def test_every_entry_for_teams_trains(train, algo, preset, key):
    if key.startswith("football") and not find_spec("gfootball_engine"):
        pytest.skip("gfootball is not installed: make football")
    run = train(STAND_INS.get(key, key), algo, preset=preset, n_timesteps=16, n_steps=8, vec_env="dummy")
    assert (run.summary["status"], run.summary["settings"]) == ("finished", f"the {preset} preset, entry '{key}'")


@pytest.mark.parametrize(
    ("algo", "preset", "key"),
    [
        (algo, path.stem, key)
        for algo in ("dqn", "qrdqn", "pqn", "sac", "tqc", "td3")
        for path in sorted((PRESETS / algo).glob("*.yml"))
        for key in read_yaml(path)
        if not key.endswith("-v4")  # the same values as v5's
    ],
)
def test_every_other_algorithms_entries_train(train, algo, preset, key):
    env = "InvertedPendulum-v5" if key == "default" and algo in ("sac", "tqc", "td3") else STAND_INS.get(key, key)
    run = train(env, algo, preset=preset, n_timesteps=48, vec_env="dummy")
    assert (run.summary["status"], run.summary["settings"]) == ("finished", f"the {preset} preset, entry '{key}'")

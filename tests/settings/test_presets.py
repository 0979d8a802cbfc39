import pytest

from touchline.settings.entries import PRESETS
from touchline.settings.yaml_file import read_yaml

STAND_INS = {"default": "FrozenLake-v1", "atari": "PongNoFrameskip-v4"}


@pytest.mark.parametrize("key", read_yaml(PRESETS / "ppo" / "default.yml"))
def test_every_entry_trains(train, key):
    run = train(STAND_INS.get(key, key), n_timesteps=32, n_steps=16, vec_env="dummy")
    assert (run.summary["status"], run.summary["settings"]) == ("finished", f"the default preset, entry '{key}'")

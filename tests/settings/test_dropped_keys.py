"""An override replaces a whole setting, and says what that drops."""

from pathlib import Path

import pytest

import touchline
from touchline.cli import main

FILE = """
default:
  n_timesteps: 8
  env_kwargs: {size: 3, level: 1}
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  policy_kwargs: "dict(net_arch=[4], optimizer_kwargs=dict(eps=0.1, weight_decay=0.1))"
  env_wrapper:
    [gymnasium.wrappers.FlattenObservation, {gymnasium.wrappers.TimeLimit: {max_episode_steps: 5}}]
"""


def warnings_for(caplog, **overrides):
    Path("own.yml").write_text(FILE)
    touchline.ExperimentManager(
        "ppo", "CartPole-v1", conf_file="own.yml", hyperparams=overrides
    ).read_hyperparameters()
    return caplog.text


def test_env_kwargs_name_the_keys_of_the_preset_that_they_drop(caplog):
    options = {"preset": "paper", "env_kwargs": {"num_agents": 3}}
    touchline.ExperimentManager(
        "mappo", "football/academy_3_vs_1_with_keeper", **options
    ).read_hyperparameters()
    assert (
        "env_kwargs: this replaces the whole setting, and so drops representation, rewards."
        in caplog.text
    )


@pytest.mark.parametrize(
    ("overrides", "lost"),
    [
        (
            {"policy_kwargs": "dict(optimizer_kwargs=dict(eps=0.2))"},
            "net_arch, optimizer_kwargs.weight_decay",
        ),
        ({"normalize": True}, "norm_obs, norm_reward"),
        ({"eval_env_kwargs": {"level": 2}}, "size"),
        ({"env_wrapper": "gymnasium.wrappers.FlattenObservation"}, "TimeLimit"),
    ],
)
def test_so_does_any_other_mapping_or_list_of_wrappers(caplog, overrides, lost):
    assert f"drops {lost}." in warnings_for(caplog, **overrides)


def test_nothing_is_said_when_all_is_repeated_or_a_setting_is_turned_off(caplog):
    assert not warnings_for(
        caplog, env_kwargs={"size": 4, "level": 1, "new": 0}, normalize=False, env_wrapper=None
    )


def test_a_grid_says_it_once(caplog, capsys):
    Path("own.yml").write_text(FILE)
    grid = [
        "--grid",
        "env_kwargs",
        "{'size': 1}",
        "{'size': 2}",
        "--grid",
        "policy_kwargs.net_arch",
        "[2]",
    ]
    assert main(["sweep", "--env", "CartPole-v1", "-conf", "own.yml", *grid, "--dry-run"]) == 0
    said = caplog.text or capsys.readouterr().err
    assert (said.count("drops"), said.count("drops level.")) == (1, 1)

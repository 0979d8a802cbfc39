"""Keys of older releases of the Zoo are read as their successors, or refused by name."""

import pytest

from touchline import InputError
from touchline.settings.entries import Entry
from touchline.settings.resolve import resolve

HER = {"replay_buffer_class": "HerReplayBuffer"}


def data_of(values, overrides=None, algo="sac"):
    return resolve(
        algo, Entry({"n_timesteps": 8} | values, "old.yml", "default"), overrides or {}
    ).to_data()


@pytest.mark.parametrize(
    ("older", "today", "named"),
    [
        (
            {"n_episodes_rollout": 2, "train_freq": -1},
            {"train_freq": [2, "episode"]},
            "n_episodes_rollout",
        ),
        ({"n_episodes_rollout": 1}, {"train_freq": [1, "episode"]}, "n_episodes_rollout"),
        ({"n_episodes_rollout": -1, "train_freq": 64}, {"train_freq": 64}, "n_episodes_rollout"),
        (
            HER
            | {
                "replay_buffer_kwargs": (
                    "dict(online_sampling=True, n_sampled_goal=2, max_episode_length=100)"
                )
            },
            HER | {"replay_buffer_kwargs": {"n_sampled_goal": 2}},
            "replay_buffer_kwargs.max_episode_length",
        ),
        (
            {
                "model_class": "sac",
                "n_sampled_goal": 2,
                "goal_selection_strategy": "final",
                "online_sampling": True,
            },
            HER
            | {"replay_buffer_kwargs": {"n_sampled_goal": 2, "goal_selection_strategy": "final"}},
            "model_class",
        ),
        ({"policy_kwargs": "dict(sde_net_arch=None)"}, {}, "policy_kwargs.sde_net_arch"),
        ({"create_eval_env": False}, {}, "create_eval_env"),
        (HER | {"online_sampling": False}, HER, "online_sampling"),
    ],
)
def test_an_older_key_is_read_as_its_successor_with_a_warning(caplog, older, today, named):
    assert data_of(older) == data_of(today)
    assert f"old.yml, entry 'default': {named}: this is" in caplog.text


@pytest.mark.parametrize(
    ("older", "words"),
    [
        ({"policy_kwargs": {"sde_net_arch": [8]}}, r"sde_net_arch: \[8\] has no successor"),
        (
            {"n_episodes_rollout": 1, "train_freq": 8},
            "n_episodes_rollout: this has no successor beside",
        ),
        ({"n_episodes_rollout": "many"}, "expected a number of episodes"),
        ({"model_class": "tqc"}, "these settings are for --algo tqc"),
        (
            HER | {"n_sampled_goal": 2, "replay_buffer_kwargs": {"n_sampled_goal": 3}},
            "gives it another value",
        ),
    ],
)
def test_one_whose_meaning_is_gone_is_refused_by_name(older, words):
    with pytest.raises(InputError, match=words):
        data_of(older)


def test_an_override_wins_under_either_name():
    assert data_of({"train_freq": 8}, {"n_episodes_rollout": 1})["train_freq"] == [1, "episode"]
    assert (
        data_of({"n_episodes_rollout": 1, "train_freq": -1}, {"train_freq": 8})["train_freq"] == 8
    )
    options = HER | {
        "replay_buffer_kwargs": {"n_sampled_goal": 3, "goal_selection_strategy": "final"}
    }
    merged = data_of(options, {"n_sampled_goal": 2})["replay_buffer_kwargs"]
    assert (merged["n_sampled_goal"], merged["goal_selection_strategy"]) == (2, "final")

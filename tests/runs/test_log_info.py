import csv
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from run_contents import contents_of
from stable_baselines3.common.monitor import load_results
from toy_callbacks import Crash, Mishap
from toy_infos import Miners, Shop

import touchline
from touchline import InputError

SHOP = "toy_infos:Shop-v0"


def column(run, key, env=0):
    _, *lines = (run.path / f"{env}.monitor.csv").read_text().splitlines()
    return [row[key] for row in csv.DictReader(lines)]


@pytest.mark.parametrize("workers", [None, 2])
def test_numbers_reach_the_curves_the_monitor_the_evaluations_and_the_summary(train, workers):
    run = train(SHOP, log_info=["profit"], eval_freq=64, eval_episodes=3, workers=workers)
    # Each env has ended episodes 0 to 9 by the first update, and 0 to 20 by the second.
    stored = contents_of(run.path)
    assert stored["rollout/profit"] == [(64, 45), (128, 100)]
    assert stored["eval/profit"] == [(64, 10), (128, 10)]
    assert stored["evaluations.npz"]["info/profit"] == [[0, 10, 20]] * 2
    assert sorted(load_results(str(run.path)).profit) == sorted([*range(0, 210, 10)] * 2)
    assert run.summary["log_info"] == {"profit": {"rollout": 100, "eval": 10}}


def test_the_mean_covers_the_window_with_replay_too(train):
    run = train(SHOP, "dqn", log_info="profit", stats_window_size=4)
    assert run.summary["log_info"] == {"profit": {"rollout": 195, "eval": None}}
    assert contents_of(run.path)["rollout/profit"][-1] == (128, 195)


def test_an_episode_without_the_key_is_left_out_and_never_counts_as_0(train, caplog):
    run = train(SHOP, log_info=["bonus"], eval_freq=999, eval_episodes=3)
    assert run.summary["log_info"] == {"bonus": {"rollout": 10, "eval": 1}}
    assert column(run, "bonus")[:4] == ["", "1.0", "", "3.0"]
    with np.load(run.path / "evaluations.npz") as evaluations:
        np.testing.assert_array_equal(evaluations["info/bonus"], [[np.nan, 1, np.nan]])
    assert caplog.text.count("in training, an episode has no finite number for 'bonus'") == 1
    assert "no training episode" not in caplog.text


@pytest.mark.parametrize(("key", "profit"), [("proft", 1), ("profit", float("nan"))])
def test_a_key_that_never_has_a_number_is_named_and_gets_no_curve(train, caplog, key, profit):
    run = train(lambda: Shop(profit), log_info=[key], eval_freq=999)
    assert f"no training episode ended with a number for '{key}'" in caplog.text
    assert run.summary["log_info"] == {key: {"rollout": None, "eval": None}}
    assert not [name for name in contents_of(run.path) if name.endswith(f"/{key}")]


@pytest.mark.parametrize("profit", [np.float32(1), np.ones((1, 1)), True, np.True_, Decimal(1)])
def test_any_kind_of_number_will_do(train, profit):
    run = train(lambda: Shop(profit), "a2c", n_timesteps=16, log_info=["profit"])
    assert run.summary["log_info"]["profit"]["rollout"] == 1


@pytest.mark.parametrize("profit", ["12", [1], np.ones(2), {"net": 1}, 1j])
def test_what_is_not_one_number_is_refused(train, profit):
    with pytest.raises(InputError, match="log_info: 'profit' must be one number"):
        train(lambda: Shop(profit), log_info=["profit"])


@pytest.mark.parametrize("key", ["ep_rew_mean", "success_rate", "mean_reward/red", "r"])
def test_a_key_that_would_overwrite_a_built_in_is_refused(train, key):
    with pytest.raises(InputError, match=f"'{key}' is"):
        train(SHOP, log_info=[key])
    assert not Path("logs").exists()


def test_a_key_that_the_monitor_has_anyway_gets_no_second_column(train):
    run = train(
        SHOP, log_info=["is_success", "profit"], monitor_kwargs={"info_keywords": ["profit"]}
    )
    assert contents_of(run.path)["0.monitor.csv"][0] == ["r", "l", "is_success", "profit"]
    assert run.summary["log_info"]["is_success"]["rollout"] == pytest.approx(11 / 21)


@pytest.mark.parametrize("workers", [None, 2])
def test_a_teams_number_is_the_mean_of_each_agents_last_or_else_the_teams_own(train, workers):
    run = train(Miners, "mappo", log_info=["gold", "depth"], eval_freq=999, workers=workers)
    assert run.summary["log_info"] == {
        "gold": {"rollout": 20.5, "eval": 20.5},
        "depth": {"rollout": 4, "eval": 4},
    }
    assert set(column(run, "gold")) == {"20.5"}


def test_on_atari_the_number_is_from_the_end_of_the_whole_game(train):
    options = {"preset": "fast", "n_envs": 1, "n_timesteps": 256, "n_epochs": 1}
    run = train("ALE/Breakout-v5", log_info=["lives"], **options)
    assert set(column(run, "lives")) == {"0.0"}


@pytest.mark.parametrize(
    ("env", "algo", "key"), [(Shop, "ppo", "profit"), (Miners, "mappo", "gold")]
)
def test_a_resumed_run_logs_the_same(train, env, algo, key):
    # The checkpoint at step 70 comes after the first miner has left its episode.
    options = {"log_info": [key], "eval_freq": 40, "save_freq": 70}
    whole = train(env, algo, callbacks=[Mishap()], log_folder="whole", **options)
    with pytest.raises(Crash):
        train(env, algo, callbacks=[Mishap(100)], **options)
    (path,) = Path("logs", algo).iterdir()
    resumed = touchline.resume(path, env=env, callbacks=[Mishap()], verbose=0)
    assert resumed.summary["resumes"] == [{"steps": 70, "exact": True, "reasons": []}]
    assert resumed.summary["log_info"] == whole.summary["log_info"]
    assert contents_of(path) == contents_of(whole.path)

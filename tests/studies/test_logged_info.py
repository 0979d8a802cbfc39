"""The keys of `log_info` in the report."""

import csv

import gymnasium as gym
import pytest

import touchline

KEY = "=profit/<b>"


class Reports(gym.Wrapper):
    """Puts a number in every other episode's info."""

    def __init__(self, profit):
        super().__init__(gym.make("toy_envs:Pays-v0"))
        self.profit = profit
        self.episodes = 0

    def step(self, action):
        *outcome, info = self.env.step(action)
        self.episodes += 1
        return *outcome, info | ({KEY: self.profit} if self.episodes % 2 else {})


def make_env(profit=0):
    return Reports(profit)


def test_keys_become_columns_and_curves_and_absent_ones_are_not_zero(train):
    options = {"n_timesteps": 64, "n_steps": 16, "eval_freq": 32, "eval_episodes": 2}
    options |= {"env_kwargs": {"profit": 3}, "eval_env_kwargs": {"profit": 8}}
    runs = [train(make_env, seed=seed, log_info=[KEY], name="logs", **options) for seed in (0, 1)]
    report = touchline.report(runs, train(make_env, name="silent", **options))

    columns = {row["group"]: (row[f"rollout/{KEY}"], row[f"eval/{KEY}"]) for row in report.rows}
    assert columns == {"ppo · logs": (3, 8), "ppo · silent": (None, None)}
    with (report.files / "runs.csv").open() as file:
        assert [row[f"eval/{KEY}"] for row in csv.DictReader(file)] == ["8.0", "8.0", ""]
    with (report.files / "curves.csv").open() as file:
        points = list(csv.DictReader(file))
    for curve, profit in ((f"rollout/{KEY}", 3), (f"eval/{KEY}", 8)):
        values = [float(point["iqm"]) for point in points if point["curve"] == curve]
        assert len(values) > 1
        assert values == pytest.approx([profit] * len(values))
    page = report.path.read_text()
    assert "Evaluation =profit/&lt;b&gt;" in page
    assert KEY not in page
    assert len(list(report.files.glob("info-*.png"))) == 1

"""The setting `self_play`: its pool, its ratings and its resume."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from broken_runs import broken, resume
from run_contents import contents_of
from toy_callbacks import Mishap
from toy_contests import Quiz

import touchline
from touchline import InputError
from touchline.runs.competition.versions import Tallies, thinned

QUICK = {"n_timesteps": 16, "n_envs": 2, "eval_freq": 0, "verbose": 0, "preset": "none", "seed": 0}
ON_POLICY = {"n_steps": 8, "n_epochs": 1, "policy_kwargs": {"net_arch": [8]}}
WITH_REPLAY = {"learning_starts": 8, "batch_size": 4, "train_freq": 2, "buffer_size": 200}
LEARNS = {"n_timesteps": 1024, "n_envs": 8, "n_epochs": 4, "learning_rate": 0.02, "gamma": 0}
FOUR = {"agents": ["red_0", "red_1", "blue_0", "blue_1"]}


def train(self_play=True, algo="mappo", env=Quiz, **settings):
    usual = QUICK | (WITH_REPLAY if algo == "qmix" else ON_POLICY)
    return touchline.train(algo, env, self_play=self_play, **usual | settings)


class Watch(touchline.callbacks.Callback):
    def __init__(self):
        self.batches = []

    def on_rollout(self, batch):
        self.batches.append(batch)


@pytest.mark.slow
def test_one_policy_learns_both_seats_and_the_best_model_and_the_report_go_by_rating():
    run = train({"games": 20}, eval_freq=128, seed=0, **LEARNS | {"n_timesteps": 640})
    versions = json.loads((run.path / "ratings.json").read_text())["versions"]
    ratings = {version["steps"]: version["rating"] for version in versions}
    assert ratings[640] > ratings[128]
    assert [pair["players"][1] for pair in versions[-1]["pairs"]] == [
        "random",
        "step 384",
        "step 512",
    ]
    assert dict(contents_of(run.path)["eval/rating"]) == pytest.approx(ratings)
    assert touchline.load(run.path, best=True).steps == max(ratings, key=ratings.get)
    assert run.summary["score"] == {"of": "rating", "value": ratings[640]}

    model = touchline.load(run.path)
    observations, _ = (env := Quiz()).reset(seed=0)
    assert model.predict(observations)[0] == env.shown

    page = Path(touchline.report(run.path, output="report.html").path).read_text()
    assert "Evaluation rating" in page
    assert "<td>step 512</td>" in page


def test_it_learns_only_from_its_own_moves_on_either_side():
    envs = []

    def make_env():
        envs.append(Quiz())
        return envs[-1]

    watch = Watch()
    train(env=make_env, n_envs=1, n_steps=40, n_timesteps=40, normalize=False, callbacks=[watch])
    (batch,) = watch.batches
    seats = batch.observations[:, 0, 3].int().tolist()
    assert set(seats) == {0, 1}
    for step, (seen, actions) in enumerate(envs[-1].moves):
        own, other = f"player_{seats[step]}", f"player_{1 - seats[step]}"
        points = [actions[agent] == seen[agent][:3].argmax() for agent in (own, other)]
        assert batch.observations[step, 0].tolist() == seen[own].tolist()
        assert batch.actions[step, 0].item() == actions[own]
        assert batch.rewards[step, 0].item() == int(points[0]) - int(points[1])
        assert (
            seen[own][4] == 0 or seats[step] == seats[step - 1]
        )  # it keeps its side in an episode


@pytest.mark.parametrize(("latest", "is_ahead"), [(0, True), (1, False)])
def test_past_versions_are_frozen_and_the_latest_is_not(latest, is_ahead):
    run = train({"latest": latest, "every": 10**6}, seed=0, stats_window_size=60, **LEARNS)
    curves = contents_of(run.path)
    assert (curves["rollout/ep_rew_mean"][-1][1] > 1) == is_ahead
    assert (curves["self_play/lowest_score"][-1][1] > 0.8) == is_ahead


@pytest.mark.slow
def test_unlike_sides_each_learn_a_policy():
    settings = LEARNS | {"n_timesteps": 2048, "n_envs": 16, "eval_freq": 2048, "seed": 0}
    run = train({"games": 20}, env_kwargs={"unlike": True}, **settings)
    observations, _ = (env := Quiz(unlike=True)).reset(seed=0)
    assert touchline.load(run.path).predict(observations)[0] == env.shown
    last = run.summary["last_evaluation"]
    assert last["rating"] > 5  # the second side always earns more, which must not pass for a win
    assert last["mean_reward_by_side"]["player_0"] > 0


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "rmappo", "normalize": True, "frame_stack": 2},
        {"env_kwargs": {"unlike": True}, "algo": "happo"},
        pytest.param(
            {"env_kwargs": FOUR | {"masked": True}, "algo": "qmix"}, marks=pytest.mark.slow
        ),
        pytest.param(
            {"env_kwargs": FOUR, "share_policy": "all", "share_reward": True},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"per_team": {"player_1": {"algo": "iql"} | WITH_REPLAY}}, marks=pytest.mark.slow
        ),
    ],
)
def test_a_resume_is_exact(settings):
    options = {"pool_size": 3, "every": 4, "latest": 0.3, "games": 2, "rivals": 1}
    settings = settings | {"seed": 0, "n_timesteps": 64, "eval_freq": 20, "eval_episodes": 2}
    whole = train(options, callbacks=[Mishap()], **settings)
    path = broken(train, options, at=42, save_freq=26, **settings)
    resumed = resume(path, trust="toy_contests")
    assert resumed.summary["exact"]
    np.testing.assert_equal(contents_of(resumed.path), contents_of(whole.path))
    assert (path / "ratings.json").read_text() == (whole.path / "ratings.json").read_text()
    assert max(size for _, size in contents_of(path)["self_play/pool_size"]) == 3
    assert len(touchline.evaluate(path, episodes=1, trust="toy_contests").episodes) == 1


def test_a_signal_in_an_evaluation_loses_no_rating():
    settings = {"seed": 0, "n_timesteps": 32, "eval_freq": 8, "eval_episodes": 2}
    options = {"games": 2, "anchor": "toy_contests:interrupting"}
    whole = train(options, **settings)
    Path("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        train(options, log_folder="broken", **settings)
    resumed = touchline.resume(next(Path("broken").glob("*/*")), trust="toy_contests", verbose=0)
    assert resumed.summary["resumes"] == [{"steps": 8, "exact": True, "reasons": []}]
    assert contents_of(resumed.path) == contents_of(whole.path)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"compile": "on"}, {"learn_while_collecting": True}])
def test_a_resume_is_exact_with_workers_and_other_drivers(settings):
    settings = settings | {"seed": 0, "n_timesteps": 64, "normalize": True, "workers": 1}
    whole = train({"every": 8}, callbacks=[Mishap()], **settings)
    path = broken(train, {"every": 8}, at=42, save_freq=26, **settings)
    resumed = resume(path, trust="toy_contests")
    assert resumed.summary["exact"]
    assert contents_of(path) == contents_of(whole.path)


class Cooperative(Quiz):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, dict.fromkeys(rewards, rewards["player_0"]), *rest


@pytest.mark.parametrize(("env", "warnings"), [(Cooperative, 1), (Quiz, 0)])
def test_self_play_in_a_cooperative_game_is_warned_of(env, warnings, caplog):
    train({"games": 8}, env=env, eval_freq=8, eval_episodes=2)
    assert caplog.text.count("leave self_play out") == warnings


def test_a_model_that_met_a_fixed_opponent_starts_self_play_on_both_sides():
    first = touchline.train("mappo", Quiz, opponents={"player_1": "random"}, **QUICK | ON_POLICY)
    run = train(trained_agent=first.path, learning_rate=1e-30)
    before = first.model.policies["player_0"].network.actor.parameters()
    after = run.model.policies["player_1"].network.actor.parameters()
    assert all(map(torch.allclose, before, after))


def test_versions_are_drawn_by_how_hard_they_are():
    tallies = Tallies()
    tallies.follow([0, 10, 20])
    for steps, points in [(0, 1), (0, 1), (0, 1), (20, 0), (99, 1)]:
        tallies.add(steps, points)
    assert tallies.scores == pytest.approx([3.5 / 4, 0.5, 0.25])
    drawn = tallies.draw(20_000, 2, np.random.default_rng(0))
    weights = np.array([1 / 64, 1 / 4, 9 / 16]) + 0.01
    assert np.bincount(drawn // 10) / 20_000 == pytest.approx(weights / weights.sum(), abs=0.01)


def test_a_full_pool_stays_spread_over_the_run():
    pool = []
    for steps in range(200):
        pool = thinned([*pool, steps], 8)
    assert (len(pool), pool[0], pool[-1]) == (8, 0, 199)
    assert np.diff(pool).max() <= 2 * 199 / 7
    assert thinned([0, 5], 1) == [5]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"opponents": {"player_1": "random"}}, "leave opponents out"),
        ({"env_kwargs": {"agents": ["a_0", "a_1", "a_2", "a_3"]}}, r"two sides.*has 1 \(a\)"),
        ({"env_kwargs": {"unlike": True}, "n_envs": 3}, "n_envs must be even"),
        ({"self_play": {"latest": 2}}, "self_play.latest"),
        ({"self_play": {"pool": 2}}, "self_play.pool: there is no such"),
        ({"self_play": {"anchor": "builtin"}, "eval_freq": 8}, "builtin_action"),
        ({"self_play": False, "best_by": "rating"}, "best_by"),
    ],
)
def test_bad_settings_are_refused_before_a_folder_is_made(settings, message):
    with pytest.raises(InputError, match=message):
        train(**settings)
    assert not Path("logs").exists()

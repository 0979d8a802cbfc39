"""Whole runs on vector envs: learning, evaluation, films, resumes and sweeps."""

import json
from pathlib import Path

import av
import pytest
import torch
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from toy_batches import LIMIT, IsaacStyle, Walk, Walks
from toy_callbacks import Crash, Mishap

import touchline
from touchline.callbacks import Callback
from touchline.envs.adapters.batched import batch_slice

TRUSTED = ["toy_batches"]
TINY = {"n_timesteps": 64, "n_envs": 4, "policy_kwargs": {"net_arch": [8]}}
ROLLOUTS = TINY | {"n_steps": 8, "batch_size": 16}


@pytest.mark.parametrize("algo", ["ppo", "ppo_lstm", "a2c", "pqn"])
def test_no_rollout_counts_the_step_of_a_reset(algo, train):
    rollouts = []

    class Keep(Callback):
        def on_rollout(self, batch):
            counted = batch.present if "present" in batch else torch.ones_like(batch.terminated)
            rollouts.append((batch.observations[counted], batch.next_observations[counted]))

    train(Walks, algo, **TINY, n_steps=8, callbacks=[Keep()], normalize=False, frame_stack=None)
    before, after = map(torch.cat, zip(*rollouts, strict=True))
    assert (len(before) < 64) == (algo != "pqn")
    assert (after[:, 1] == before[:, 1] + 1).all() and (after[:, 2] == before[:, 2]).all()


def test_what_a_reset_step_holds_changes_no_weight(train, same_weights):
    class Poisoned(Walks):
        def step(self, actions):
            observations, rewards, terminated, truncated, info = super().step(actions)
            observations[terminated & ~truncated] = 50  # which the agent then acts on, in vain
            return observations, rewards, terminated, truncated, info

    settings = ROLLOUTS | {"normalize": True, "frame_stack": 2}
    assert same_weights(train(Walks, **settings).model, train(Poisoned, **settings).model)


@pytest.mark.slow
def test_ppo_learns_where_envs_are_absent_for_their_resets(train):
    class OwnCartPoles(CartPoleVectorEnv):
        """A subclass, so that Touchline cannot reset its envs singly."""

    settings = {"n_envs": 64, "n_epochs": 4, "batch_size": 512, "learning_rate": 2e-3}
    run = train(OwnCartPoles, n_timesteps=60_000, compile="off", **settings)
    assert touchline.evaluate(run.model, episodes=4, n_envs=4).mean_reward > 150


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("algo", ["dqn", "sac"])
def test_replay_learns_just_what_it_does_from_single_envs(algo, mode, train, same_weights):
    kwargs = {"continuous": algo == "sac"}
    batched = train(Walks, algo, **TINY, env_kwargs=kwargs | {"mode": mode})
    assert same_weights(batched.model, train(Walk, algo, **TINY, env_kwargs=kwargs).model)


def test_a_run_evaluates_logs_infos_predicts_and_films(train, command, tmp_path):
    run = train(Walks, **ROLLOUTS, eval_freq=32, n_eval_envs=2, log_info=["profit"])
    assert "is_success,profit" in (run.path / "3.monitor.csv").read_text()
    result = touchline.evaluate(run.model, episodes=1, seed=1)
    (episode,) = result.episodes
    assert episode.length <= LIMIT and "profit" in episode.info

    film = tmp_path / "film.mp4"
    command("video", run.path, "--output", film, "--trust", *TRUSTED, "--seed", 1)
    with av.open(film) as video:
        assert len(list(video.decode())) == episode.length + 1

    with run.model.make_env() as env:
        observation, _ = env.reset(seed=0)
        assert env.step(run.model.predict(observation)[0])[0][1] == 1


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("CartPole-v1", {"vec_env": "native"}),
        ("toy_batches:Walks-v0", {}),
        ("toy_batches:IsaacStyle-v0", {"vec_env": "native"}),
        (IsaacStyle, {}),
    ],
)
def test_a_resume_is_exact(env, options, train, same_weights):
    settings = ROLLOUTS | options | {"n_timesteps": 128}
    whole = train(env, **settings, log_folder="whole")
    assert touchline.evaluate(whole.path, episodes=2, trust=TRUSTED).mean_length > 0
    resumed = crash_and_resume(train, env, settings)
    assert same_weights(whole.model, resumed.model)
    (resume,) = resumes_of(resumed)
    assert resume["exact"] and resume["steps"] > 0


def test_a_resume_that_is_not_exact_says_so(train, monkeypatch):
    monkeypatch.setattr(batch_slice, "MOST_REPLAYED_STEPS", 8)
    resumed = crash_and_resume(train, Walks, ROLLOUTS | {"n_timesteps": 128})
    assert resumed.model.steps == 128
    assert "did not return to their saved state" in json.dumps(resumes_of(resumed))


@pytest.mark.slow
def test_a_sweep_keeps_native_runs_apart_and_reports_them():
    options = ROLLOUTS | {"eval_freq": 64, "eval_episodes": 1, "verbose": 0, "n_jobs": 1}
    for vec_env in ("native", "native", "auto"):
        touchline.sweep(["ppo"], ["CartPole-v1"], seeds=[0], vec_env=vec_env, **options)
    assert len(list(Path("logs").rglob("run.json"))) == 2
    touchline.report("logs")


def crash_and_resume(train, env, settings):
    with pytest.raises(Crash):
        train(env, **settings, callbacks=[Mishap(100)], log_folder="cut", checkpoint_seconds=1e-9)
    (record,) = Path("cut").rglob("run.json")
    return touchline.resume(record.parent, trust=TRUSTED, callbacks=[Mishap(100)])


def resumes_of(run):
    return json.loads((run.path / "run.json").read_text())["notes"]["resumes"]

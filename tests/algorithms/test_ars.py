"""ARS makes sb3-contrib's steps, however its candidates are shared among the envs."""

import logging
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import torch
from gymnasium import spaces
from sb3_files import started_from, weights_of
from stable_baselines3.common.logger import Logger

import touchline
from touchline import InputError
from touchline.algorithms import ARS, SAC
from touchline.algorithms.ars.settings import ARSSettings
from touchline.testing import check_algorithm

BOX = spaces.Box(-0.5, 2, (2,))


class Slope(gym.Env):
    """Always starts alike. The actions decide both the rewards and the episode's length."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))

    def __init__(self, action_space=BOX):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.array([0.5, -1, 0], np.float32)
        return self.place, {}

    def step(self, action):
        push = float(np.sum(action))
        self.place = self.place + np.array([0.1 * push, 0.3, 0.2 + push**2], np.float32)
        return self.place, float(np.sin(self.place[0] + push)), self.place[2] > 3, False, {}


class Replayed:
    """Stands for a generator, and gives the draws that sb3-contrib made."""

    def __init__(self, draws):
        self.draws = iter(draws)

    def standard_normal(self, shape, dtype):
        return next(self.draws, torch.zeros(shape)).numpy()


MLP = {"policy_kwargs": {"net_arch": [5]}, "zero_policy": False}
CASES = {
    "linear": ("LinearPolicy", BOX, {}),
    "top": ("LinearPolicy", BOX, {"n_top": 2, "alive_bonus_offset": -0.3, "n_eval_episodes": 2}),
    "mlp": ("MlpPolicy", BOX, MLP | {"learning_rate": 0.1}),
    "discrete": ("MlpPolicy", spaces.Discrete(3), MLP),
}


@pytest.mark.parametrize(
    ("case", "n_envs"), [("linear", 1), ("linear", 6), ("top", 5), ("mlp", 4), ("discrete", 2)]
)
def test_three_rounds_end_on_sb3_contribs_weights(monkeypatch, case, n_envs):
    kind, actions, extra = CASES[case]
    settings = {"n_delta": 3, "delta_std": 0.4, **extra}
    oracle = sb3_contrib.ARS(kind, Slope(actions), seed=1, **settings)
    oracle.set_logger(Logger(None, []))
    oracle.save("before.zip")
    draws = list(torch.randn(3, 3, oracle.n_params))
    with monkeypatch.context() as patch:
        for draw in draws:
            patch.setattr(torch, "normal", lambda draw=draw, **_: draw)
            oracle.learn(1, log_interval=None)
    oracle.save("after.zip")

    settings |= {"n_envs": n_envs}
    loop = started_from("before.zip", "ars", partial(Slope, actions), 10_000, settings)
    ars = loop.algorithm.learners["agent"]
    ars.generator = Replayed(draws)
    ars.population.begin(ars.network.vector(), ars.generator.standard_normal(0, None), 0.4)
    rounds = (progress.figures for progress in loop if progress.learned)
    metrics = [next(rounds) for _ in draws][-1]

    for name in ("train/step_size", "rollout/return_std"):
        assert metrics[name] == pytest.approx(oracle.logger.name_to_value[name], rel=1e-3)
    before, after = (weights_of(touchline.load(path)) for path in ("before.zip", "after.zip"))
    assert (weights_of(loop.model) - after).norm() < 1e-3 * (after - before).norm()


def test_the_defaults_are_sb3_contribs():
    oracle = sb3_contrib.ARS("MlpPolicy", "CartPole-v1")
    ours = dict(ARSSettings())
    assert ours.pop("delta_std") == oracle.delta_std_schedule(1)
    assert (ours.pop("n_top"), oracle.n_top) == (None, oracle.n_delta)
    assert ours == {name: getattr(oracle, name) for name in ours}


def test_schedules_are_read_as_a_round_begins(set_up):
    settings = {"delta_std": "lin_0.5", "learning_rate": "lin_0.1", "n_timesteps": 200}
    rounds = [progress for progress in set_up("ars", Slope, **settings) if progress.learned]
    assert rounds[0].figures["train/delta_std"] == 0.5
    left = 1 - rounds[0].steps / 200
    assert rounds[1].figures["train/delta_std"] == pytest.approx(0.5 * left)
    assert rounds[1].figures["train/learning_rate"] == pytest.approx(0.1 * left)


def test_returns_stay_raw_under_norm_reward(set_up, caplog):
    settings = {"n_timesteps": 200, "n_envs": 2, "alive_bonus_offset": -0.5, "delta_std": 0.5}
    plain = set_up("ars", Slope, **settings)
    with caplog.at_level(logging.WARNING):
        scaled = set_up("ars", Slope, normalize={"norm_obs": False}, **settings)
    assert "ars ranks raw returns" in caplog.text
    for loop in (plain, scaled):
        list(loop)
    torch.testing.assert_close(weights_of(scaled.model), weights_of(plain.model))


def test_it_keeps_to_the_masks(set_up):
    loop = set_up("ars", "toy_envs:Masked-v0", n_envs=2, n_timesteps=100, delta_std=1)
    (feed,) = loop.feeds.values()
    masks = feed.raw_masks.copy()
    for _ in loop:
        assert masks[[0, 1], loop.pool.arrays["agent"].actions[:, 0]].all()
        masks = feed.raw_masks.copy()


def batch_without_a_snapshot(num_envs):
    envs = [partial(gym.make, "CartPole-v1", max_episode_steps=40)] * num_envs
    return gym.vector.VectorWrapper(gym.vector.SyncVectorEnv(envs, autoreset_mode="SameStep"))


@pytest.mark.slow
@pytest.mark.parametrize("env", ["CartPole-v1", batch_without_a_snapshot])
def test_it_resumes_exactly_across_its_resets(env):
    settings = {"n_envs": 3, "frame_stack": 2, "normalize": {"norm_reward": False}}
    verdict = check_algorithm(ARS, env, drivers=False, **settings)
    assert {check.name: check.outcome for check in verdict.checks}["resumes"] == "ok"


def test_a_reset_starts_every_stack_and_score_afresh(set_up):
    loop = set_up("ars", Slope, n_envs=3, n_timesteps=300, delta_std=1, frame_stack=2)
    (feed,) = loop.feeds.values()
    lengths = []
    for progress in loop:
        lengths += [episode.length for episode in progress.episodes]
        if progress.learned:
            assert feed.view.observations["observation"].tolist() == [[0, 0, 0, 0.5, -1, 0]] * 3
    assert max(lengths) <= 16
    assert sum(lengths) < loop.model.steps  # the episodes that a reset cut have no score


def test_a_reset_also_restarts_the_returns_that_scale_rewards(set_up):
    loop = set_up("ars", Slope, n_envs=3, n_timesteps=100, delta_std=1, normalize=True)
    (feed,) = loop.feeds.values()
    running = [(progress.learned, feed.scaler.returns.any()) for progress in loop]
    assert (False, True) in running
    assert (True, True) not in running


def test_a_reset_is_refused_beside_a_replay():
    class Resetting(SAC):
        def learn(self, progress):
            self.feed.request_reset()

    with pytest.raises(InputError, match="does not go with a replay"):
        touchline.train(Resetting, "Pendulum-v1", n_timesteps=4, verbose=0, eval_freq=0)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Slope, {"gamma": 0.9}, "no such setting for ars"),
        (Slope, {"policy_kwargs": {"net_arch": [4]}}, "need policy: MlpPolicy"),
        (Slope, {"policy_kwargs": {"optimizer_class": "SGD"}}, "no optimiser"),
        (Slope, {"n_delta": 10**12}, "n_delta"),
        (partial(Slope, spaces.Box(-np.inf, np.inf, (1,))), {"policy": "MlpPolicy"}, "bounded"),
    ],
)
def test_what_it_cannot_do_is_refused(set_up, env, settings, message):
    with pytest.raises(InputError, match=message):
        set_up("ars", env, **settings)

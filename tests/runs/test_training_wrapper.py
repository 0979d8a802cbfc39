"""A wrapper that shapes what is learned, and is in no score, evaluation or model."""

import gymnasium as gym
import numpy as np
import pytest
from broken_runs import SMALL, broken, resume
from pettingzoo.utils import BaseParallelWrapper
from run_contents import contents_of

import touchline
from touchline import InputError


class Bonus(gym.RewardWrapper):
    def __init__(self, env, size=10.0):
        super().__init__(env)
        self.size = size

    def reward(self, reward):
        return reward + self.size


class Doubled(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (8,))

    def observation(self, observation):
        return np.tile(observation, 2)


class Ticks(gym.Wrapper):
    """Counts the steps of all of its instances."""

    steps = 0

    def step(self, action):
        Ticks.steps += 1
        return super().step(action)


def test_it_teaches_what_an_env_wrapper_would_and_scores_stay_the_envs_own(train, same_weights):
    shaped = train(training_wrapper=[{Bonus: {"size": 3.0}}], **SMALL)
    assert same_weights(shaped.model, train(env_wrapper=[{Bonus: {"size": 3.0}}], **SMALL).model)
    assert not same_weights(shaped.model, train(**SMALL).model)
    _, *episodes = contents_of(shaped.path)["0.monitor.csv"]
    assert episodes
    assert all(float(reward) == int(length) for reward, length in episodes)  # 1 for each step


def test_it_is_in_no_evaluation_and_not_in_the_model(train, monkeypatch):
    monkeypatch.setattr(Ticks, "steps", 0)
    run = train(training_wrapper=Ticks, eval_freq=64, eval_episodes=2, **SMALL)
    assert run.summary["last_evaluation"]["steps"] == Ticks.steps == 128
    for model in (run.model, touchline.load(run.path), touchline.load(run.path, best=True)):
        assert model.recipe().wrappers == ()  # and so loading needed no trust


@pytest.mark.parametrize("eval_freq", [0, 64])
def test_one_that_changes_the_spaces_is_refused_and_leaves_nothing(train, tmp_path, eval_freq):
    with pytest.raises(InputError, match=r"training_wrapper changes.*\(8,\) against \(4,\)"):
        train(training_wrapper=Doubled, eval_freq=eval_freq)
    assert not list(tmp_path.iterdir())


class Silent(BaseParallelWrapper):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, dict.fromkeys(rewards, 0.0), *rest


def test_a_team_learns_from_it_and_is_scored_without_it(train, same_weights):
    options = {"env": "mpe/simple_spread", "algo": "mappo", "n_timesteps": 64, **SMALL}
    run = train(training_wrapper=Silent, **options)
    assert not same_weights(run.model, train(**options).model)
    _, *episodes = contents_of(run.path)["0.monitor.csv"]
    assert episodes
    assert all(float(episode[0]) < 0 for episode in episodes)  # distances are always charged


def test_a_resume_keeps_it(train):
    whole = train(training_wrapper=Bonus, n_timesteps=256, **SMALL)
    resumed = resume(broken(train, training_wrapper=Bonus, **SMALL))
    assert resumed.summary["exact"]
    assert contents_of(resumed.path) == contents_of(whole.path)


def with_bonus(env):
    return Bonus(env)


def test_a_recorded_function_needs_trust(train):
    path = broken(train, training_wrapper=with_bonus, **SMALL)
    with pytest.raises(InputError, match="--trust"):
        resume(path)
    assert resume(path, trust=__name__).summary["exact"]

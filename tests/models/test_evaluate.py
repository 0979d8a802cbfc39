"""`touchline.evaluate`."""

import json
import random

import numpy as np
import pytest
import torch
from toy_envs import Counter

import touchline
from touchline import InputError
from touchline.callbacks import Callback


class Noisy(Counter):
    """Draws from every global generator, when it is made and in each step."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.noise()

    def noise(self):
        return random.random() + np.random.random() + torch.rand(1).item()

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.noise() * action, *rest


def test_each_episode_has_its_reward_length_and_last_info(train):
    run = train("toy_envs:Counter-v0")
    result = touchline.evaluate(run, episodes=4, env_kwargs={"length": 5})
    assert [(each.reward, each.length) for each in result.episodes] == [(15, 5)] * 4
    assert [each.info["step"] for each in result.episodes] == [5] * 4
    assert (result.mean_reward, result.success_rate) == (15, 0.5)
    assert touchline.evaluate(run.model).mean_length == 3
    assert len(touchline.evaluate(run.model).episodes) == 20


@pytest.mark.parametrize(
    ("options", "flags"),
    [({}, []), ({"deterministic": False, "n_envs": 2}, ["--stochastic", "--n-envs", 2])],
)
def test_its_numbers_are_those_of_the_command(train, command, options, flags):
    run = train(normalize=True, frame_stack=2)
    printed = json.loads(command("eval", run.path, "--episodes", 3, "--seed", 7, "--json", *flags))
    for given in (run, run.model, run.path, str(run.path)):
        result = touchline.evaluate(given, episodes=3, seed=7, **options)
        assert result.to_data() == printed
    assert result.success_rate is None


def test_another_env_keeps_the_wrappers_and_needs_no_trust_in_the_models_own(train):
    run = train(Counter, env_wrapper="gymnasium.wrappers.FlattenObservation")
    for given in (run.path, touchline.load(run.path)):
        with pytest.raises(InputError, match="--trust toy_envs"):
            touchline.evaluate(given)
        assert touchline.evaluate(given, lambda: Counter(length=2), 1).mean_reward == 3
    assert touchline.evaluate(run.path, episodes=1, trust="toy_envs").mean_reward == 6


def test_it_leaves_a_run_in_the_same_process_as_it_would_have_been(train, same_weights):
    class Evaluating(Callback):
        def on_step(self, progress):
            if progress.steps % 32 == 0:
                touchline.evaluate(self.run.model, episodes=1, deterministic=False)
                touchline.evaluate(alone.path, Noisy, episodes=1)

    alone = train(Noisy, normalize=True)
    watched = train(Noisy, normalize=True, callbacks=[Evaluating()])
    assert same_weights(alone.model, watched.model)
    seen = np.zeros((40, 3))
    draws = [run.model.predict(seen, deterministic=False)[0].tolist() for run in (alone, watched)]
    assert draws[0] == draws[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"episodes": 0}, "episodes must be a whole number of 1"),
        ({"seed": None}, "seed must be"),
        ({"env": Counter()}, "an id or a function"),
        ({"env": "Pendulum-v1"}, "does not fit"),
        ({"best": True}, "no best with a model"),
        ({"model": 3}, "not a int"),
    ],
)
def test_bad_arguments_are_named(train, arguments, message):
    with pytest.raises(InputError, match=message):
        touchline.evaluate(**{"model": train(n_timesteps=8, n_steps=4).model} | arguments)

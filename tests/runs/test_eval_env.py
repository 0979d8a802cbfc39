"""Evaluations on an env other than the one that is trained in."""

import gymnasium as gym
import numpy as np
import pytest
from broken_runs import SMALL, broken, resume
from run_contents import contents_of

import touchline
from touchline import InputError
from touchline.runs.identity.work import Identity

EVALUATED = {"eval_freq": 64, "eval_episodes": 2, **SMALL}


class Pays(gym.Env):
    """Has CartPole's spaces, and pays `wage` for each of three steps whatever is done."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, wage=-5.0):
        self.wage = wage

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(4, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.zeros(4, np.float32), self.wage, self.time == 3, False, {}


gym.register("HeldOutPays-v0", Pays)


def scores(run):
    return set(np.ravel(contents_of(run.path)["evaluations.npz"]["results"]))


@pytest.mark.parametrize("eval_env", ["HeldOutPays-v0", Pays])
def test_evaluations_are_on_it_and_training_is_untouched(train, same_weights, eval_env):
    run = train(eval_env=eval_env, **EVALUATED)
    assert scores(run) == {-15.0}
    assert run.summary["eval_env"] in ("HeldOutPays-v0", "Pays")
    assert same_weights(run.model, train(**SMALL).model)
    best = touchline.load(run.path, best=True)
    assert best.steps == 64  # no later score was higher
    assert best.recipe().name == "CartPole-v1"


def test_it_takes_eval_env_kwargs(train):
    assert scores(train(eval_env=Pays, eval_env_kwargs={"wage": 2.0}, **EVALUATED)) == {6.0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eval_env": "Acrobot-v1"}, r"eval_env, Acrobot-v1, does not fit.*\(4,\) against \(6,\)"),
        ({"eval_env": "CartPoll-v1"}, "Did you mean 'CartPole-v1'"),
        ({"eval_env": Pays, "eval_freq": 0}, "eval_freq turns off"),
    ],
)
def test_one_that_cannot_serve_is_refused_and_leaves_nothing(train, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(**EVALUATED | options)
    assert not list(tmp_path.iterdir())


def test_a_resume_finds_an_id_by_itself(train):
    resumed = resume(broken(train, eval_env="HeldOutPays-v0", **EVALUATED))
    assert resumed.summary["exact"]
    assert scores(resumed) == {-15.0}


def test_a_resume_imports_a_function_only_with_trust(train):
    path = broken(train, eval_env=Pays, **EVALUATED)
    with pytest.raises(InputError, match="--trust"):
        resume(path)
    assert scores(resume(path, trust=__name__)) == {-15.0}


@pytest.mark.parametrize(("wage", "is_exact"), [(1.0, True), (2.0, False)])
def test_a_resume_must_be_given_a_lambda_again(train, wage, is_exact):
    def paying(wage):
        return lambda: Pays(wage)

    path = broken(train, eval_env=paying(1.0), **EVALUATED)
    with pytest.raises(InputError, match="pass it as eval_env="):
        resume(path)
    resumed = resume(path, eval_env=paying(wage))
    assert resumed.summary["exact"] is is_exact
    assert scores(resumed) == {3.0, 3 * wage}


def test_a_resume_cannot_add_one(train):
    with pytest.raises(InputError, match="Leave eval_env out"):
        resume(broken(train, **EVALUATED), eval_env=Pays)


def test_each_eval_env_makes_other_work():
    def key(eval_env):
        manager = touchline.ExperimentManager("ppo", "CartPole-v1", eval_env=eval_env)
        return Identity.of(manager.spec()).key

    envs = [None, "HeldOutPays-v0", Pays, lambda: Pays(1.0), lambda: Pays(2.0)]
    assert len(set(map(key, envs))) == len(envs)
    assert key(lambda: Pays(1.0)) == key(envs[3])

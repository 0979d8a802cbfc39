"""The setting `per_team`: a side with an algorithm or settings of its own."""

import json

import numpy as np
import pytest
import torch
from broken_runs import broken, resume
from gymnasium import spaces
from pettingzoo import ParallelEnv
from torch.testing import assert_close
from toy_callbacks import Mishap

import touchline
from touchline import InputError
from touchline.algorithms import PPO
from touchline.runs.memory.forecast import forecast
from touchline.settings.entries import Entry
from touchline.settings.resolve import resolve

QUICK = {"n_timesteps": 16, "n_envs": 2, "n_steps": 4, "n_epochs": 1, "eval_freq": 0, "verbose": 0}
QUICK |= {"num_threads": 1}
SMALL_IQL = {"algo": "iql", "learning_starts": 8, "batch_size": 4, "train_freq": 2}


class Duel(ParallelEnv):
    """A `red` is paid for the action that it is shown, and a `blue` for the other one."""

    def __init__(self):
        self.possible_agents = ["red_0", "red_1", "blue_0", "blue_1"]

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.generator = np.random.default_rng(seed)
        self.steps = 0
        return self.show(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.steps += 1
        rewards = {
            agent: float((action == self.shown[agent]) == agent.startswith("red"))
            for agent, action in actions.items()
        }
        ends = dict.fromkeys(actions, self.steps == 3)
        return self.show(), rewards, ends, dict.fromkeys(actions, False), {}

    def show(self):
        self.shown = {agent: int(self.generator.integers(2)) for agent in self.agents}
        return self.shown


class Patient(PPO):
    defaults = {"n_steps": 8, "batch_size": 16}  # noqa: RUF012


def train(per_team, algo="mappo", **settings):
    return touchline.train(algo, Duel, per_team=per_team, **QUICK | settings)


def settings_of(per_team, algo="mappo", **values):
    return resolve(
        algo, Entry({"n_timesteps": 8, **values}, "a.yml", "env"), {"per_team": per_team}
    )


def weights_of(model):
    return {name: dict(policy.state_dict()) for name, policy in model.policies.items()}


@pytest.mark.slow
def test_two_algorithms_each_learn_their_side_and_share_one_file():
    blue = SMALL_IQL | {"learning_rate": 0.01, "batch_size": 16, "gamma": 0, "train_freq": 8}
    run = train({"blue": blue}, n_timesteps=512, n_steps=16, n_epochs=4, learning_rate=0.01, seed=0)
    model = touchline.load(run.path, env=Duel)
    assert [model.algo_of(group) for group in model.policies] == ["mappo", "iql"]
    actions, _ = model.predict(dict.fromkeys(model.agents, np.array([0, 1])))
    assert [each.tolist() for each in actions.values()] == [[0, 1], [0, 1], [1, 0], [1, 0]]
    assert touchline.evaluate(model, episodes=1).episodes[0].by_side == {"red": 3, "blue": 3}


def test_a_sides_settings_reach_only_that_side():
    still = {"learning_rate": 0, "policy_kwargs": {"net_arch": [5]}, "share_policy": False}
    short, long = (train({"blue": still}, seed=0, n_timesteps=steps).model for steps in (8, 16))
    assert list(long.policies) == ["red", "blue_0", "blue_1"]
    for name, policy in long.policies.items():
        pairs = zip(policy.parameters(), short.policies[name].parameters(), strict=True)
        assert all(torch.equal(*pair) for pair in pairs) == (name != "red")
        assert policy.network.actor.output.in_features == (64 if name == "red" else 5)


@pytest.mark.parametrize(
    "per_team",
    [
        {"blue": SMALL_IQL},
        {"red": SMALL_IQL | {"algo": "qmix"}, "blue": {"algo": "happo", "n_steps": 4}},
    ],
)
def test_a_resume_is_exact(per_team):
    settings = {"seed": 0, "n_timesteps": 40, "preset": "none"}
    whole = train(per_team, callbacks=[Mishap()], **settings)
    resumed = resume(broken(train, per_team, at=30, save_freq=22, **settings), env=Duel)
    assert resumed.summary["exact"]
    assert_close(weights_of(resumed.model), weights_of(whole.model), rtol=0, atol=0)


def test_a_side_that_never_learns_is_named(caplog):
    train({"blue": {"n_steps": 100}})
    assert "before the first update of blue" in caplog.text
    assert "of red" not in caplog.text


def test_a_new_run_takes_the_sides_of_the_model_that_it_starts_from():
    first = train({"blue": SMALL_IQL | {"policy_kwargs": {"net_arch": [5]}}})
    manager = touchline.ExperimentManager("mappo", Duel, trained_agent=first.path, **QUICK)
    model = manager.setup_experiment()
    manager.close()
    assert model.side_algos == {"blue": "iql"}
    assert_close(weights_of(model), weights_of(first.model))


def test_a_side_inherits_only_what_means_the_same_to_its_algorithm():
    per_team = {"a": {"algo": "ippo"}, "b": {"algo": "vdn"}, "c": {"algo": "happo"}, "d": None}
    settings = settings_of(per_team, batch_size=7, gamma=0.5)
    sides = {name: side.settings for name, side in settings.sides.items()}
    assert [name for name, side in sides.items() if side.algorithm.batch_size == 7] == ["a", "d"]
    assert {side.algorithm.gamma for side in sides.values()} == {0.5}
    assert [side.policy.share_reward for side in sides.values()] == [False, "team", "team", False]


@pytest.mark.parametrize(
    "side", [{"algo": "qmix", "normalize": True}, {"normalize": {"gamma": 0.5}}]
)
def test_spelt_out_settings_mean_the_same(side):
    data = settings_of({"a": side}).to_data()
    assert resolve("mappo", Entry(json.loads(json.dumps(data)), "", ""), {}).to_data() == data


def test_a_grid_varies_one_sides_setting_and_the_rest_still_follows_the_run():
    spec = touchline.ExperimentManager("mappo", Duel, per_team="{blue: {algo: ippo}}").spec()
    varied = spec.with_values({"per_team.blue.n_epochs": 3, "ent_coef": 0.5}, "--grid").settings
    blue = varied.to_data()["per_team"]["blue"]
    assert (blue["algo"], blue["n_epochs"], blue["ent_coef"]) == ("ippo", 3, 0.5)
    assert varied.algorithm.n_epochs != 3


def test_the_memory_estimate_has_each_sides_parts():
    blue = {"algo": "iql", "buffer_size": 10**6}
    manager = touchline.ExperimentManager("mappo", Duel, per_team={"blue": blue}, n_timesteps=10**6)
    names = " ".join(share.name for share in forecast(manager.spec()).shares)
    assert "replay buffer, at 1,000,000 steps" in names
    assert "the rollout" in names


def test_a_users_algorithm_on_a_side_is_imported_only_with_trust(monkeypatch):
    from touchline.algorithms import registry

    run = train({"blue": {"algo": Patient}})
    monkeypatch.setattr(registry, "_admitted", {})
    for open_it in (touchline.load, touchline.resume):
        with pytest.raises(InputError, match=f"--trust {__name__}"):
            open_it(run.path, env=Duel)
    assert touchline.load(run.path, trust=__name__).algo_of("blue").endswith(":Patient")


@pytest.mark.parametrize(
    ("per_team", "message"),
    [
        ({"bleu": {}}, "no side 'bleu'.*red, blue"),
        ({"blue": {"n_envs": 3}}, "per_team.blue.n_envs: this holds for the whole run"),
        ({"blue": {"algo": "dqn"}}, "per_team.blue.algo: dqn trains one agent.*iql"),
        ({"blue": {"algo": "mapo"}}, "per_team.blue.algo: .*not supported"),
        ({"blue": {"gama": 0.9}}, "per_team.blue.gama: .*'gamma'"),
        ({"blue": {"critic_input": "observations"}}, "one global state"),
        ({"blue": "ippo"}, "needs a mapping"),
        (["blue"], "expected sides"),
        ("{blue: ", "per_team: cannot read"),
    ],
)
def test_what_a_side_cannot_have_is_refused(per_team, message):
    with pytest.raises(InputError, match=message):
        train(per_team)

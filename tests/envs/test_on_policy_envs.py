"""Envs that were written for on-policy or light_mappo."""

import numpy as np
import pytest
from gymnasium import spaces
from toy_listed_teams import MultiDiscrete, Signals, Skirmish

import touchline
from touchline import InputError
from touchline.envs import OnPolicyEnv, Pool
from touchline.envs.format.old_spaces import as_gymnasium

SIGNALS = "onpolicy/toy_listed_teams.Signals"
QUICK = {"n_timesteps": 8, "n_envs": 2, "n_steps": 4, "n_epochs": 1, "eval_freq": 0, "verbose": 0}
QUICK |= {"num_threads": 1}


def test_it_is_learned_and_its_stored_model_needs_trust():
    settings = {"n_timesteps": 768, "n_steps": 32, "n_epochs": 8, "learning_rate": 3e-3}
    run = touchline.train("mappo", SIGNALS, env_kwargs={"time_limit": 2}, **QUICK | settings)
    with pytest.raises(InputError, match="--trust toy_listed_teams"):
        touchline.evaluate(run.path)
    assert touchline.evaluate(run.path, trust="toy_listed_teams").mean_reward == 2


def test_a_file_cannot_call_a_function_of_a_known_package_without_trust():
    from touchline.envs.recipe import EnvRecipe

    stored = EnvRecipe("onpolicy/touchline.envs.make_atari_env").to_data()
    with pytest.raises(InputError, match=r"--trust touchline\.envs"):
        EnvRecipe.from_data(stored, [])


def test_choices_are_one_hot_and_end_to_end():
    inner = Signals()
    inner.action_space = [MultiDiscrete([[0, 1], [1, 2]])] * 2
    env = OnPolicyEnv(inner)
    assert env.action_space("agent_0") == spaces.MultiDiscrete([2, 2], start=[0, 1])
    env.reset(seed=0)
    env.step({"agent_0": np.array([1, 1]), "agent_1": np.array([0, 2])})
    assert inner.given.tolist() == [[0, 1, 1, 0], [1, 0, 0, 1]]


def test_an_episode_follows_from_its_seed_and_leaves_the_global_generators_alone():
    np.random.seed(0)
    with Pool(Signals, 3, seed=5) as several, Pool(Signals, 1, seed=7) as one:
        several.reset()
        one.reset()
        for _ in range(3):
            among_others = several.step(dict.fromkeys(several.agents, (0, 0, 0)))[0]
            alone = one.step(dict.fromkeys(one.agents, (0,)))[0]
            np.testing.assert_array_equal(among_others["agent_1"][2], alone["agent_1"][0])
    assert np.random.random() == np.random.RandomState(0).random()


def test_six_values_bring_masks_a_state_a_death_and_a_time_limit():
    env = OnPolicyEnv(Skirmish(), one_hot=False)
    _, infos = env.reset(seed=0)
    assert infos["agent_2"]["action_mask"] == [0, 1]
    steps = [env.step(dict.fromkeys(env.agents, 1)) for _ in range(3)]
    assert [step[1]["agent_1"] for step in steps] == [[3], [2], [2]]  # the dead agent does nothing
    assert steps[0][2] == {"agent_0": True, "agent_1": False, "agent_2": False}
    assert steps[2][2] == {"agent_1": False, "agent_2": False}
    assert steps[2][3] == {"agent_1": True, "agent_2": True}
    assert env.state().tolist() == [3] * 12
    model = touchline.train("mappo", lambda: OnPolicyEnv(Skirmish(), False), **QUICK).model
    assert touchline.evaluate(model, episodes=1).mean_reward == 7


def test_the_particles_own_time_limit_is_a_truncation():
    class Timed(Signals):
        world_length = 1

        def step(self, actions):
            observations, rewards, dones, infos = super().step(actions)
            return observations, rewards, ~dones, infos

    env = OnPolicyEnv(Timed())
    env.reset(seed=0)
    _, _, terminated, truncated, _ = env.step(dict.fromkeys(env.agents, 0))
    assert (terminated["agent_0"], truncated["agent_0"], env.agents) == (False, True, [])


def test_the_old_gyms_spaces_are_converted():
    old = pytest.importorskip("gym").spaces
    given = old.Dict(a=old.Box(-1, 2, (3,)), b=old.Tuple([old.MultiDiscrete([2, 3])]))
    expected = spaces.Dict(
        a=spaces.Box(-1, 2, (3,)), b=spaces.Tuple([spaces.MultiDiscrete([2, 3])])
    )
    assert as_gymnasium(given) == expected


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        (Skirmish, {}, "Say how Skirmish takes a discrete action"),
        (SIGNALS, {"time_limit": 0}, "time_limit must be"),
        (SIGNALS, {"one_hot": "yes"}, "one_hot must be"),
        (SIGNALS, {"size": 3}, "must accept the arguments"),
        ("onpolicy/toy_listed_teams.Relay", {}, "a list with a space for each agent"),
        ("onpolicy/toy_listed_teams.Nothing", {}, "has no 'Nothing'"),
    ],
)
def test_what_is_unclear_or_wrong_is_refused(env, arguments, message):
    with pytest.raises(InputError, match=message):
        Pool(env, env_kwargs=arguments)

"""Gymnasium envs with a Tuple entry for each agent: a toy, and the real lbforaging and rware."""

import gymnasium as gym
import numpy as np
import pytest
from toy_listed_teams import Relay

import touchline
from touchline import InputError
from touchline.envs import Pool
from touchline.envs.format.step_format import Needs
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe

FORAGING = "lbforaging:Foraging-5x5-2p-1f-v3"
QUICK = {"n_timesteps": 8, "n_envs": 2, "n_steps": 4, "n_epochs": 1, "eval_freq": 0, "verbose": 0}
QUICK |= {"num_threads": 1}


def pool_of(source, **kwargs):
    return ArrayPool(EnvRecipe(source, kwargs, for_teams=True).factory(), 1, 0, needs=Needs())


@pytest.mark.filterwarnings("error")  # Gymnasium's checker would warn of the list of rewards
@pytest.mark.parametrize(
    ("one_reward", "rewards", "score"),
    [(False, [[1, 2], [1, 2], [0, 2], [0, 2]], 5), (True, [[3, 3], [3, 3], [2, 2], [2, 2]], 10)],
)
def test_each_entry_is_an_agent_that_may_leave_early(one_reward, rewards, score):
    with pool_of("Relay-v0", one_reward=one_reward) as pool:
        arrays = pool.arrays["agent"]
        seen = []
        for _ in range(4):
            arrays.actions[:] = arrays.observations["observation"]
            episodes = pool.step().episodes
            seen.append([arrays.rewards[0].tolist(), *arrays.terminated[0], *arrays.truncated[0]])
    assert [step[0] for step in seen] == rewards
    assert [step[1:] for step in seen] == [[0, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]]
    assert [(episode.reward, episode.length) for episode in episodes] == [(score, 4)]


def test_a_stored_model_reads_the_env_as_a_team_and_heeds_its_masks():
    run = touchline.train("mappo", "Relay-v0", env_kwargs={"masked": True}, **QUICK)
    assert touchline.load(run.path).agents == ["agent_0", "agent_1"]
    assert touchline.evaluate(run.path, episodes=3).mean_reward == 5  # only one action is legal


def test_an_algorithm_for_one_agent_names_those_for_teams():
    with pytest.raises(InputError, match=r"one for each agent.*mappo"):
        touchline.train("ppo", Relay, **QUICK)


def test_a_function_must_make_a_new_env_each_time():
    only = Relay()
    with pytest.raises(InputError, match="in use"):
        touchline.train("mappo", lambda: only, **QUICK)


def test_a_list_of_the_wrong_length_names_the_env_and_the_step():
    class Short(Relay):
        def step(self, actions):
            observations, rewards, *rest = super().step(actions)
            return observations, rewards[:1], *rest

    with pytest.raises(InputError, match=r"Env 0.*step 1.*list of 2 rewards"):
        touchline.train("mappo", Short, **QUICK)


def test_foraging_plays_as_the_package_does_and_is_scored_by_the_sum():
    pytest.importorskip("lbforaging")
    generator = np.random.default_rng(0)
    endings = set()
    with Pool(FORAGING) as pool:
        for seed in range(8):
            oracle = gym.make(FORAGING, disable_env_checker=True)
            expected, _ = oracle.reset(seed=seed)
            observations, _ = pool.reset(seed=seed)
            total = 0
            is_over = False
            while not is_over:
                np.testing.assert_array_equal(np.vstack(list(observations.values())), expected)
                actions = generator.choice([1, 2, 3, 4, 5, 5], 2).tolist()
                expected, paid, is_over, _, _ = oracle.step(actions)
                by_agent = dict(zip(pool.agents, np.reshape(actions, (2, 1)), strict=True))
                observations, rewards, terminated, truncated, (info,) = pool.step(by_agent)
                assert [reward[0] for reward in rewards.values()] == pytest.approx(paid)
                total += sum(paid)
            is_eaten = not oracle.unwrapped.field.any()
            assert info["episode"]["r"] == pytest.approx(total) == float(is_eaten)
            assert (terminated["agent_0"][0], truncated["agent_0"][0]) == (is_eaten, not is_eaten)
            assert info["final_info"]["agent_0"]["is_success"] == is_eaten
            endings.add(is_eaten)
    assert endings == {True, False}


@pytest.mark.parametrize("time_limit_ends", [False, True])
@pytest.mark.parametrize(
    ("package", "env", "limit"),
    [("lbforaging", FORAGING, {}), ("rware", "rware-tiny-2ag-v2", {"max_steps": 50})],
)
def test_a_time_limit_is_a_truncation_unless_it_is_to_end_the_return(
    package, env, limit, time_limit_ends
):
    pytest.importorskip(package)
    with pool_of(env, time_limit_ends=time_limit_ends, **limit) as pool:
        lengths = [episode.length for _ in range(50) for episode in pool.step().episodes]
        assert lengths == [50]
        assert pool.arrays["agent"].terminated.all() == time_limit_ends
        assert pool.arrays["agent"].truncated.all() != time_limit_ends


def test_a_function_that_makes_a_gridworld_gives_the_same_team():
    pytest.importorskip("lbforaging")
    with Pool(lambda: gym.make(FORAGING), seed=1) as made, Pool(FORAGING, seed=1) as named:
        np.testing.assert_equal(made.reset(), named.reset())

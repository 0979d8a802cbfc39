"""The batched particles, held to mpe2."""

from importlib import import_module

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from touchline import InputError
from touchline.envs import Pool
from touchline.envs.registry import find_source

ORACLES = {
    "spread": "simple_spread_v4",
    "reference": "simple_reference_v3",
    "speaker_listener": "simple_speaker_listener_v4",
}
CASES = [
    ("spread", {}),
    ("spread", {"N": 1, "max_cycles": 7}),
    ("spread", {"N": 9, "local_ratio": 0.2}),
    ("reference", {"local_ratio": 0.9}),
    ("speaker_listener", {}),
]


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(("task", "kwargs"), CASES)
def test_a_pool_matches_mpe2_step_for_step(task, kwargs, continuous):
    kwargs = kwargs | {"continuous_actions": continuous}
    oracles = [import_module(f"mpe2.{ORACLES[task]}").parallel_env(**kwargs) for _ in range(2)]
    with Pool(f"mpe/simple_{task}", 2, seed=5, env_kwargs=kwargs) as pool:
        assert pool.agents == oracles[0].possible_agents
        assert pool.shared_observation_space == oracles[0].state_space
        for agent in pool.agents:
            assert pool.observation_space[agent] == oracles[0].observation_space(agent)
            assert pool.action_space[agent] == oracles[0].action_space(agent)
        pool.reset()
        pool.action_space.seed(0)
        for env, oracle in enumerate(oracles):
            oracle.reset(seed=5 + env)
        returns = np.zeros(2)
        for _ in range(55):
            chosen = [pool.action_space.sample() for _ in oracles]
            *ours, infos = pool.step(
                {agent: [each[agent] for each in chosen] for agent in pool.agents}
            )
            for env, oracle in enumerate(oracles):
                theirs = list(oracle.step(chosen[env])[:4])
                returns[env] += np.mean(list(theirs[1].values()))
                if not oracle.agents:
                    np.testing.assert_allclose(
                        infos[env]["final_shared_observation"], oracle.state(), atol=1e-5
                    )
                    for agent in pool.agents:
                        np.testing.assert_allclose(
                            infos[env]["final_obs"][agent], theirs[0][agent], atol=1e-5
                        )
                    assert infos[env]["episode"] == {
                        "r": pytest.approx(returns[env]),
                        "l": kwargs.get("max_cycles", 25),
                    }
                    theirs[0], returns[env] = oracle.reset()[0], 0
                for got, expected in zip(ours, theirs, strict=True):
                    for agent in pool.agents:
                        np.testing.assert_allclose(got[agent][env], expected[agent], atol=1e-5)
                np.testing.assert_allclose(
                    pool.shared_observation()[env], oracle.state(), atol=1e-5
                )


@pytest.mark.parametrize("other", [{"workers": 2}, {"env_kwargs": {"render_mode": "rgb_array"}}])
def test_workers_and_single_envs_play_the_same_episode(other):
    def play(**options):
        with Pool("mpe/simple_speaker_listener", 3, seed=1, **options) as pool:
            steps = [
                pool.step({"speaker_0": [0, 1, 2], "listener_0": [1, 4, step % 5]})
                for step in range(25)
            ]
        return [step[:4] for step in steps[:-1]], steps[-1][4]

    np.testing.assert_equal(play(**other), play())


@pytest.mark.parametrize("task", ORACLES)
def test_a_single_env_follows_pettingzoos_api(task):
    parallel_api_test(find_source(f"mpe/simple_{task}")(), num_cycles=60)


@pytest.mark.parametrize(("silenced", "heard"), [(False, [0, 0, 1]), (True, [0, 0, 0])])
def test_silenced_messages_do_not_arrive(silenced, heard):
    with Pool("mpe/simple_speaker_listener", env_kwargs={"silenced": silenced}) as pool:
        assert (
            pool.step({"speaker_0": [2], "listener_0": [0]})[0]["listener_0"][0, -3:].tolist()
            == heard
        )


@pytest.mark.parametrize(
    ("env", "kwargs", "message"),
    [
        ("mpe/simple_sprad", {}, "Did you mean 'mpe/simple_spread'"),
        ("simple_spread", {}, "Did you mean 'mpe/simple_spread'"),
        ("mpe/simple_spread", {"n": 4}, "Did you mean 'N'"),
        ("mpe/simple_spread", {"N": 0}, "N must be"),
        ("mpe/simple_spread", {"local_ratio": 2}, "local_ratio must be"),
        ("mpe/simple_reference", {"silenced": "maybe"}, "silenced must be"),
    ],
)
def test_bad_arguments_are_named(env, kwargs, message):
    with pytest.raises(InputError, match=message):
        Pool(env, env_kwargs=kwargs)


def test_an_action_outside_the_space_is_refused():
    with (
        Pool("mpe/simple_speaker_listener") as pool,
        pytest.raises(InputError, match="speaker_0 has no action"),
    ):
        pool.step({"speaker_0": [3], "listener_0": [0]})

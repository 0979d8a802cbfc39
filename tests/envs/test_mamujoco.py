"""MaMuJoCo by its short names, on the real package."""

import gymnasium as gym
import numpy as np
import pytest

from touchline import InputError
from touchline.envs import Pool
from touchline.envs.families.mamujoco.family import MaMuJoCo

pytest.importorskip("mujoco")
pytest.importorskip("gymnasium_robotics")


def test_the_team_plays_gymnasiums_robot_and_has_its_score():
    robot = gym.make("Hopper-v5")
    state, _ = robot.reset(seed=4)
    total = 0
    is_over = False
    with Pool("mamujoco/Hopper-3x1", seed=4) as pool:
        pool.reset()
        while not is_over:
            np.testing.assert_allclose(pool.shared_observation()[0], state, atol=1e-5)
            state, reward, is_over, _, _ = robot.step(np.array([0.5, -0.25, 0.125]))
            total += reward
            *_, (info,) = pool.step(
                {"agent_0": [[0.5]], "agent_1": [[-0.25]], "agent_2": [[0.125]]}
            )
    assert info["episode"]["r"] == pytest.approx(total)


@pytest.mark.slow
@pytest.mark.parametrize("env", [*MaMuJoCo().suggested_ids(), "mamujoco/ManySegmentSwimmer-2x3"])
def test_every_name_makes_a_team_that_steps(env):
    with Pool(env, seed=0) as pool:
        pool.reset()
        _, rewards, *_ = pool.step({k: [space.sample()] for k, space in pool.action_space.items()})
    assert len(rewards) > 1


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        ("mamujoco/Halfcheetah-2x3", {}, "Did you mean 'mamujoco/HalfCheetah-2x3'"),
        ("mamujoco/Hopper-3x1", {"agent_conf": None}, "sets agent_conf"),
        ("mamujoco/Hopper-3x1", {"obsk": 0}, "obsk"),
    ],
)
def test_wrong_names_and_arguments_are_refused(env, arguments, message):
    with pytest.raises(InputError, match=message):
        Pool(env, env_kwargs=arguments)

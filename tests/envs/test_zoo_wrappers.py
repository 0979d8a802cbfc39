import ale_py  # noqa: F401 (it registers the games)
import gymnasium as gym
import numpy as np
import pytest
from rl_zoo3 import wrappers as zoo

from touchline import envs


def goal_env():
    env = gym.make("Pendulum-v1", max_episode_steps=9)
    space = gym.spaces.Dict(
        observation=env.observation_space,
        achieved_goal=env.observation_space,
        desired_goal=env.observation_space,
    )
    return gym.wrappers.TransformObservation(env, lambda seen: dict.fromkeys(space, seen), space)


@pytest.mark.parametrize(
    ("ours", "theirs", "arguments", "make_env"),
    [
        (envs.FrameSkip, zoo.FrameSkip, {"skip": 4}, None),
        (envs.HistoryWrapper, zoo.HistoryWrapper, {"horizon": 3}, None),
        (envs.HistoryWrapper, zoo.HistoryWrapperObsDict, {}, goal_env),
        (envs.TimeFeatureWrapper, zoo.TimeFeatureWrapper, {}, None),
        (envs.TimeFeatureWrapper, zoo.TimeFeatureWrapper, {"test_mode": True}, goal_env),
        (envs.MaskVelocityWrapper, zoo.MaskVelocityWrapper, {}, None),
        (
            envs.ResizeObservation,
            zoo.YAMLCompatResizeObservation,
            {"shape": [30, 20]},
            lambda: gym.make("ALE/Pong-v5"),
        ),
    ],
)
def test_each_gives_what_the_zoos_gives(ours, theirs, arguments, make_env):
    def play(wrapper):
        env = wrapper(
            (make_env or (lambda: gym.make("Pendulum-v1", max_episode_steps=9)))(), **arguments
        )
        env.action_space.seed(0)
        record = [gym.spaces.flatten(env.observation_space, env.reset(seed=0)[0])]
        for _ in range(25):
            seen, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            record += [
                gym.spaces.flatten(env.observation_space, seen),
                [reward, terminated, truncated],
            ]
            if terminated or truncated:
                record.append(gym.spaces.flatten(env.observation_space, env.reset()[0]))
        return np.concatenate(record)

    np.testing.assert_allclose(play(ours), play(theirs), atol=1e-6)

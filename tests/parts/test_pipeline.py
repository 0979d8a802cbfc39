import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from touchline import InputError
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe
from touchline.parts.experience.feed import Feed
from touchline.parts.experience.normalisers import RunningMoments
from touchline.parts.experience.pipeline import Pipeline
from touchline.parts.experience.policy import Policy
from touchline.parts.networks import ActorCritic
from touchline.parts.settings.actor_critic import ActorCriticSettings
from touchline.parts.settings.policy import NormalizeSettings


def encode(space, *observations):
    return Pipeline(space, None, 1, False)({"observation": np.array(observations)})["observation"]


def test_normalising_then_stacking_equals_the_zoos_wrappers():
    options = {"gamma": 0.9, "clip_obs": 1.5, "clip_reward": 0.7}
    envs = DummyVecEnv([lambda: gym.make("Pendulum-v1", max_episode_steps=7)] * 3)
    envs.seed(4)
    oracle = VecFrameStack(VecNormalize(envs, **options), 3)
    settings = NormalizeSettings(**options)
    with ArrayPool(EnvRecipe("Pendulum-v1", {"max_episode_steps": 7}).factory(), 3, 4) as pool:
        policy = Policy(
            pool.layout.groups["agent"],
            ActorCriticSettings(normalize=settings, frame_stack=3),
            ActorCritic,
            torch.device("cpu"),
        )
        feed = Feed(pool.arrays, "agent", policy, learning=True)
        np.testing.assert_allclose(feed.view.observations["observation"], oracle.reset(), atol=1e-4)
        for actions in np.random.default_rng(0).uniform(-2, 2, (30, 3, 1)).astype(np.float32):
            feed.submit(actions)
            pool.step()
            outcome = feed.advance()
            observations, rewards, ended, infos = oracle.step(actions)
            np.testing.assert_allclose(
                feed.view.observations["observation"], observations, atol=1e-4
            )
            np.testing.assert_allclose(outcome.rewards, rewards, atol=1e-4)
            np.testing.assert_array_equal(outcome.truncated, ended)
            if ended.any():
                last = [info["terminal_observation"] for info in infos]
                np.testing.assert_allclose(
                    outcome.last_view.observations["observation"], last, atol=1e-4
                )


@given(
    st.integers(0, 999),
    st.lists(st.integers(0, 6), min_size=1, max_size=8).filter(lambda sizes: sum(sizes) > 3),
)
def test_running_moments_are_those_of_all_rows(seed, sizes):
    batches = [
        np.random.default_rng([seed, n]).normal(3, 2, (size, 2)) for n, size in enumerate(sizes)
    ]
    moments = RunningMoments((2,))
    for batch in batches:
        moments.update(batch)
    np.testing.assert_allclose(moments.mean, np.concatenate(batches).mean(0), atol=1e-3)
    np.testing.assert_allclose(moments.var, np.concatenate(batches).var(0), atol=2e-3)


@given(
    st.integers(0, 999),
    st.integers(2, 4),
    st.sampled_from([(1,), (3,), (2, 3), (4, 5, 1), (4, 5, 3), (2, 4, 5)]),
)
def test_stacks_equal_a_naive_history(seed, depth, shape):
    rng = np.random.default_rng(seed)
    pipeline = Pipeline(spaces.Box(0, 255, shape, np.uint8), None, depth, False)
    stacks, histories = None, [[], [], []]
    for _ in range(8):
        frames, starts = rng.integers(1, 256, (3, *shape), dtype=np.uint8), rng.random(3) < 0.3
        earlier, untouched = stacks, stacks and stacks["observation"].clone()
        stacks = pipeline({"observation": frames}, stacks, starts)
        assert earlier is None or torch.equal(earlier["observation"], untouched)
        for row, frame in enumerate(frames.transpose(0, 2, 3, 1) if shape == (2, 4, 5) else frames):
            histories[row] = [frame] if starts[row] else [*histories[row], frame]
            expected = np.concatenate(([frame * 0] * depth + histories[row])[-depth:], axis=-1)
            np.testing.assert_array_equal(stacks["observation"][row], expected)


def test_choices_are_one_hot_from_their_start():
    assert encode(spaces.Discrete(3, start=-1), -1, 0, 1).tolist() == [
        [1, 0, 0],
        [0, 1, 0],
        [0, 0, 1],
    ]
    assert encode(spaces.MultiDiscrete([2, 3], start=[5, -1]), [6, -1]).tolist() == [
        [0, 1, 1, 0, 0]
    ]
    with pytest.raises(InputError, match="outside its space"):
        encode(spaces.Discrete(3, start=-1), 2)


def test_images_stay_bytes():
    image = encode(spaces.Box(0, 255, (3, 8, 9), np.uint8), np.ones((3, 8, 9), np.uint8))
    assert (image.dtype, image.shape) == (torch.uint8, (1, 8, 9, 3))


def test_only_present_rows_and_chosen_keys_are_normalised():
    space = spaces.Dict(a=spaces.Box(-9, 9, (1,)), b=spaces.Box(-9, 9, (1,)))
    pipeline = Pipeline(space, NormalizeSettings(norm_obs_keys=["a"]), 1, False)
    raw = {key: np.array([[1.0], [3.0], [9.0]]) for key in "ab"}
    pipeline.update(raw, np.array([True, True, False]))
    np.testing.assert_allclose(pipeline(raw)["a"][:, 0], [-1, 1, 7], atol=1e-2)
    np.testing.assert_array_equal(pipeline(raw)["b"], raw["b"])
    with pytest.raises(InputError, match="'c'"):
        Pipeline(space, NormalizeSettings(norm_obs_keys=["c"]), 1, False)

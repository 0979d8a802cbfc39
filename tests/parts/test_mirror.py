from functools import partial
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_envs import Scripted

from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe
from touchline.parts.experience.feed import Feed
from touchline.parts.experience.policy import Policy
from touchline.parts.experience.replay.buffer import ReplayBuffer
from touchline.parts.networks import QNetwork
from touchline.parts.settings.off_policy import QPolicySettings
from touchline.parts.settings.replay import ReplaySettings

DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    ),
]


def pictures(lengths, shape):
    def drawn(number):
        return np.random.default_rng(int(number.item())).integers(256, size=shape, dtype=np.uint8)

    return gym.wrappers.TransformObservation(
        Scripted(lengths), drawn, gym.spaces.Box(0, 255, shape, np.uint8)
    )


def having_room(answer):
    return patch("touchline.parts.experience.replay.builder.has_room_for", return_value=answer)


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=30)
@given(
    st.lists(st.integers(-9, 9).filter(bool), min_size=1, max_size=4),
    st.sampled_from([(5, 4, 1), (3, 5, 4), (4, 5, 3)]),
    *(st.integers(1, most) for most in (3, 12, 4, 4)),
    st.lists(st.integers(1, 20), min_size=2, max_size=5),
)
def test_batches_from_the_device_equal_those_from_the_host(
    device, lengths, shape, n_envs, capacity, stack, n_steps, gaps
):
    with ArrayPool(EnvRecipe(partial(pictures, lengths, shape)).factory(), n_envs, 0) as pool:
        policy = Policy(
            pool.layout.groups["agent"],
            QPolicySettings(frame_stack=stack),
            QNetwork,
            torch.device(device),
        )
        feed, actions = Feed(pool.arrays, "agent", policy, learning=True), np.zeros(n_envs, int)
        options = ReplaySettings(
            buffer_size=capacity * n_envs, n_steps=n_steps, learning_starts=0, batch_size=100
        )

        def buffer(mirrored):
            with having_room(mirrored):
                return ReplayBuffer(options, feed, actions, np.random.default_rng(0))

        def play(steps, *buffers):
            for _ in range(steps):
                pool.step()
                outcome = feed.advance()
                for each in buffers:
                    each.record(actions, outcome)

        def compare():
            with patch.object(mirrored.store, "stacks", side_effect=AssertionError):
                ((ours, _),) = mirrored.batches(0)
            ((expected, _),) = plain.batches(0)
            torch.testing.assert_close(ours.columns, expected.columns, rtol=0, atol=0)

        earlier = buffer(False)
        play(gaps[0], earlier)
        plain, mirrored = buffer(False), buffer(True)
        for gap in gaps:
            play(gap, plain, mirrored)
            compare()
        for each in (plain, mirrored):
            each.inherit(earlier.store.state_dict())
        play(1, plain, mirrored)
        compare()


@pytest.mark.parametrize("normalize", [False, True])
def test_a_mirror_does_not_change_a_run(train, same_weights, normalize):
    def model(mirrored):
        with having_room(mirrored):
            return train(
                partial(pictures, [5, -7], (36, 36, 1)), "dqn", frame_stack=2, normalize=normalize
            ).model

    assert same_weights(model(True), model(False))

"""Hindsight replay with `copy_info_dict`."""

from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from stored_steps import transitions
from toy_callbacks import Crash, Mishap

import touchline
from touchline import InputError
from touchline.parts.experience.replay.infos import InfoRing
from touchline.runs.storage.state_file import load_state

ENV = "toy_goals:CostlyBits-v0"
WITH_INFOS = {
    "replay_buffer_class": "HerReplayBuffer",
    "replay_buffer_kwargs": {"copy_info_dict": True},
    "buffer_size": 60,  # so that the rings wrap
    "policy_kwargs": {"net_arch": [8]},
}


def assert_rewards_have_their_steps_costs(replay):
    times = np.arange(replay.store.oldest, replay.store.time).repeat(10)
    batch = transitions(replay, times, np.arange(len(times)) % 2)
    after = batch.next_view.observations
    missed = (after["achieved_goal"] != after["desired_goal"]).any(1).float()
    assert missed.mean() < 0.8  # so goals were replaced, as few steps reach their own
    assert torch.equal(batch["rewards"], -missed - batch["actions"].ravel() / 8)


@pytest.mark.parametrize("workers", [None, 1])
def test_compute_reward_gets_the_info_of_the_step_that_is_relabelled(set_up, workers):
    loop = set_up(
        "dqn", ENV, workers=workers, n_envs=2, learning_starts=1000, n_timesteps=1000, **WITH_INFOS
    )
    with loop.pool:
        list(islice(loop, 50))
        assert_rewards_have_their_steps_costs(loop.replays[0])


def test_a_step_that_stands_in_for_a_lost_envs_is_not_relabelled(set_up):
    loop = set_up("dqn", ENV, n_envs=2, learning_starts=1000, n_timesteps=1000, **WITH_INFOS)
    state = loop.pool.state_dict()
    state["envs"][1]["actions"] = None
    assert loop.pool.load_state_dict(state) == [1]
    next(iter(loop))
    assert not transitions(loop.replays[0], np.zeros(50, int), np.ones(50, int))["rewards"].any()


def test_it_resumes_exactly(train, same_weights):
    options = WITH_INFOS | {"n_timesteps": 256, "save_freq": 106}
    whole = train(ENV, "dqn", **options)
    with pytest.raises(Crash):
        train(ENV, "dqn", **options, log_folder="broken", callbacks=[Mishap(230)])
    resumed = touchline.resume(
        "broken/dqn/CostlyBits-v0_1", callbacks=[Mishap(230)], trust=["toy_goals"]
    )
    assert resumed.summary["exact"]
    assert same_weights(whole.model, resumed.model)


def test_a_saved_buffer_brings_its_infos_and_one_without_them_is_refused(train):
    options = WITH_INFOS | {"n_timesteps": 80, "trust": ["toy_goals"], "save_replay_buffer": True}
    first = train(ENV, "dqn", **options)
    second = train(ENV, "dqn", **options | {"n_timesteps": 8}, trained_agent=first.path)
    saved = load_state(second.path / "replay_buffer.safetensors")["store"]
    actions = np.roll(saved["columns"]["actions"], -saved["infos"]["start"], 0)[:-1]
    ring = InfoRing(100, 2)
    ring.unpack(saved["infos"])
    infos = ring.read(
        np.arange(14, 44).repeat(2), np.arange(60) % 2
    )  # 26 of these 30 are the first run's
    assert [info["cost"][0] for info in infos] == (actions.ravel() / 8).tolist()
    plain = {"replay_buffer_class": None, "replay_buffer_kwargs": None}
    bare = train(ENV, "dqn", **options | plain)
    with pytest.raises(InputError, match="no infos"):
        train(ENV, "dqn", **options, trained_agent=bare.path)


dtypes = st.sampled_from([bool, np.uint8, np.int64, np.float32, np.float64, "U3"])
keys = st.sampled_from(["a", "b", "!array", "!pairs", 1, (0, 1)])
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=3)
    | arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0, max_side=2))
    | st.floats(width=32).map(np.float32)
    | st.floats().map(np.float64),
    lambda inner: (
        st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(keys, inner, max_size=2)
    ),
    max_leaves=4,
)


@given(st.dictionaries(keys, values, max_size=3))
def test_an_info_comes_back_with_its_types(info):
    first, second = InfoRing(3, 2), InfoRing(3, 2)
    first.write(4, [None, info])
    second.unpack(first.packed(3, 5))
    with np.printoptions(floatmode="unique"):
        assert repr(second.read(np.array([4]), np.array([1]))) == repr([info])


def test_an_entry_that_is_not_data_is_left_out_with_one_warning(caplog):
    ring = InfoRing(3, 2)
    ring.write(0, [{"cost": 1, "simulator": object()}] * 2)
    assert ring.read(np.array([0]), np.array([1])) == [{"cost": 1}]
    assert caplog.text.count("'simulator'") == 1

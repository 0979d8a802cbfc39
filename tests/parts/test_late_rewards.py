"""A reward that is paid to an agent after it has left."""

import copy
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from toy_late_teams import Investor, Legacy

from touchline.runs.storage.state_file import load_state, save_state

PLAIN = {"gamma": 1, "gae_lambda": 1, "normalize_values": False, "normalize_advantage": False}


def collect(loop):
    """The columns that the next update would learn from, as [sample x step, agent]."""
    ppo, feed = loop.algorithm.learners["agent"], loop.feeds["agent"]
    while not ppo.ready:
        ppo.act()
        loop.pool.step()
        ppo.record(feed.advance())
    data = ppo.collector.take(ppo.chunk_length, False, ppo.policy.value_scale)[0]
    names = ("returns", "present", "advantages", "values", "observations/observation")
    return {
        name.partition("/")[0]: data.columns[name].reshape(data["present"].numel() // 2, -1)
        for name in names
    }


def returns_of_agent_1(data):
    """Pairs of the step, which the observation shows, and its return."""
    counted = data["present"][:, 1].bool()
    steps, returns = data["observations"][counted, 1], data["returns"][counted, -1]
    return [(int(step), round(float(value), 3)) for step, value in zip(steps, returns, strict=True)]


@pytest.mark.parametrize("algo", ["mappo", "rmappo", "ippo"])
def test_a_late_reward_is_credited_to_the_agents_last_step(set_up, algo):
    data = collect(set_up(algo, Legacy, n_steps=12, **PLAIN | {"gamma": 0.5}))
    assert returns_of_agent_1(data) == [(1, 1 + 111 / 2), (2, 111)] * 2


@pytest.mark.parametrize("algo", ["mappo", "rmappo", "ippo"])
def test_a_last_step_in_an_earlier_rollout_is_learned_from_once_its_reward_is_whole(set_up, algo):
    loop = set_up(algo, Legacy, n_steps=2, n_envs=3, **PLAIN)
    rollouts = [collect(loop) for _ in range(6)]
    last_steps = [
        [value for step, value in returns_of_agent_1(data) if step == 2] for data in rollouts
    ]
    # The first is taken at its word, as nothing has been paid late yet.
    assert last_steps == [[1] * 3, [], [111] * 3, [], [], [111] * 3]
    released = rollouts[5]
    counted = released["present"].bool()
    torch.testing.assert_close(
        released["advantages"][counted], (released["returns"] - released["values"])[counted]
    )
    assert counted[:, 0].sum() == 2 * 3  # agent 0's steps are not learned from again


def test_the_step_before_a_withheld_one_bootstraps_from_its_value(set_up):
    loop = set_up("ippo", Legacy, n_steps=3, **PLAIN)
    data = [collect(loop) for _ in range(3)][-1]
    assert data["present"][:3, 1].tolist() == [1, 0, 0]
    assert data["returns"][0, 1].item() == pytest.approx(1 + data["values"][1, 1].item(), abs=1e-5)


def test_a_reward_before_an_agents_first_step_is_not_the_last_episodes(set_up):
    env = partial(Legacy, spans={"agent_1": (3, 4)}, late={1: 1000.0, 6: 100.0})
    assert (
        returns_of_agent_1(collect(set_up("ippo", env, n_steps=12, **PLAIN)))
        == [(3, 102), (4, 101)] * 2
    )


def test_an_agent_that_returns_keeps_its_two_lives_apart(set_up):
    class Returning(Legacy):
        def _acting_in(self, step):
            return ["agent_0", "agent_1"][: (step <= 6) + (step in (1, 5))]

    loop = set_up("ippo", Returning, n_steps=6, **PLAIN)
    assert returns_of_agent_1(collect(loop)) == [(1, 11), (5, 101)]


def test_a_shared_reward_counts_a_late_one_once(set_up):
    data = collect(set_up("mappo", Legacy, n_steps=6, share_reward=True, **PLAIN))
    np.testing.assert_allclose(
        data["returns"][:, 0], np.array([118, 116, 114, 113, 102, 101]) / 2, atol=1e-4
    )


def test_late_rewards_count_in_the_scale_of_rewards(set_up):
    loop = set_up("ippo", Legacy, n_steps=6, normalize={"norm_obs": False}, **PLAIN)
    collect(loop)
    running_returns = [1, 2, 3, 4, 5, 6, 1, 2, 10, 100]
    assert loop.feeds["agent"].scaler.moments.var.item() == pytest.approx(
        np.var(running_returns), rel=1e-3
    )


@pytest.mark.parametrize(
    ("algo", "n_steps"),
    [
        ("mappo", 8),
        pytest.param("mappo", 2, marks=pytest.mark.slow),
        pytest.param("rmappo", 3, marks=pytest.mark.slow),
        ("a2c", 2),
    ],
)
def test_an_agent_learns_to_invest(train, algo, n_steps):
    """Without the late reward, or with the cost counted twice, investing is a loss."""
    epochs = {} if algo == "a2c" else {"n_epochs": 1}
    settings = {
        "n_envs": 8,
        "n_timesteps": 1600,
        "learning_rate": 3e-3,
        "share_policy": False,
        "compile": "off",
    }
    model = train(Investor, algo, n_steps=n_steps, **settings, **epochs).model
    actions = model.predict({"agent_1": np.ones((200, 1))}, deterministic=False)[0]
    assert actions["agent_1"].mean() > 0.8


@pytest.mark.parametrize("steps", [3, 9])
def test_a_resume_keeps_the_steps_that_wait_for_a_reward(set_up, same_weights, tmp_path, steps):
    settings = {"n_steps": 2, "n_envs": 2, "n_epochs": 1, "normalize": True, "n_timesteps": 28}
    whole, resumed = (set_up("rmappo", Legacy, **settings) for _ in range(2))
    list(islice(whole, steps))
    save_state(whole.state_dict(), tmp_path / "state")
    assert resumed.load_state_dict(load_state(tmp_path / "state")) == []
    list(whole), list(resumed)
    assert same_weights(whole.model, resumed.model)


def test_a_checkpoint_without_late_rewards_loads(set_up, same_weights):
    whole, resumed = (
        set_up("mappo", Legacy, n_steps=6, n_epochs=1, n_timesteps=12) for _ in range(2)
    )
    next(iter(whole))
    state = copy.deepcopy(whole.state_dict())
    del state["feeds"]["agent"]["departed"]
    del state["algorithms"]["agent"]["attributes"]["originals"]["collector"]["state"]["late"]
    resumed.load_state_dict(state)
    list(whole), list(resumed)
    assert same_weights(whole.model, resumed.model)

import subprocess
import sys
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from stored_steps import transitions
from toy_envs import Bits, Scripted

from touchline import InputError
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe
from touchline.parts.experience.feed import Feed
from touchline.parts.experience.policy import Policy
from touchline.parts.experience.replay.buffer import ReplayBuffer
from touchline.parts.experience.replay.samplers import Priorities
from touchline.parts.networks import QNetwork
from touchline.parts.settings.off_policy import QPolicySettings
from touchline.parts.settings.replay import ReplaySettings

NO_LEARNING = {"learning_starts": 10**6, "n_timesteps": 10**6, "buffer_size": 1000}


def naive_transition(played, time, stack, n_steps, gamma):
    """From an env's own list of all that happened."""

    def stacked(frames):
        return [0.0] * max(stack - len(frames), 0) + [frame.item() for frame in frames[-stack:]]

    total, discount = 0.0, 1.0
    for frames, _, reward, terminated, ended in played[time : time + n_steps]:
        total, discount, following = (
            total + discount * reward,
            discount * gamma * (not terminated),
            frames,
        )
        if ended:
            break
    return [*stacked(played[time][0][:-1]), *stacked(following), played[time][1], total, discount]


@settings(max_examples=60)
@example([-3], 1, 8, 4, 1, 29)
@given(
    st.lists(st.integers(-9, 9).filter(bool), min_size=1, max_size=5),
    *(st.integers(1, most) for most in (3, 12, 5, 6, 50)),
)
def test_every_transition_equals_a_naive_buffers(lengths, n_envs, capacity, stack, n_steps, steps):
    generator = np.random.default_rng(0)
    with ArrayPool(EnvRecipe(partial(Scripted, lengths)).factory(), n_envs, 0) as pool:
        policy = Policy(
            pool.layout.groups["agent"],
            QPolicySettings(frame_stack=stack),
            QNetwork,
            torch.device("cpu"),
        )
        feed = Feed(pool.arrays, "agent", policy, learning=True)
        options = {
            "buffer_size": capacity * n_envs,
            "n_steps": n_steps,
            "gamma": 0.5,
            "learning_starts": 0,
        }
        replay_settings = ReplaySettings(**options, batch_size=800)
        replay = ReplayBuffer(replay_settings, feed, np.zeros(n_envs, int), generator)
        for actions in generator.integers(3, size=(steps, n_envs)):
            feed.submit(actions)
            pool.step()
            replay.record(actions, feed.advance())
        times = range(max(steps - capacity, 0), steps)
        expected = {
            tuple(naive_transition(played, t, stack, n_steps, 0.5))
            for played in pool.call("played")
            for t in times
        }
    ((batch, _),) = replay.batches(0)
    columns = [
        batch.observations,
        batch.next_observations,
        batch.actions,
        batch.rewards,
        batch.discounts,
    ]
    assert set(map(tuple, torch.column_stack(columns).tolist())) == expected


def test_samples_are_normalised_with_the_statistics_of_their_sampling(set_up):
    loop = set_up("dqn", partial(Scripted, [4]), normalize=True, frame_stack=2, **NO_LEARNING)
    list(islice(loop, 40))
    batch = transitions(loop.algorithm.learners["agent"].replay, np.array([0, 1]), np.array([0, 0]))
    frames, scale = (
        loop.model.policies["agent"].pipeline.lanes[0].moments,
        loop.feeds["agent"].scaler,
    )
    first, second = (np.array([1, 2]) - frames.mean.item()) / frames.var.item() ** 0.5
    np.testing.assert_allclose(
        batch.view.observations["observation"], [[0, first], [first, second]], rtol=1e-5
    )
    np.testing.assert_allclose(
        batch["rewards"], np.array([2, 3]) / scale.moments.var.item() ** 0.5, rtol=1e-5
    )


def test_image_stacks_are_those_that_were_acted_on(set_up):
    loop = set_up("dqn", "ALE/Breakout-v5", **NO_LEARNING)
    acted = [loop.feeds["agent"].view.observations["observation"]]
    acted += [loop.feeds["agent"].view.observations["observation"] for _ in islice(loop, 149)]
    replay = loop.algorithm.learners["agent"].replay
    batch = transitions(replay, np.arange(149), np.zeros(149, int))
    assert (batch["discounts"] == 0).any()
    assert torch.equal(batch.view.observations["observation"], torch.cat(acted[:-1]))

    list(islice(loop, 1100))
    state = replay.store.state_dict()
    held = sum(
        array.nbytes
        for part in ("frames", "columns", "last_frames")
        for array in state[part].values()
    )
    assert held / 1000 < 7500


def test_a_buffer_that_cannot_fit_is_refused_with_its_size(train, tmp_path):
    with pytest.raises(InputError, match=r"1,000,000,000 steps needs 7,08\d\.\d GB"):
        train("ALE/Pong-v5", "dqn", buffer_size=10**9, n_envs=1)
    assert not (tmp_path / "logs").exists()


SAVING = """
import resource, sys, numpy as np
from pathlib import Path
from touchline.runs.storage.state_file import save_state
state = {"store": {"frames": np.ones(200_000_000, np.uint8)}}
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
save_state(state, Path("a.safetensors"))
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.2 * before
"""


@pytest.mark.slow
def test_a_buffer_is_saved_without_a_second_copy(train, tmp_path):
    subprocess.run([sys.executable, "-c", SAVING], check=True)
    (tmp_path / "a.safetensors").unlink()
    run = train(partial(Scripted, [200]), "dqn", n_envs=1, save_replay_buffer=True)
    with safe_open(run.path / "replay_buffer.safetensors", "np") as stored:
        assert stored.get_tensor("store/frames/observation").ravel().tolist() == list(range(1, 130))
    with pytest.raises(InputError, match="no replay buffer"):
        train(save_replay_buffer=True)


def test_priorities_against_worked_numbers():
    priorities, generator = Priorities(7, alpha=0.5, floor=0), np.random.default_rng(0)
    priorities.update(np.array([0, 4, 5]), np.array([1, 4, 25]))
    priorities.add(np.array([6]))
    places, weights = priorities.sample(50_000, 0.5, generator)
    np.testing.assert_allclose(
        np.bincount(places) / 50_000, np.array([1, 0, 0, 0, 2, 5, 5]) / 13, atol=0.01
    )
    assert dict(zip(places.tolist(), weights.tolist(), strict=True)) == pytest.approx(
        {0: 1, 4: 2**-0.5, 5: 5**-0.5, 6: 5**-0.5}
    )


def test_a_priority_stays_with_its_step_after_the_buffer_wraps(set_up):
    options = {
        "prioritized_replay": True,
        "prioritized_replay_alpha": 1,
        "batch_size": 200,
        "buffer_size": 10,
        "n_envs": 2,
    }
    loop = set_up("dqn", partial(Scripted, [3]), **NO_LEARNING | options)
    list(islice(loop, 13))
    replay = loop.algorithm.learners["agent"].replay
    frames = replay.sample(200).observations.flatten()
    assert sorted(set(frames.tolist())) == [
        offset + frame for offset in (0, 1000) for frame in (11, 13, 14, 15, 17)
    ]
    replay.sampler.update((frames == 1014).float())
    assert set(replay.sample(200).observations.flatten().tolist()) == {1014}


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_hindsight_goals_come_from_the_right_steps_of_the_same_episode(set_up, strategy):
    her = {
        "replay_buffer_class": "HerReplayBuffer",
        "replay_buffer_kwargs": f"dict(goal_selection_strategy='{strategy}')",
    }
    loop = set_up("dqn", partial(Bits, 30), **NO_LEARNING | her | {"buffer_size": 50})
    list(
        islice(loop, 70)
    )  # the buffer holds steps 20 to 69, of episodes that start at 0, 30 and 60
    replay, env = loop.algorithm.learners["agent"].replay, np.zeros(2000, int)
    for time, first, last in ((25, 20, 29), (40, 30, 59), (62, 60, 69)):
        batch = transitions(replay, env + time, env)
        before, after = (view.observations for view in (batch.view, batch.next_view))
        assert torch.equal(before["desired_goal"], after["desired_goal"])
        assert torch.equal(
            batch["rewards"], -(after["achieved_goal"] != after["desired_goal"]).any(1).float()
        )
        allowed = np.arange({"future": time, "final": last, "episode": first}[strategy], last + 1)
        achieved = set(
            map(tuple, replay.store.next_frames("achieved_goal", allowed, allowed * 0).tolist())
        )
        goals = list(map(tuple, before["desired_goal"].int().tolist()))
        assert len(set(goals) - achieved) == 1  # the real goal
        assert achieved <= set(goals)
        assert np.mean([goal in achieved for goal in goals]) == pytest.approx(0.8, abs=0.03)

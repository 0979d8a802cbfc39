"""The replay of sequences, against a diary of what the feeds showed at each step."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_teams import Forbidden, Recall, Relay

import touchline
from touchline.parts import InputError, lambda_returns
from touchline.parts.experience.replay.sequences.windows import draw_starts, windows_from
from touchline.parts.experience.replay.store import Store

SMALL = {"buffer_size": 100, "policy_kwargs": {"net_arch": [], "gru_hidden_size": 4}}


def store_of(endings, capacity):
    """A store whose frames are their times, and whose last frames are minus the next time."""
    blank = np.zeros(endings.shape[1], bool)
    store = Store({"time": blank * 0}, blank, capacity, stack=1)
    for time, ended in enumerate(endings, 1):
        store.add(blank, blank, blank, ended, {"time": blank + time}, {"time": blank * 0 - time})
    return store


def tape_from(start, ended, frames):
    """The times, last frames and steps from `start` on, laid out one by one."""
    tape = []
    for time in range(start, len(ended)):
        tape.append((time, False, True))
        if ended[time]:
            tape.append((time, True, False))
    tape += [(len(ended), False, False)] * frames
    return [*tape[: frames - 1], (*tape[frames - 1][:2], False)]


@given(
    endings=st.lists(
        st.tuples(st.booleans(), st.sampled_from([0, 0, 0, 1])), min_size=1, max_size=30
    ),
    length=st.integers(1, 6),
    burn_in=st.integers(0, 3),
    spare=st.integers(0, 10),
)
def test_a_sequence_follows_its_env_through_episodes(endings, length, burn_in, spare):
    endings = np.array(endings, bool)
    store = store_of(endings, length + burn_in + spare)
    starts, envs = draw_starts(store, 20, length, burn_in, np.random.default_rng(0))
    windows = windows_from(store, starts, envs, length, burn_in)
    for row, (start, env) in enumerate(zip(starts, envs, strict=True)):
        first = max((time + 1 for time in range(start) if endings[time, env]), default=0)
        assert (start - first) % length == 0
        before = [(max(start - back, first), False, False) for back in range(burn_in, 0, -1)]
        flags = (windows.times[row], windows.is_last[row], windows.is_step[row])
        assert list(zip(*flags, strict=True)) == before + tape_from(
            start, endings[:, env], length + 1
        )
    assert windows.times.min() >= store.oldest


def test_all_starts_are_equally_likely():
    endings = np.isin(np.arange(12), [0, 9])[:, None]  # episodes of 1, 9 and so far 2 steps
    starts, _ = draw_starts(store_of(endings, 20), 5000, 4, 0, np.random.default_rng(0))
    times, counts = np.unique(starts, return_counts=True)
    assert times.tolist() == [0, 1, 5, 9, 10]
    np.testing.assert_allclose(counts, 1000, rtol=0.1)


def play(loop, steps):
    """Return for each step the view, the values that were acted on, and the outcome."""
    feed = loop.feeds["agent"]
    diary = []
    for _ in range(steps):
        view = feed.view.map(torch.clone)
        present = feed.present.copy()
        values, _ = feed.policy.network.step(view)
        loop.algorithm.act()
        loop.pool.step()
        outcome = feed.advance()
        loop.algorithm.record({"agent": outcome})
        diary.append((view, present, values.detach(), outcome))
    return diary


def sequence_at(loop, time):
    return loop.algorithm.replay.sequences(np.array([time]), np.array([0])).part("agent")


SPANS = st.tuples(st.integers(1, 5), st.integers(1, 5)).map(sorted).map(tuple)


@settings(max_examples=12)
@given(SPANS, SPANS, st.booleans(), st.booleans(), st.integers(1, 3), st.integers(0, 2))
def test_sequences_show_what_was_acted_on(first, second, truncates, shared, stack, burn_in):
    """Stacks, masks of presence and memories all agree, while agents come and go."""
    env = partial(Relay, spans={"agent_1": first, "agent_2": second}, truncates=truncates)
    network = SMALL["policy_kwargs"] | {"last_action": True}
    sizes = {"sequence_length": 3, "burn_in": burn_in, "frame_stack": stack, "buffer_size": 11}
    given = sizes | {"policy_kwargs": network, "share_reward": shared, "n_envs": 1}
    manager = touchline.ExperimentManager(
        "iql", env, hyperparams=given, seed=0, eval_freq=0, verbose=0, device="cpu"
    )
    manager.setup_experiment()
    loop = manager.training().loop
    diary = play(loop, 17)
    for start in (8, 10, 13):
        part = sequence_at(loop, start)
        values = loop.feeds["agent"].policy.network.unrolled(part.view, part.actions).detach()
        seen = part.columns["observations/observation"]
        tape = tape_from(start, np.arange(17) % 5 == 4, 4)
        assert not part.counted[0, :burn_in].any()
        for frame, (time, is_last, is_step) in enumerate(tape, burn_in):
            view, present, acted_on, outcome = diary[time]
            if is_last:
                cut = present & truncates
                assert part.present[0, frame].tolist() == cut.tolist()
                if truncates:
                    assert seen[0, frame].equal(outcome.last_view.observations["observation"])
                continue
            assert seen[0, frame, present].equal(view.observations["observation"][present])
            torch.testing.assert_close(values[0, frame, present], acted_on[present])
            counted = (present | shared) & is_step
            assert part.counted[0, frame].tolist() == counted.tolist()
            assert part.rewards[0, frame].tolist() == (outcome.rewards * counted).tolist()
            assert (part.discounts[0, frame] > 0).tolist() == (
                counted & ~outcome.terminated
            ).tolist()


class Unlucky(Relay):
    """Agent 1 is cut off at its second step. At the fourth, it is paid 100 all the same."""

    truncated = True

    def step(self, actions):
        seen, rewards, terminations, truncations, infos = super().step(actions)
        if self.steps == 2 and self.truncated:
            terminations["agent_1"], truncations["agent_1"] = False, True
        if self.steps == 4:
            rewards["agent_1"] = 100.0
        return seen, rewards, terminations, truncations, infos


@pytest.mark.parametrize("truncated", [False, True])
def test_an_agent_that_leaves_early_keeps_its_last_observation_and_late_pay(set_up, truncated):
    loop = set_up("iql", partial(Unlucky, truncated=truncated), sequence_length=2, **SMALL)
    play(loop, 3)
    assert sequence_at(loop, 0).rewards[0, :, 1].tolist() == [11, 12, 0]
    play(loop, 9)
    part = sequence_at(loop, 0)
    assert part.rewards[0, :, 1].tolist() == [11, 112, 0]
    assert part.discounts[0, 1, 1] == pytest.approx(0.99 * truncated)
    assert part.present[0, :, 1].tolist() == [1, 1, 0]
    last = part.columns["observations/observation"][0, 2, 1]
    assert last.tolist() == ([2, 2] if truncated else [0, 0])
    assert not sequence_at(loop, 2).counted[0, :, 1].any()


class Silent(Forbidden):
    def info(self, agent):
        return {} if self.steps == self.length else super().info(agent)


@pytest.mark.parametrize(("env", "moves_on"), [(Forbidden, 1), (Silent, 0)])
def test_a_time_limit_keeps_the_last_mask_or_else_the_one_before(set_up, env, moves_on):
    loop = set_up(
        "iql", partial(env, length=4, spans={}, truncates=True), sequence_length=4, **SMALL
    )
    play(loop, 4)
    masks = sequence_at(loop, 0).action_masks[0]
    assert masks.sum(2).eq(1).all()
    assert (masks.int().argmax(2).diff(dim=0)[-1] == moves_on).all()


def test_observations_states_and_rewards_are_normalised_by_todays_statistics(set_up):
    loop = set_up("qmix", Relay, sequence_length=5, normalize=True, **SMALL)
    play(loop, 20)
    feed = loop.feeds["agent"]
    part = sequence_at(loop, 0)
    team_rewards = np.array([1 + 11, 2 + 12, 3, 4 + 24, 5 + 25]) / 3
    np.testing.assert_allclose(part.rewards[0, :5, 0], feed.scaler.scale(team_rewards), rtol=1e-6)
    # Every episode begins alike, and one has just begun.
    assert part.view.observations["observation"][:3].equal(feed.view.observations["observation"])
    assert part.view.state["observation"][:1].equal(feed.view.state["observation"])


def test_each_step_is_held_once(set_up):
    loop = set_up("qmix", "mpe/simple_spread", policy_kwargs={"gru_hidden_size": None})
    observations, state, actions, reward = 3 * 18 * 4, 54 * 4, 3 * 8, 4
    assert 0 < loop.replays[0].store.bytes_a_step - observations - state - actions - reward < 30


def test_a_replay_too_small_for_a_sequence_is_refused(set_up):
    with pytest.raises(InputError, match=r"buffer_size.*a sequence of each env, which is 80 steps"):
        set_up("iql", Relay, n_envs=2, buffer_size=79, sequence_length=32, burn_in=8)


@given(st.integers(1, 6), st.sampled_from([0, 0.3, 1]), st.integers(0, 1000))
def test_lambda_returns_are_the_weighted_mean_of_n_step_returns(steps, td_lambda, seed):
    generator = np.random.default_rng(seed)
    rewards, values = generator.normal(size=(2, steps))
    discounts = 0.9 * (generator.random(steps) < 0.8)
    counted = 1.0 * (generator.random(steps) < 0.8)
    columns = (torch.tensor(each)[None] for each in (rewards, discounts, values, counted))
    returns = lambda_returns(*columns, td_lambda)[0]
    for start in range(steps):
        end = next((step for step in range(start + 1, steps) if not counted[step]), steps)
        reach = np.cumprod([1, *discounts[start:end]])
        n_step = (reach[:-1] * rewards[start:end]).cumsum() + reach[1:] * values[start:end]
        weights = float(td_lambda) ** np.arange(end - start)
        weights[:-1] *= 1 - td_lambda
        assert returns[start].item() == pytest.approx(weights @ n_step)


def test_compressed_frames_give_the_same_sequences(set_up):
    batches = []
    for compress in (False, True):
        env = partial(Recall, size=64, see=lambda agent: np.random.rand(64).astype(np.float32))
        given = {"sequence_length": 5, "frame_stack": 2, "compress_replay": compress}
        loop = set_up("qmix", env, **SMALL | given | {"buffer_size": 14})
        play(loop, 23)
        batches.append(loop.replays[0].sample(8).columns)
    torch.testing.assert_close(*batches, rtol=0, atol=0)

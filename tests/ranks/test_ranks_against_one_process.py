"""Several ranks compute what one process does with all of their steps."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rank_processes import own_rank, succeeded
from run_contents import contents_of
from toy_ranks import Fated, Recording, short, state_of

import touchline
from touchline.base.seeds import for_evaluation
from touchline.callbacks import Callback
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models.evaluation import collect_episodes, play
from touchline.parts import current_ranks, masked_mean, standardised
from touchline.parts.experience.replay.samplers import Priorities
from touchline.parts.ranks import as_a_shard
from touchline.runs.ranks.places import launched_ranks
from touchline.runs.storage.state_file import from_bytes, to_bytes

ONE_UPDATE = {
    "n_timesteps": 96,
    "n_steps": 16,
    "batch_size": 96,
    "n_epochs": 1,
    "share_reward": False,
    "max_grad_norm": 0.05,
    "normalize": False,
}


def one_update(given=None, **options):
    Recording.given = given
    short(Recording, Fated, **ONE_UPDATE | options)
    return Recording.kept


def in_order_of_envs(records):
    """Join the ranks' samples, which each has by time and then by env."""
    return {
        name: torch.cat([x["samples"][name].unflatten(0, (16, -1)) for x in records], 1).flatten(
            0, 1
        )
        for name in records[0]["samples"]
    }


def test_one_rank_gives_the_bits_of_no_ranks(on_ranks):
    alone = short("ppo", "CartPole-v1", normalize=True, eval_freq=96)
    (launched,) = succeeded(
        on_ranks(lambda: short("ppo", "CartPole-v1", normalize=True, eval_freq=96), 1)
    )
    assert launched.summary["ranks"] == alone.summary["ranks"] == 1
    assert contents_of(launched.path) == contents_of(alone.path)


@pytest.mark.parametrize(
    ("count", "compile", "standardising"),
    [(2, "off", "rollout"), (2, "on", True), pytest.param(3, "off", True, marks=pytest.mark.slow)],
)
def test_advantages_and_gradient_are_those_of_the_joined_batch(
    on_ranks, count, compile, standardising
):
    options = {"normalize_advantage": standardising}
    records = succeeded(
        on_ranks(lambda: one_update(exchange="gradients", compile=compile, **options), count)
    )
    assert [each["compiled"] for each in records] == [compile == "on"] * count
    assert len({each["samples"]["present"].sum().item() for each in records}) > 1
    joined = in_order_of_envs(records)
    alone = one_update(**options)["samples"]
    for name in ("present", "advantages", "returns"):
        torch.testing.assert_close(joined[name], alone[name], rtol=1e-4, atol=1e-5)

    expected = one_update(joined, **options)
    assert expected["gradient"].norm() > 0.01
    for record in records:
        assert torch.equal(record["gradient"], records[0]["gradient"])
        torch.testing.assert_close(record["gradient"], expected["gradient"], rtol=1e-3, atol=1e-7)
        assert record["loss"] == pytest.approx(expected["loss"], rel=1e-4)


def test_ranks_that_exchange_rollouts_each_learn_from_all(on_ranks):
    first, second = succeeded(on_ranks(lambda: one_update(exchange="rollouts")))
    alone = one_update()["samples"]
    for name, column in first["samples"].items():
        assert torch.equal(column, second["samples"][name])
    advantages = first["samples"]["advantages"].unflatten(0, (2, 16, 3)).transpose(0, 1)
    torch.testing.assert_close(advantages.flatten(0, 2), alone["advantages"], rtol=1e-4, atol=1e-5)
    expected = one_update(first["samples"])["gradient"]
    torch.testing.assert_close(first["gradient"], expected, rtol=1e-4, atol=1e-7)


def test_normalisers_are_those_of_all_steps_each_counted_once(on_ranks):
    def statistics():
        run = short("mappo", Fated, normalize=True, share_reward=False)
        (policy,) = run.model.policies.values()
        found = dict(policy.named_buffers()) | policy.carried
        return {name: each for name, each in found.items() if not name.startswith("value_scale")}

    alone = statistics()
    assert len(alone) == 9  # of observations, states and returns
    for on_a_rank in succeeded(on_ranks(statistics)):
        torch.testing.assert_close(on_a_rank, alone, rtol=1e-10, atol=1e-10)


def test_episodes_are_logged_under_their_envs_as_one_process_logs_them(on_ranks):
    def monitors():
        contents = contents_of(short("mappo", Fated).path)
        return {name: rows for name, rows in contents.items() if "monitor" in name}

    alone = monitors()
    assert len(alone) == 6
    assert succeeded(on_ranks(monitors))[0] == alone


def test_an_evaluation_is_shared_out_and_scores_the_saved_model(on_ranks):
    options = {"eval_freq": 60, "eval_episodes": 4, "n_eval_envs": 4, "normalize": True}
    paths = succeeded(on_ranks(lambda: short("ppo", "CartPole-v1", **options).path))
    assert paths[0].resolve() == paths[1]
    evaluations = np.load(paths[0] / "evaluations.npz")
    assert evaluations["timesteps"].tolist() == [60, 120, 180, 240, 288]

    best = touchline.load(paths[0] / "best_model.safetensors")
    with ArrayPool(best.recipe().factory(), 4, for_evaluation(0, best.steps)) as pool:
        episodes = collect_episodes(play(best, pool, True, 0), 4, 4).episodes
    logged = evaluations["results"][evaluations["timesteps"].tolist().index(best.steps)]
    assert sorted(logged) == sorted(episode.reward for episode in episodes)


def test_a_replay_counts_total_steps_and_shares_its_sizes(on_ranks):
    def sizes():
        manager = touchline.ExperimentManager(
            "dqn",
            "CartPole-v1",
            preset="none",
            n_timesteps=200,
            n_envs=4,
            learning_starts=100,
            gradient_steps=-1,
            batch_size=10,
            buffer_size=120,
            eval_freq=0,
            verbose=0,
            seed=0,
            ranks=launched_ranks(),
        )
        manager.learn(manager.setup_experiment())
        loop = manager.training().loop
        (replay,) = loop.replays
        held = replay.store.capacity * replay.store.n_envs
        return replay.steps, loop.updaters[0].count, held, len(replay.sample(10))

    steps, updates, *_ = alone = sizes()
    assert alone == (208, 112, 120, 10)
    assert succeeded(on_ranks(sizes)) == [(steps, updates, 60, 5)] * 2


def test_the_unlikeliest_step_of_any_rank_has_the_weight_one(on_ranks):

    def corrections():
        found = []

        class Drawing(Callback):
            def on_rollout(self, batch):
                priorities = Priorities(2, alpha=1, floor=0)
                errors = [[1.0, 1.0], [1.0, 3.0]][current_ranks().rank]
                priorities.update(np.arange(2), np.array(errors))
                found.append(set(priorities.sample(64, 1, np.random.default_rng(0))[1].tolist()))

        short("ppo", "CartPole-v1", n_timesteps=48, callbacks=[Drawing()])
        return sorted(found[0])

    # The chances are 1/2 and 1/2 on one rank, and 1/4 and 3/4 on the other.
    assert succeeded(on_ranks(corrections)) == [[0.5], pytest.approx([1 / 3, 1])]


def test_ranks_act_on_random_numbers_of_their_own(on_ranks):
    first, second = succeeded(on_ranks(lambda: one_update(exchange="gradients")))
    agreement = (first["samples"]["actions"] == second["samples"]["actions"]).float().mean()
    assert agreement < 0.8


def test_a_script_without_ranks_keeps_a_run_for_each_process(on_ranks):
    def own_run():
        return state_of(short("ppo", "CartPole-v1", ranks=None, seed=own_rank()))

    first, second = succeeded(on_ranks(own_run))
    assert first != second


@given(
    st.lists(
        st.lists(st.tuples(st.floats(-50, 50, width=32), st.booleans()), min_size=1, max_size=5),
        min_size=2,
        max_size=4,
    )
)
def test_shards_means_and_scores_are_those_of_all_rows(shards):
    values = [torch.tensor([value for value, _ in shard]) for shard in shards]
    masks = [torch.tensor([float(counts) for _, counts in shard]) for shard in shards]
    counted = torch.cat(values)[torch.cat(masks) > 0].double()
    totals = torch.stack([torch.tensor(len(counted)), counted.sum(), counted.square().sum()])
    means, scores = [], []
    for rows, mask in zip(values, masks, strict=True):
        with as_a_shard(len(shards), lambda own: totals[: len(own)]):
            means.append(masked_mean(rows, mask))
            scores.append(standardised(rows, mask)[mask > 0])
    expected_mean = counted.mean().item() if len(counted) else 0
    assert torch.stack(means).mean().item() == pytest.approx(expected_mean, abs=1e-4)
    if len(counted) > 1 and counted.std() > 0.01:
        expected = (counted - counted.mean()) / counted.std()
        torch.testing.assert_close(torch.cat(scores), expected.float(), atol=1e-3, rtol=1e-3)


@given(
    st.recursive(
        st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers(), inner),
        max_leaves=8,
    )
)
def test_a_message_comes_back_as_it_was(message):
    assert from_bytes(to_bytes(message)) == message

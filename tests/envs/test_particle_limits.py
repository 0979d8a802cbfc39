"""Under `training_time_limit` particles stay batched, and play what single envs play."""

import numpy as np
import pytest

from touchline.envs.families.particles.world import Task
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe
from touchline.envs.wrappers.time_limits import with_time_limit


def pools(task, limit, seed=3):
    """A batched one, and one of single envs, as a plain function hides that they can be batched."""
    make = EnvRecipe(f"mpe/{task}").factory()
    return (ArrayPool(with_time_limit(each, limit), 3, seed) for each in (make, lambda: make()))


def play(pool, steps):
    generator, seen = np.random.default_rng(0), []
    for _ in range(steps):
        for group in pool.arrays.values():
            group.actions[:] = generator.integers(3, size=group.actions.shape)
        seen.append(pool.step().episodes)
        for group in pool.arrays.values():
            shown = group.rewards, group.truncated, group.terminated, *group.observations.values()
            seen += [array.copy() for array in shown]
    return seen


def test_a_training_time_limit_leaves_particles_batched(train, monkeypatch):
    sizes, step = [], Task.step
    monkeypatch.setattr(
        Task, "step", lambda task, actions: sizes.append(len(actions[0])) or step(task, actions)
    )
    run = train("mpe/simple_spread", "mappo", training_time_limit=7)
    assert sizes == [2] * 64
    rows = (run.path / "0.monitor.csv").read_text().splitlines()[2:]
    assert [row.split(",")[1] for row in rows] == ["7"] * 9


@pytest.mark.parametrize(
    ("task", "limit"), [("simple_spread", 7), ("simple_speaker_listener", 100)]
)
def test_they_play_the_episodes_of_single_envs(task, limit):
    batched, single = pools(task, limit)
    with batched, single:
        np.testing.assert_equal(play(batched, 55), play(single, 55))


@pytest.mark.parametrize("saved_by", [0, 1], ids=["batched", "single"])
def test_they_go_on_from_a_state_of_either_kind(saved_by):
    first, second = (
        list(pools("simple_speaker_listener", 7))[saved_by],
        next(pools("simple_speaker_listener", 7, 99)),
    )
    with first, second:
        play(first, 17)
        assert second.load_state_dict(first.state_dict()) == []
        np.testing.assert_equal(play(second, 15), play(first, 15))


def test_single_envs_that_are_out_of_step_are_cut_short():
    batched, single = pools("simple_spread", 7)
    with batched, single:
        play(single, 3)
        state = single.state_dict()
        state["envs"][1]["actions"] = b""
        assert batched.load_state_dict(state) == [0, 1, 2]
        assert batched.step().episodes == []
        assert batched.arrays["agent"].truncated.all()
        assert [episode.length for _ in range(7) for episode in batched.step().episodes] == [7] * 3

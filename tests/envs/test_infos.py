"""The channel by which a pool hands on infos."""

import threading

import pytest
from toy_envs import Counter

from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe


class Locked(Counter):
    """Its infos hold something that can be neither copied nor sent."""

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {"lock": threading.Lock()}


def pool_of(env, workers=0, kwargs=None, **options):
    return ArrayPool(EnvRecipe(env, kwargs or {}).factory(), 2, 0, workers, **options)


@pytest.mark.parametrize("workers", [0, 2])
def test_each_step_gives_its_own_info_and_not_the_resets(workers):
    with pool_of(Counter, workers, {"lengths_by_parity": [2, 3]}) as pool:
        pool.arrays.infos.ask_for_steps()
        seen = []
        for _ in range(3):
            assert all(episode.info is None for episode in pool.step().episodes)
            seen.append(pool.arrays.infos.latest)
    assert seen == [
        [{"step": 1}, {"step": 1}],
        [{"step": 2, "is_success": True}, {"step": 2}],
        [{"step": 1}, {"step": 3, "is_success": True}],
    ]


def test_only_what_was_asked_for_is_touched():
    with pool_of(Locked, 1, {"length": 1}) as pool:
        infos = pool.arrays.infos
        assert (pool.step().episodes[0].info, infos.latest) == (None, [])
        infos.ask_for_episodes(["step", "absent"])
        assert (pool.step().episodes[0].info, infos.latest) == ({"step": 1}, [])
        infos.ask_for_episodes(["is_success"])
        infos.ask_for_steps(["step"])
        assert pool.step().episodes[1].info == {"step": 1, "is_success": True}
        assert infos.latest == [{"step": 1}] * 2


def test_the_envs_of_a_lost_worker_have_no_info_for_that_step():
    with pool_of("toy_envs:Flaky-v0", 2, {"fault": "exit", "at": 0}, restarts=1) as pool:
        pool.arrays.infos.ask_for_steps()
        pool.step()
        assert pool.arrays.infos.latest == [{"step": 1}, None]
        pool.step()
        assert pool.arrays.infos.latest == [{"step": 2}, {"step": 1}]


def test_a_team_has_an_info_for_each_agent():
    batched = EnvRecipe("mpe/simple_reference", {"max_cycles": 1}).factory()

    def single():
        env = batched()
        step, infos = env.step, {"agent_0": {"a": 1, "b": 2}, "agent_1": {"b": 3}}
        env.step = lambda actions: (*step(actions)[:4], infos)
        return env

    for make, first in ((batched, {}), (single, {"a": 1})):
        with ArrayPool(make, 2, 0) as pool:
            pool.arrays.infos.ask_for_steps(["a"])
            pool.arrays.infos.ask_for_episodes(["a"])
            expected = [{"agent_0": first, "agent_1": {}}] * 2
            assert [episode.info for episode in pool.step().episodes] == expected
            assert pool.arrays.infos.latest == expected

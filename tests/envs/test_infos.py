"""The channel by which a pool hands on infos."""

import threading
import weakref
from importlib.util import find_spec

import pytest
from toy_envs import Counter

from touchline.envs.families.football.match import ACTIONS
from touchline.envs.format.infos import select_info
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


class Awkward(Counter):
    """Its infos hold a lock, itself, and a weak reference, which can be copied but not sent."""

    def step(self, action):
        *rest, info = super().step(action)
        info["inner"] = {"lock": threading.Lock(), "kept": 1}
        info["weak"] = weakref.ref(self)
        info["loop"] = loop = {}
        loop["loop"] = loop
        return *rest, info


@pytest.mark.parametrize("workers", [0, 1])
def test_no_entry_of_a_whole_info_stops_a_step(workers):
    with pool_of(Awkward, workers, {"length": 1}) as pool:
        pool.arrays.infos.ask_for_steps()
        pool.arrays.infos.ask_for_episodes()
        last_info = pool.step().episodes[0].info
        for info in (last_info, pool.arrays.infos.latest[1]):
            assert info["step"] == 1
            assert info["inner"] == {"lock": "<lock that cannot be copied>", "kept": 1}
            assert list(info["loop"]["loop"]["loop"]) == ["loop"]
            assert (info["weak"] == "<ReferenceType that cannot be copied>") == bool(workers)


def test_a_key_is_found_beside_a_teams_agents_too():
    info = {"agent_0": {"profit": 1, "noise": 2}, "profit": 3, "noise": 4}
    selected = select_info(info, frozenset(["profit"]), is_team=True)
    assert selected == {"agent_0": {"profit": 1}, "profit": 3}


def test_on_atari_an_episodes_info_is_that_of_the_games_last_step():
    recipe = EnvRecipe("ALE/Breakout-v5", wrappers=(("touchline.envs.AtariWrapper", {}),))
    with ArrayPool(recipe.factory(), 1, 0) as pool:
        pool.arrays.infos.ask_for_steps(["lives"])
        pool.arrays.infos.ask_for_episodes(["lives", "episode_frame_number"])
        arrays = pool.arrays["agent"]
        arrays.actions[:] = 1  # it fires and never moves, so it soon loses each ball
        lives_at_endings = []
        episodes = []
        while not episodes:
            episodes = pool.step().episodes
            if arrays.terminated.any():
                lives_at_endings.append(pool.arrays.infos.latest[0]["lives"])
    assert lives_at_endings == [4, 3, 2, 1, 0]
    assert episodes[0].info == {"lives": 0, "episode_frame_number": episodes[0].length}


@pytest.mark.skipif(not find_spec("gfootball_engine"), reason="gfootball is not installed")
def test_a_football_match_ends_with_an_info_for_each_player():
    with ArrayPool(EnvRecipe("football/academy_empty_goal_close").factory(), 1, 0) as pool:
        pool.arrays.infos.ask_for_episodes(["score_reward", "is_success"])
        ((player, (arrays, _)),) = pool.arrays.slots().items()
        arrays.actions[:] = ACTIONS.index("shot")
        episodes = []
        while not episodes:
            episodes = pool.step().episodes
    assert episodes[0].info == {player: {"score_reward": 1, "is_success": True}}

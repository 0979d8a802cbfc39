"""PettingZoo's parallel envs in the pool."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper
from toy_teams import Hidden, Relay, Rivals, Toy

from touchline import InputError, RunError
from touchline.envs import Pool
from touchline.envs.format.grouping import group_agents
from touchline.envs.format.step_format import Group, Needs
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe


class Muted(BaseParallelWrapper):
    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        return observations, dict.fromkeys(rewards, 0.0), *rest


def idle(pool):
    return pool.step({agent: [0] * pool.n_envs for agent in pool.agents})


@pytest.mark.parametrize("workers", [None, 2])
def test_agents_leave_and_join(workers):
    with Pool(
        "pettingzoo/toy_teams", 2, vec_env="subproc" if workers else "dummy", workers=workers
    ) as pool:
        pool.reset()
        steps = [(pool.alive(), pool.shared_observation(), *idle(pool)) for _ in range(5)]
    alive, states, observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)

    def over_time(column, agent):
        return [step[agent][1].tolist() for step in column]

    assert over_time(alive, "agent_1") == [True, True, False, False, False]
    assert over_time(alive, "agent_2") == [False, False, False, True, True]
    assert over_time(rewards, "agent_1") == [11, 12, 0, 0, 0]
    assert over_time(terminated, "agent_1") == [False, True, False, False, False]
    assert over_time(observations, "agent_1") == [[2, 1], [0, 0], [0, 0], [0, 0], [2, 0]]
    assert over_time(observations, "agent_2") == [[0, 0], [0, 0], [3, 3], [3, 4], [0, 0]]
    assert not any(over_time(truncated, "agent_0"))
    assert states[3][1].tolist() == [1, 3, 0, 0, 3, 3]
    ending = infos[-1][1]
    assert ending["episode"] == {"r": pytest.approx((15 + 23 + 49) / 3), "l": 5}
    assert ending["final_obs"]["agent_0"].tolist() == [1, 5]
    assert ending["final_shared_observation"].tolist() == [1, 5, 0, 0, 3, 5]


def test_an_agent_that_never_appears_does_not_dilute_the_score():
    with Pool(lambda: Toy(spans={"agent_1": (9, 9)})) as pool:
        assert idle(pool)[4][0]["episode"]["r"] == 1


def test_scores_are_kept_beneath_wrappers_and_by_role():
    with ArrayPool(
        EnvRecipe(Rivals, wrappers=((f"{__name__}.Muted", {}),)).factory(), 1, 0
    ) as pool:
        (episode,) = pool.step().episodes
        assert not pool.arrays["red"].rewards.any()
    assert (episode.reward, episode.by_role) == (0, {"red": -1, "blue": 1})


@pytest.mark.parametrize(("wanted", "size"), [("state", 1), ("observations", 2)])
def test_the_envs_own_state_is_used_unless_observations_are_asked_for(wanted, size):
    with ArrayPool(EnvRecipe(Hidden).factory(), 6, 0, needs=Needs(state=wanted)) as pool:
        state, bits = (
            pool.arrays.state["observation"],
            [each["agent_0"] for each in pool.call("bits")],
        )
        assert state.shape == (6, size)
        assert state[:, 0].tolist() == (bits if wanted == "state" else [1] * 6)


def test_joined_observations_encode_choices_and_keep_images_apart():
    class Mixed(Toy):
        def observation_space(self, agent):
            return spaces.Dict(
                cell=spaces.Discrete(3, start=1), sight=spaces.Box(0, 255, (4, 4, 1), np.uint8)
            )

        def see(self, agent):
            return {"cell": 3, "sight": np.full((4, 4, 1), 9, np.uint8)}

    with Pool(lambda: Mixed(spans={"agent_0": (9, 9)})) as pool:
        observations, state = pool.reset()[0], pool.shared_observation()
    assert observations["agent_0"]["cell"].tolist() == [1]
    assert state["numbers"].tolist() == [[0, 0, 0, 0, 0, 1]]
    assert (state["agent_0.sight"].max(), state["agent_1.sight"].min()) == (0, 9)


@pytest.mark.parametrize(
    ("share_policy", "expected"),
    [
        (
            True,
            {"red": ["red_0", "red_1"], "blue-0": ["blue-0"], "blue-1": ["blue-1"], "agent": ["7"]},
        ),
        ("all", {"red": ["red_0", "red_1", "blue-0", "7"], "blue": ["blue-1"]}),
        (
            False,
            {
                "red_0": ["red_0"],
                "red_1": ["red_1"],
                "blue-0": ["blue-0"],
                "blue-1": ["blue-1"],
                "agent": ["7"],
            },
        ),
    ],
)
def test_agents_are_grouped_by_role_and_spaces(share_policy, expected):
    sizes = {"red_0": 2, "red_1": 2, "blue-0": 2, "blue-1": 3, "7": 2}
    singles = {
        agent: Group((agent,), spaces.Discrete(2), spaces.Discrete(size))
        for agent, size in sizes.items()
    }
    assert {
        name: list(group.agents) for name, group in group_agents(singles, share_policy).items()
    } == expected


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("pettingzoo/json", "'json' has no parallel_env"),
        ("pettingzoo/no_such_module", "Cannot import"),
        (lambda: Toy(possible_agents=()), "possible_agents"),
        (lambda: Toy(see=lambda agent: 0.0), "Agent 'agent_0' gave.*shape"),
    ],
)
def test_what_cannot_be_played_is_refused_with_the_reason(env, message):
    with pytest.raises(InputError, match=message):
        Pool(env, vec_env="dummy")


def test_a_gymnasium_wrapper_is_refused_on_a_team():
    with pytest.raises(InputError, match=r"takes a .*BaseParallelWrapper"):
        EnvRecipe(Toy, wrappers=(("toy_envs.Doubled", {}),)).factory()()


def test_actions_must_name_every_agent():
    with Pool(Relay) as pool, pytest.raises(InputError, match="actions for each of"):
        pool.step({"agent_0": [0]})


def test_a_global_state_that_is_not_finite_stops_a_run(train):
    with pytest.raises(RunError, match=r"Env 0.*global state"):
        train(lambda: Hidden(state=lambda: np.full(1, np.nan, np.float32)), "mappo")


@pytest.mark.parametrize("env", ["pettingzoo/mpe2.simple_tag_v4", "mpe/simple_reference"])
def test_a_saved_state_goes_on_exactly_in_another_pool(env):
    def play(pool, steps):
        seen = []
        for step in range(steps):
            for group in pool.arrays.values():
                group.actions[:] = step % 5
            seen.append(
                (
                    pool.step().episodes,
                    {name: array.copy() for name, array in pool.arrays.lasting().items()},
                )
            )
        return seen

    make, needs = EnvRecipe(env).factory(), Needs(state="state")
    with ArrayPool(make, 2, 0, needs=needs) as first, ArrayPool(make, 2, 99, 2, needs) as second:
        play(first, 33)
        assert second.load_state_dict(first.state_dict()) == []
        np.testing.assert_equal(play(second, 30), play(first, 30))


def test_success_needs_the_word_of_agents_that_left_early():
    with ArrayPool(
        EnvRecipe(lambda: Relay(info=lambda agent: {"is_success": agent != "agent_1"})).factory(),
        1,
        0,
    ) as pool:
        assert [episode.success for _ in range(5) for episode in pool.step().episodes] == [False]


def test_an_agent_that_is_cut_without_an_observation_keeps_the_one_before():
    class Terse(Relay):
        def step(self, actions):
            observations, *rest = super().step(actions)
            return {agent: observations[agent] for agent in self.agents}, *rest

    with ArrayPool(EnvRecipe(lambda: Terse(truncates=True)).factory(), 1, 0) as pool:
        for _ in range(5):
            pool.step()
        assert pool.arrays["agent"].last_observations["observation"][0].tolist() == [
            [1, 4],
            [0, 0],
            [3, 4],
        ]


def test_a_state_that_is_made_from_the_living_agents():
    class Listing(Toy):
        def state(self):
            return np.concatenate([[int(agent[-1]) + 1.0] for agent in self.agents])

    with Pool(Listing) as pool:
        assert idle(pool)[4][0]["final_shared_observation"].tolist() == [1, 2]
    with (
        Pool(lambda: Listing(length=3, spans={"agent_0": (1, 1)})) as pool,
        pytest.raises(InputError, match="state"),
    ):
        idle(pool)


def test_an_observation_that_is_not_what_its_space_says_is_refused():
    with pytest.raises(InputError, match="as a dict"):
        Pool(lambda: Toy(see=lambda agent: {"observation": [1.0], "action_mask": [1, 1]}))

"""SuperSuit's wrappers round Touchline's own teams, on the real package."""

import numpy as np
import pytest

from touchline.envs.format.step_format import Needs
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe

pytest.importorskip("supersuit")

SPREAD = "mpe/simple_spread"
FORAGING = "Foraging-5x5-2p-1f-v3"


def pool_of(env, wrappers, seed=0, **kwargs):
    named = tuple((f"supersuit.{name}", arguments) for name, arguments in wrappers.items())
    recipe = EnvRecipe(env, kwargs, named, for_teams=True)
    return ArrayPool(recipe.factory(), 1, seed, needs=Needs(state="state"))


def play(pool, steps):
    seen = []
    for step in range(steps):
        for arrays in pool.arrays.values():
            arrays.actions[:] = 1 + step % 2
        pool.step()
        seen.append({name: array.copy() for name, array in pool.arrays.lasting().items()})
    return seen


@pytest.mark.parametrize(
    ("env", "wrappers", "shape"),
    [
        (SPREAD, {"agent_indicator_v0": {}}, (21,)),
        (SPREAD, {"clip_reward_v0": {}, "dtype_v0": {"dtype": "float64"}}, (18,)),
        (SPREAD, {"delay_observations_v0": {"delay": 2}}, (18,)),
        (SPREAD, {"frame_skip_v0": {"num_frames": 2}}, (18,)),
        (SPREAD, {"frame_stack_v1": {"stack_size": 2}}, (36,)),
        (SPREAD, {"max_observation_v0": {"memory": 2}}, (18,)),
        (SPREAD, {"reshape_v0": {"shape": (3, 6)}, "flatten_v0": {}}, (18,)),
        (SPREAD, {"sticky_actions_v0": {"repeat_action_probability": 0.5}}, (18,)),
        (
            "mpe/simple_speaker_listener",
            {"pad_observations_v0": {}, "pad_action_space_v0": {}},
            (11,),
        ),
        (FORAGING, {"normalize_obs_v0": {}, "black_death_v3": {}}, (9,)),
    ],
)
def test_a_wrapped_team_has_the_wrappers_spaces_and_comes_back_exactly(env, wrappers, shape):
    if env == FORAGING:
        pytest.importorskip("lbforaging")
    with pool_of(env, wrappers) as pool, pool_of(env, wrappers, seed=1) as other:
        assert {group.observation_space.shape for group in pool.layout.groups.values()} == {shape}
        play(pool, 30)
        assert other.load_state_dict(pool.state_dict()) == []
        np.testing.assert_equal(play(other, 30), play(pool, 30))


def test_black_death_ends_an_episode_when_and_as_the_env_does():
    with pool_of(SPREAD, {"black_death_v3": {}}, max_cycles=2) as pool:
        arrays = pool.arrays["agent"]
        assert [len(pool.step().episodes) for _ in range(4)] == [0, 1, 0, 1]
        assert arrays.truncated.all() and not arrays.terminated.any()

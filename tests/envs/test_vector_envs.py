"""Vector envs as slices of the pool, against the same envs stepped singly."""

from functools import partial

import gymnasium as gym
import numpy as np
import pygame
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv
from toy_batches import IsaacStyle, SavedWalks, Walk, Walks, play, synced, wander

from touchline.base.errors import InputError, RunError
from touchline.envs import Pool
from touchline.envs.adapters.batched import batch_slice
from touchline.envs.families.batched import factory
from touchline.envs.format.step_format import Needs
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe
from touchline.envs.wrappers.time_limits import with_backstop, with_time_limit

MODES = ["NextStep", "SameStep", "Disabled"]
ABSENCE = Needs(allows_absence=True)


def pool_of(source, needs=ABSENCE, workers=0, wrappers=(), limit=None, **kwargs):
    make_env = with_time_limit(EnvRecipe(source, kwargs, wrappers).factory(), limit)
    return ArrayPool(make_env, 4, 3, workers, needs)


def assert_same_play(pool, singles, steps=40):
    with pool, singles:
        transitions, episodes = play(pool, steps, wander)
        true_transitions, true_episodes = play(singles, steps, wander)
    for own, true in zip(transitions, true_transitions, strict=True):
        assert len(own) > steps / 2
        assert own == true[: len(own)]
    for own, true in zip(episodes, true_episodes, strict=True):
        scores = [(e.env, e.reward, e.length, e.success, e.info["profit"]) for e in own]
        true_scores = [(e.env, e.reward, e.length, e.success, e.info["profit"]) for e in true]
        assert scores and scores == true_scores[: len(scores)]
    assert {(True, False), (False, True)} <= {step["flags"] for env in transitions for step in env}
    return [len(own) for own in transitions]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("source", [synced, Walks, partial(Walks, device="cpu")])
def test_each_mode_gives_the_transitions_masks_infos_and_scores_of_single_envs(source, mode):
    counts = assert_same_play(pool_of(source, mode=mode, masked=True), pool_of(Walk, masked=True))
    has_absences = mode == "NextStep" and source is not synced
    assert (min(counts) < 40) == has_absences


def test_next_step_envs_are_made_singly_where_none_may_be_absent(caplog):
    counts = assert_same_play(pool_of(Walks, Needs(), masked=True), pool_of(Walk, masked=True))
    assert counts == [40] * 4
    assert "one by one" in caplog.text


def test_batches_run_in_workers():
    assert_same_play(pool_of(Walks, workers=2), pool_of(Walk))


def test_an_async_vector_takes_no_step_for_a_reset():
    pool = pool_of(lambda num_envs: AsyncVectorEnv([Walk] * num_envs))
    assert assert_same_play(pool, pool_of(Walk)) == [40] * 4


def test_native_cartpoles_follow_the_physics_and_the_limit_of_the_single_one():
    recipe = EnvRecipe("CartPole-v1", {"max_episode_steps": 14}, is_native=True)
    with ArrayPool(recipe.factory(), 8, 0) as pool:
        transitions, episodes = play(pool, 60, lambda seen: seen[..., 0] > 0)
    single = gym.make("CartPole-v1").unwrapped
    for own, scored in zip(transitions, episodes, strict=True):
        assert len(own) == 60
        age = 0
        for step in own:
            assert age or np.abs(step["before"]).max() <= 0.05
            single.reset()
            single.state = np.array(step["before"][0])
            after, reward, terminated, _, _ = single.step(int(single.state[0] > 0))
            age += 1
            np.testing.assert_allclose(step["after"][0], after, atol=1e-6)
            assert (step["reward"], step["flags"]) == ([reward], (terminated, age == 14))
            if any(step["flags"]):
                assert scored.pop(0).reward == age
                age = 0


@pytest.mark.parametrize("final_obs", [True, False])
def test_an_isaac_style_env_says_when_its_last_observations_are_stand_ins(final_obs, caplog):
    with pool_of(IsaacStyle, final_obs=final_obs) as pool, pool_of(Walk, continuous=True) as one:
        transitions, episodes = play(pool, 20, wander)
        expected, _ = play(one, 20, wander)
    for step in (step for own in expected for step in own):
        step["profit"] = None
        if any(step["flags"]) and not final_obs:
            step["after"] = step["before"]
    assert transitions == expected
    assert caplog.text.count("stands in") == (not final_obs)
    assert episodes[0][0].info == {"log": {"level": 2.0}}


@pytest.mark.parametrize("mode", MODES)
def test_the_public_pool_shows_endings_as_for_single_envs(mode):
    with Pool(Walks, 3, seed=1, env_kwargs={"mode": mode}) as pool, Pool(Walk, 3, seed=1) as true:
        observations, _ = pool.reset()
        np.testing.assert_equal(observations, true.reset()[0])
        for _ in range(15):
            result = pool.step(wander(observations))
            np.testing.assert_equal(result, true.step(wander(observations)))
            observations = result[0]


def test_calls_reach_the_batch_or_its_single_envs():
    with pool_of(synced, render_mode="rgb_array") as pool:
        pool.call("set_wrapper_attr", "limit", 9)
        assert pool.call("limit") == [9] * 4
        assert [picture.shape for picture in pool.call("render")] == [(8, 8, 3)] * 4
    with pool_of(Walks) as pool:
        assert pool.call("num_envs") == [4] * 4
        assert not pool.has("limit")
        with pytest.raises(InputError, match="no method or attribute 'limit'"):
            pool.call("limit")


def test_a_time_limit_truncates_or_is_refused():
    assert_same_play(pool_of(Walks, mode="Disabled", limit=3), pool_of(Walk, limit=3))
    with pytest.raises(InputError, match="training_time_limit cannot apply"):
        pool_of(Walks, mode="SameStep", limit=3)


@pytest.mark.parametrize("mode", MODES)
def test_the_backstop_ends_an_endless_episode(mode, monkeypatch, caplog):
    monkeypatch.setattr(factory, "LONGEST_EPISODE", 5)
    make_env = with_backstop(EnvRecipe(Walks, {"mode": mode, "limit": 99}).factory())
    with ArrayPool(make_env, 2, 0, needs=ABSENCE) as pool:
        transitions, episodes = play(pool, 10, lambda seen: seen[..., 0] < 0)
    assert [episode.length for episode in episodes[1]] == [5, 5]
    assert transitions[1][5]["before"][0][1] == 0
    assert "cut at 5 steps" in caplog.text


def test_scores_are_read_beneath_vector_wrappers():
    def clipped(num_envs):
        return gym.wrappers.vector.ClipReward(Walks(num_envs), 0, 1)

    by_setting = (("gymnasium.wrappers.vector.ClipReward", {"min_reward": 0, "max_reward": 1}),)
    with pool_of(Walk) as singles:
        true_score = play(singles, 6, wander)[1][0][0].reward
    for pool in (pool_of(clipped), pool_of(Walks, wrappers=by_setting)):
        with pool:
            transitions, episodes = play(pool, 6, wander)
        assert transitions[0][0]["reward"] == [1]
        assert episodes[0][0].reward == true_score


def test_wrappers_of_single_envs_are_refused_by_name():
    with pytest.raises(InputError, match="TimeFeatureWrapper cannot go round a batched env"):
        pool_of(Walks, wrappers=(("touchline.envs.TimeFeatureWrapper", {}),))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("source", [Walks, SavedWalks])
def test_a_batch_comes_back_by_its_snapshot_or_by_replay(source, mode):
    with pool_of(source, mode=mode) as pool, pool_of(source, mode=mode) as other:
        for _ in range(4):
            play(pool, 3, wander)
            assert other.load_state_dict(pool.state_dict()) == []
            assert play(other, 2, wander) == play(pool, 2, wander)


def test_a_batch_that_cannot_come_back_is_truncated_and_starts_new_episodes(monkeypatch):
    monkeypatch.setattr(batch_slice, "MOST_REPLAYED_STEPS", 3)
    with pool_of(Walks) as pool, pool_of(Walks) as other:
        arrays = other.arrays["agent"]
        first = arrays.observations["observation"].copy()
        while pool.arrays["agent"].alive.all():
            play(pool, 1, wander)
        was_present = pool.arrays["agent"].alive.copy()
        assert other.load_state_dict(pool.state_dict()) == [0, 1, 2, 3]
        assert not other.step().episodes
        np.testing.assert_equal(arrays.truncated, was_present)
        np.testing.assert_equal(arrays.terminated, ~was_present)
        new = arrays.observations["observation"]
        assert arrays.alive.all() and not new[..., 1].any() and (new != first)[..., 2].all()


def spoiled(position, change, **attributes):
    """Return a factory of batches whose step has one of its five values changed."""

    class Spoiled(Walks):
        def step(self, actions):
            result = list(super().step(actions))
            result[position] = change(result[position])
            return result

    def make(num_envs):
        env = Spoiled(num_envs, "SameStep")
        vars(env).update(attributes)
        return env

    return make


def as_is(value):
    return value


BYTES = spaces.Box(0, 255, (3,), np.uint8)
DISABLED = {"autoreset_mode": "Disabled"}
NEXT_STEP = {"autoreset_mode": "NextStep"}


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (spoiled(0, lambda seen: seen[0]), InputError, r"batch 0 to 3.*shape \(3,\).*\(4, 3\)"),
        (spoiled(0, lambda seen: seen * [[1], [1], [np.nan], [1]]), RunError, "Env 2.*not finite"),
        (spoiled(1, lambda rewards: 1.0), InputError, "reward must be one number for each of 4"),
        (spoiled(1, lambda rewards: rewards * np.inf), RunError, "reward is not finite"),
        (spoiled(2, lambda flags: None), InputError, "terminated must be one number"),
        (spoiled(4, lambda info: [info]), InputError, "must be a dict, not a list"),
        (spoiled(4, lambda info: 1 / 0), RunError, "batch 0 to 3 raised ZeroDivisionError"),
        (spoiled(0, as_is, single_observation_space=BYTES), InputError, "cannot hold"),
        (spoiled(0, as_is, metadata=NEXT_STEP), InputError, "does not spend a step"),
        (spoiled(0, as_is, metadata={"autoreset_mode": "soon"}), InputError, "mode is 'soon'"),
        (spoiled(0, as_is, single_action_space=None), InputError, "no single_action_space"),
        (lambda num_envs: Walks(2), InputError, "asked for 4 envs, and made 2"),
        (lambda num_envs: Walk(), InputError, "takes num_envs, and returned Walk"),
        (lambda: Walks(4), InputError, "let the factory take num_envs"),
    ],
)
def test_what_a_batch_gives_is_checked(source, error, message):
    with pytest.raises(error, match=message), pool_of(source) as pool:
        play(pool, 10, wander)


def test_a_batch_that_is_in_use_is_refused():
    env = Walks(4)
    with pool_of(lambda num_envs: env), pytest.raises(InputError, match="in use"):
        pool_of(lambda num_envs: env)


@pytest.mark.filterwarnings("ignore:.*Box observation space")
@pytest.mark.parametrize("mode", MODES)
def test_one_env_of_a_batch_follows_gymnasiums_api_and_has_a_window(mode, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    recipe = EnvRecipe(Walks, {"mode": mode, "device": "cpu"})
    check_env(recipe.factory()(), skip_render_check=True)
    with recipe.with_kwargs({"render_mode": "human"}).factory()() as env:
        env.reset(seed=0)
        env.step(0)
        assert pygame.display.get_surface().get_at((0, 0))[:3] == (30, 30, 30)


def test_an_env_that_ignores_the_reset_mask_is_refused():
    class Careless(Walks):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed)

    with pytest.raises(InputError, match="only the envs in the mask"):
        play(pool_of(Careless, mode="Disabled"), 10, wander)


def test_discrete_observations_are_checked_and_masks_come_from_the_single_envs():
    def lakes(num_envs, n=16):
        env = gym.make_vec("FrozenLake-v1", num_envs, "sync", is_slippery=False)
        env.single_observation_space = spaces.Discrete(n)
        for index, single in enumerate(env.envs):
            single.unwrapped.action_masks = lambda index=index: np.arange(4) != index
        return env

    with pool_of(lakes) as pool:
        np.testing.assert_equal(pool.arrays["agent"].action_masks[:, 0], ~np.eye(4, dtype=bool))
    with pytest.raises(InputError, match=r"Env 1 of the batch.*outside its space"):
        play(pool_of(lakes, n=2), 1, lambda seen: np.array([0, 1, 0, 0]))


def test_a_function_with_an_optional_num_envs_may_make_either_kind():
    assert_same_play(
        pool_of(lambda num_envs=1: Walk()), pool_of(lambda num_envs=1: synced(num_envs))
    )


@pytest.mark.parametrize(
    ("env", "kwargs", "message"),
    [
        ("Pendulum-v1", {}, "no vector entry point"),
        ("ALE/Pong-v5", {}, "can clip rewards"),
        (Walk, {}, "a function that takes num_envs"),
        ("CartPole-v1", {"num_envs": 3}, "Set n_envs"),
        ("CartPole-v1", {"gravity": 3}, "Cannot make CartPole-v1.*gravity"),
    ],
)
def test_native_is_refused_where_it_cannot_be_had(env, kwargs, message):
    with pytest.raises(InputError, match=message):
        Pool(env, 1, env_kwargs=kwargs, vec_env="native")

"""EnvPool as a slice, against Gymnasium's physics and against EnvPool's own next-step resets."""

import gymnasium as gym
import numpy as np
import pytest
from toy_batches import play

import touchline
from touchline.base.errors import InputError
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe

envpool = pytest.importorskip("envpool")
pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


def pool_of(task, n_envs=4, **kwargs):
    return ArrayPool(EnvRecipe(f"envpool/{task}", kwargs).factory(), n_envs, 5)


def push(observations):
    return (observations[..., 0] > 0).astype(int)


def test_each_env_plays_as_it_does_alone_in_envpool_without_the_steps_of_its_resets():
    with pool_of("CartPole-v1", max_episode_steps=10) as pool:
        transitions, episodes = play(pool, 50, push)
    assert {(True, False), (False, True)} <= {step["flags"] for own in transitions for step in own}
    for env, own in enumerate(transitions):
        alone = envpool.make_gymnasium("CartPole-v1", seed=5 + env, max_episode_steps=10)
        seen, _ = alone.reset()
        lengths = []
        assert len(own) == 50
        for step in own:
            assert step["before"] == seen.tolist()
            seen, reward, terminated, truncated, info = alone.step(push(seen))
            assert (step["after"], step["reward"]) == (seen.tolist(), reward.tolist())
            assert step["flags"] == (terminated[0], truncated[0])
            if terminated or truncated:
                lengths.append(info["elapsed_step"][0])
                seen = alone.step(push(seen))[0]
        assert [(e.reward, e.length) for e in episodes[env]] == [(n, n) for n in lengths]


def test_every_transition_obeys_gymnasiums_physics():
    single = gym.make("CartPole-v1").unwrapped
    with pool_of("CartPole-v1") as pool:
        transitions, _ = play(pool, 40, push)
    for step in (step for own in transitions for step in own):
        single.reset()
        single.state = np.array(step["before"][0])
        after, _, terminated, _, _ = single.step(int(single.state[0] > 0))
        np.testing.assert_allclose(step["after"][0], after, atol=1e-5)
        assert step["flags"] == (terminated, False)


def test_a_seed_repeats_and_a_state_comes_back():
    with pool_of("CartPole-v1") as pool, pool_of("CartPole-v1") as other:
        first = play(pool, 15, push)
        assert other.load_state_dict(pool.state_dict()) == []
        assert play(other, 15, push) == play(pool, 15, push)
        pool.reset(5)
        assert play(pool, 15, push) == first


def test_an_atari_score_is_the_whole_games_and_unclipped():
    with pool_of("SpaceInvaders-v5", 1, reward_clip=True, episodic_life=True) as pool:
        arrays = pool.arrays["agent"]
        arrays.actions[:] = 1
        lives = hits = 0
        episodes = []
        while not episodes and lives < 4:
            episodes = pool.step().episodes
            lives += arrays.terminated.item()
            hits += arrays.rewards.item()
    assert lives == 3
    assert episodes[0].reward >= 5 * hits > 0  # no invader is worth less


def test_an_id_gets_its_plain_ids_entry_only_where_the_env_is_the_same():
    def origin(env):
        return touchline.ExperimentManager("ppo", env).read_hyperparameters()[0].origin

    assert origin("envpool/Hopper-v4") == origin("Hopper-v4") != origin("FrozenLake-v1")
    assert origin("envpool/Pong-v5") == origin("FrozenLake-v1")


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (EnvRecipe("envpool/Hoper-v4"), "envpool/Hopper-v4"),
        (EnvRecipe("envpool/TicTacToe-v1"), "several players"),
        (EnvRecipe("envpool/CartPole-v1", {"gravity": 1}), "Cannot make.*gravity"),
        (EnvRecipe("envpool/CartPole-v1", {"batch_size": 1}), "cannot set batch_size"),
        (
            EnvRecipe("envpool/CartPole-v1", wrappers=(("touchline.envs.FrameSkip", {}),)),
            "FrameSkip cannot go round envpool/CartPole-v1",
        ),
        (EnvRecipe(lambda num_envs: envpool.make_gymnasium("CartPole-v1")), "envpool/TASK"),
    ],
)
def test_refusals(recipe, message):
    with pytest.raises(InputError, match=message):
        ArrayPool(recipe.factory(), 1, 0)


@pytest.mark.parametrize(("algo", "task"), [("ppo", "CartPole-v1"), ("sac", "Pendulum-v1")])
def test_it_trains_evaluates_predicts_and_films(algo, task, train, command, tmp_path):
    kwargs = {"max_episode_steps": 12}
    run = train(f"envpool/{task}", algo, n_timesteps=64, env_kwargs=kwargs, eval_freq=32)
    scores = [touchline.evaluate(run.path, episodes=4, n_envs=2).mean_reward for _ in range(2)]
    assert scores[0] == scores[1]
    with run.model.make_env() as env:
        observation, _ = env.reset(seed=0)
        action = run.model.predict(observation)[0]
        assert env.step(action)[0] in env.observation_space
    command("video", run.path, "--output", tmp_path / "film.mp4")
    assert (tmp_path / "film.mp4").stat().st_size > 1000

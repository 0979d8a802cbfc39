"""MinAtar's games, beside the package's own env."""

import numpy as np
import pytest
from broken_runs import broken, resume

from touchline import InputError
from touchline.envs.registry import find_source

GAMES = {
    "Asterix": "asterix",
    "Breakout": "breakout",
    "Freeway": "freeway",
    "Seaquest": "seaquest",
    "SpaceInvaders": "space_invaders",
}


def episode(env, steps=150):
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps)
    played = []
    for action in actions:
        observation, reward, terminated, *_ = env.step(action)
        played.append((observation.tobytes(), reward, terminated))
        if terminated:
            break
    return played


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("name", GAMES)
def test_a_later_episode_is_that_of_a_new_env_of_the_package(name, version):
    theirs = pytest.importorskip("minatar.gym").BaseEnv(GAMES[name], use_minimal_action_set=version)
    ours = find_source(f"MinAtar/{name}-v{version}")()
    assert (ours.action_space, ours.observation_space) == (
        theirs.action_space,
        theirs.observation_space,
    )
    ours.reset(seed=1)
    episode(ours)
    theirs.game.random = theirs.game.env.random = np.random.RandomState(np.random.PCG64(5))
    np.testing.assert_array_equal(ours.reset(seed=5)[0], theirs.reset()[0])
    assert episode(ours) == episode(theirs)
    assert ours.render().shape == (320, 320, 3)


def test_an_episode_has_a_time_limit():
    pytest.importorskip("minatar")
    env = find_source("MinAtar/Freeway-v1")(max_episode_steps=2)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(2)] == [False, True]


def test_a_run_has_the_minatar_entry_and_resumes_exactly(train, same_weights):
    pytest.importorskip("minatar")
    arguments = ("MinAtar/Breakout-v1", "dqn")
    resumed = resume(broken(train, *arguments))
    assert "entry 'minatar'" in resumed.summary["settings"]
    assert resumed.summary["exact"]
    assert same_weights(resumed.model, train(*arguments, n_timesteps=256).model)


def test_a_misspelt_game_is_refused():
    with pytest.raises(InputError, match="MinAtar/Breakout-v"):
        find_source("MinAtar/Breakout")

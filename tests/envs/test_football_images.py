"""Football's minimap and pixels, held to gfootball's own. Skipped without the engine."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import touchline
from touchline import InputError
from touchline.envs.families.football.env import FootballEnv

pytestmark = pytest.mark.skipif(
    not find_spec("gfootball_engine"), reason="gfootball is not installed: make football"
)
THREE_ON_ONE = "academy_3_vs_1_with_keeper"


@pytest.mark.parametrize(
    ("scenario", "agents", "size"), [(THREE_ON_ONE, 3, None), ("academy_corner", 2, [42, 30])]
)
def test_the_minimap_is_gfootballs_own(scenario, agents, size):
    from gfootball.env import create_environment

    env = FootballEnv(
        scenario, num_agents=agents, representation="minimap", channel_dimensions=size
    )
    oracle = create_environment(
        scenario,
        representation="extracted",
        channel_dimensions=size or (96, 72),
        number_of_left_players_agent_controls=agents,
        other_config_options={"game_engine_random_seed": 1, "episode_number": 0},
    )
    np.testing.assert_array_equal(list(env.reset(seed=1)[0].values()), oracle.reset())
    for actions in np.random.default_rng(0).choice([3, 5, 5, 12], (40, agents)).tolist():
        if env.agents:
            observations = env.step(dict(zip(env.agents, actions, strict=True)))[0]
            np.testing.assert_array_equal(list(observations.values()), oracle.step(actions)[0])
    assert env.observation_space("player_0").contains(observations["player_0"])
    oracle.close()
    env.close()


def test_a_cnn_trains_on_the_minimap():
    run = touchline.train(
        "mappo",
        f"football/{THREE_ON_ONE}",
        env_kwargs={"representation": "extracted", "channel_dimensions": [48, 36]},
        n_timesteps=4,
        n_envs=1,
        n_steps=4,
        n_epochs=1,
        eval_freq=0,
        vec_env="dummy",
        num_threads=1,
        verbose=0,
    )
    assert run.model.policies["player"].settings.policy == "CnnPolicy"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"channel_dimensions": [96, 72]}, "relative is a vector"),
        ({"representation": "minimap", "channel_dimensions": [96]}, "must be .width, height."),
        ({"representation": "pixels", "channel_dimensions": [0, 9]}, "must be .width, height."),
        ({"render_resolution_x": 320}, "is for the representation pixels"),
        ({"representation": "pixels", "render_resolution_x": 100}, "multiple of 16"),
    ],
)
def test_sizes_that_mean_nothing_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        FootballEnv(THREE_ON_ONE, **arguments)


# A process can have only one engine that draws, so each of these scripts gets its own.
THEIRS = f"""
import numpy as np
from gfootball.env import create_environment, wrappers

options = dict(game_engine_random_seed=3, episode_number=1)
options.update(render_resolution_x=160, render_resolution_y=90)
env = create_environment(
    "{THREE_ON_ONE}", representation="raw", render=True, other_config_options=options
)
raw = [env.reset(), *(env.step([action])[0] for action in (5, 3, 5))]
colour, grey = (wrappers.PixelsStateWrapper(env, is_grey) for is_grey in (False, True))
np.savez(
    "theirs.npz",
    colour=[colour.observation(each)[0] for each in raw],
    grey=[grey.observation(each)[0] for each in raw],
)
"""
OURS = f"""
import numpy as np
from touchline.envs.families.football.env import FootballEnv

def make(kind):
    return FootballEnv("{THREE_ON_ONE}", 1, representation=kind, render_resolution_x=160)

def step(env, action):
    return env.step(dict(player_0=action))[0]["player_0"]

colour, grey, other = make("pixels"), make("pixels_gray"), make("pixels")
alone = [colour.reset(seed=3)[0]["player_0"], *(step(colour, action) for action in (5, 3, 5))]
# Another match takes the engine in between, and at last goes on from this one's state.
in_turns = [grey.reset(seed=3)[0]["player_0"], step(grey, 5)]
other.match.start(8)
in_turns.append(step(grey, 3))
other.load_state_dict(grey.state_dict())
np.savez("ours.npz", colour=alone, grey=in_turns, resumed=step(other, 5))
"""


@pytest.mark.slow
def test_pixels_are_gfootballs_own_even_when_envs_take_turns_or_resume():
    for script in (THEIRS, OURS):
        subprocess.run([sys.executable, "-c", script], check=True)
    with np.load("ours.npz") as ours, np.load("theirs.npz") as theirs:
        assert len({frame.tobytes() for frame in theirs["colour"]}) == 4
        np.testing.assert_array_equal(ours["colour"], theirs["colour"])
        # A restored state may be drawn with a stray pixel that is rounded the other way.
        for kind, expected in (("grey", theirs["grey"][:3]), ("resumed", theirs["colour"][3])):
            errors = np.abs(ours[kind].astype(int) - expected)
            assert errors.max() <= 1
            assert np.count_nonzero(errors) < 10

"""A first env's mistakes, above all those of the old Gym's API, are told with their fix."""

import sys
from pathlib import Path
from types import ModuleType

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toy_faults import Sound

from touchline import InputError, RunError
from touchline.envs import Pool

ZEROS = np.zeros(3, np.float32)
# Stand-ins, which are known by their modules as the real ones are.
OldBox = type("Box", (), {"__module__": "gym.spaces.box"})
OldEnv = type("Env", (), {"__module__": "gym.core"})
MissionSpace = type("MissionSpace", (gym.Space,), {"__module__": "minigrid.core.mission"})


@pytest.fixture
def registered(monkeypatch):
    def register(kind, **options):
        spec = gym.envs.registration.EnvSpec("Mine-v0", kind, max_episode_steps=9, **options)
        monkeypatch.setitem(gym.registry, spec.id, spec)
        return spec.id

    return register


def sound_but(**members):
    return type("Mine", (Sound,), members)


def play(env):
    with Pool(env, seed=0) as pool:
        return pool.step([0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize(
    ("kind", "fix"),
    [
        (
            sound_but(action_space=OldBox()),
            "action_space is a Box of the old gym.spaces. Use Gymnasium's",
        ),
        (sound_but(observation_space=OldBox()), "observation_space is a Box of the old gym.spaces"),
        (sound_but(observation_space=(3,)), "must be one of gymnasium.spaces"),
        (
            type("Mine", (gym.Env,), {"action_space": spaces.Discrete(2)}),
            "Set self.observation_space",
        ),
        (
            type("Mine", (gym.Env,), {"observation_space": spaces.Discrete(2)}),
            "Set self.action_space",
        ),
        (type("Mine", (OldEnv,), {}), "Gymnasium"),
        (sound_but(step=lambda self, action: (ZEROS, 0.0, False, {})), "must return five values"),
        (sound_but(step=lambda self, action: None), "must return five values"),
        (
            sound_but(step=lambda self, action: (ZEROS, 0.0, False, False, None)),
            "must return five values",
        ),
        (sound_but(reset=lambda self: (ZEROS, {})), "seed=None, options=None"),
        (sound_but(reset=lambda self, seed=None: (ZEROS, {})), "seed=None, options=None"),
        (sound_but(reset=lambda self, **_: ZEROS), "must return two values"),
        (sound_but(reset=lambda self, **_: ZEROS[:2]), "must return two values"),
        (sound_but(reset=lambda self, **_: (ZEROS, None)), "must return two values"),
        (
            sound_but(
                observation_space=spaces.Dict(image=spaces.Discrete(2), mission=MissionSpace())
            ),
            "env_wrapper: minigrid.wrappers.FlatObsWrapper",
        ),
    ],
)
def test_a_first_mistake_is_told_with_its_fix(registered, by_id, kind, fix):
    with pytest.raises(InputError, match=fix):
        play(registered(kind) if by_id else kind)


def test_a_wrapper_of_the_old_api_is_told_and_one_that_mends_it_is_accepted():
    class Old(gym.Wrapper):
        def step(self, action):
            observation, reward, done, info = self.env.step(action)
            return observation, reward, done, False, info

    with pytest.raises(
        InputError, match=r"(?s)must return five values.*done, info = self.env.step"
    ):
        play(lambda: Old(Sound()))
    assert play(lambda: Old(sound_but(step=lambda self, action: (ZEROS, 3.0, False, {}))()))[1] == 3


def test_an_envs_own_failure_to_unpack_keeps_its_traceback():
    class Buggy(Sound):
        def step(self, action):
            _x, _y = action

    with pytest.raises(RunError, match=r"(?s)Env 0 raised TypeError.*_y = action"):
        play(Buggy)


def test_a_vector_env_is_told_to_use_n_envs():
    with pytest.raises(InputError, match="set n_envs"):
        play(lambda: gym.make_vec("CartPole-v1"))


def test_a_constructor_that_fails_shows_the_type_and_the_line(registered):
    class Broken(Sound):
        def __init__(self, size=0):
            if not len(range(size)):
                raise AssertionError  # what a bare `assert` raises outside pytest

    with pytest.raises(InputError, match=r"(?s)Mine-v0: AssertionError\nTraceback.*bare `assert`"):
        Pool(registered(Broken))
    with pytest.raises(InputError, match=r"(?s)Mine-v0: TypeError.*len\(range\(size\)\)"):
        Pool("Mine-v0", env_kwargs={"size": "large"})
    with pytest.raises(InputError, match=r"Mine-v0: .*argument 'wind'$"):
        Pool("Mine-v0", env_kwargs={"wind": 1})


def render(self, mode):
    return ZEROS


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "members",
    [
        {"__init__": lambda self: None},
        {"render": render},
        {"render": lambda self, mode="human": None},
        {},
    ],
)
def test_the_old_way_of_rendering_is_told_with_its_fix(command, registered, members):
    usual = {
        "metadata": {"render.modes": ["rgb_array"]},
        "__init__": lambda self, render_mode: None,
    }
    env_id = registered(sound_but(**usual | members))
    assert "render() takes no arguments" in command(
        "video", "--env", env_id, "--output", "a.mp4", status=2
    )


def test_an_env_that_only_the_old_gym_knows_is_told_so(monkeypatch):
    old = ModuleType("gym.envs")
    old.registry = {"Maze-v0": None}
    monkeypatch.setitem(sys.modules, "gym.envs", old)
    with pytest.raises(InputError, match=r"gymnasium\.register"):
        Pool("Maze-v0")


@pytest.mark.parametrize(
    "name",
    [
        "PointMaze_UMaze-v3",
        "AntMaze_Large_Diverse_GRDense-v5",
        "FrankaKitchen-v1",
        "AdroitHandPen-v1",
        "FetchPush-v4",
    ],
)
def test_the_robotics_ids_are_found_unasked(monkeypatch, name):
    registration = f"gymnasium.register({name!r}, 'toy_faults:Sound', disable_env_checker=True)"
    source = f"import gymnasium\n{registration}\n"
    Path("gymnasium_robotics.py").write_text(source)
    monkeypatch.syspath_prepend(Path.cwd())
    # Another test may have imported the real package.
    monkeypatch.delitem(sys.modules, "gymnasium_robotics", raising=False)
    for key, spec in list(gym.registry.items()):
        if "gymnasium_robotics" in str(spec.entry_point):
            monkeypatch.delitem(gym.registry, key)
    try:
        assert play(name)[1] == 0
    finally:
        sys.modules.pop("gymnasium_robotics", None)
        gym.registry.pop(name, None)

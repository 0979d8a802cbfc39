"""Which family an id belongs to, what follows from that, and how files name our own wrappers."""

import subprocess
import sys
from functools import partial

import gymnasium as gym
import pytest

from touchline import envs
from touchline.base.errors import InputError
from touchline.base.references import import_object, path_of
from touchline.envs import registry
from touchline.envs.families.protocol import Family
from touchline.envs.recipe import EnvRecipe
from touchline.envs.wrappers.entries import name_wrapper
from touchline.envs.wrappers.paths import public_path
from touchline.settings.run_settings import RunSettings

ENTRIES = ("default", "football", "mpe", "gymnasium")


@pytest.mark.parametrize(
    ("env_id", "name", "entry", "is_slow"),
    [
        ("CartPole-v1", "gymnasium", "default", False),
        ("CartPoleNoVel-v1", "gymnasium", "default", False),
        ("Hopper-v5", "gymnasium", "default", True),
        ("ALE/Pong-v5", "atari", "atari", True),
        ("ale_py:PongNoFrameskip-v4", "atari", "atari", True),
        ("mpe/simple_spread", "mpe", "mpe", False),
        ("football/academy_corner", "football", "football", True),
        ("pettingzoo/sisl/pursuit-v6", "pettingzoo", "default", True),
    ],
)
def test_an_id_has_one_family(env_id, name, entry, is_slow):
    family = registry.family_of(env_id)
    assert (family.name, family.entry_key(ENTRIES)) == (name, entry)
    assert EnvRecipe(env_id).is_slow == is_slow


def test_an_id_that_gymnasium_knows_is_gymnasiums(monkeypatch):
    monkeypatch.setitem(gym.registry, "mpe/Mine-v0", gym.spec("CartPole-v1"))
    assert registry.family_of("mpe/Mine-v0").name == "gymnasium"


def test_a_misspelt_id_is_offered_those_of_other_families():
    with pytest.raises(InputError, match="mpe/simple_spread"):
        registry.family_of("mpe_simple_spread")


@pytest.mark.parametrize(
    ("name", "attributes", "expected"),
    [("CartPole-v1", [], True), ("env", ["ale"], False), ("MiniGrid-Empty-5x5-v0", [], False)],
)
def test_evaluation_samples_where_the_likeliest_actions_get_stuck(name, attributes, expected):
    assert registry.is_deterministic_by_default(name, attributes.__contains__) == expected


@pytest.mark.parametrize(
    ("env_id", "modules"),
    [
        ("ALE/Pong-v5", []),
        ("not_installed:Mine-v0", ["not_installed"]),
        ("pettingzoo/not.installed", ["not.installed"]),
        ("pettingzoo/sisl/pursuit-v6", []),
    ],
)
def test_the_modules_in_an_id_are_read_from_its_text(env_id, modules):
    assert EnvRecipe(env_id).modules == modules


class Toys(Family):
    name = "toys"

    def find(self, env_id):
        return partial(gym.make, env_id.removeprefix("toys/"))


def test_a_new_family_needs_only_its_record(monkeypatch):
    monkeypatch.setattr(registry, "FAMILIES", (Toys(), *registry.FAMILIES))
    with envs.Pool("toys/CartPole-v1", n_envs=2, seed=0, vec_env="dummy") as pool:
        assert pool.reset()[0].shape == (2, 4)


def test_looking_ids_up_imports_no_simulator():
    program = (
        "import sys\n"
        "from touchline.envs.families.atari.options import AtariOptions\n"
        "from touchline.envs.recipe import EnvRecipe\n"
        "from touchline.envs.registry import family_of, find_source\n"
        "find_source('CartPole-v1'), find_source('mpe/simple_spread')\n"
        "family_of('football/academy_corner'), family_of('pettingzoo/sisl/pursuit-v6')\n"
        "print(sorted({'ale_py', 'cv2', 'pettingzoo', 'pygame', 'torch'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr


@pytest.mark.parametrize("name", sorted(set(envs.__all__) - {"OnPolicyEnv", "Pool"}))
def test_files_name_our_own_wrappers_by_their_public_paths(name):
    assert name_wrapper(getattr(envs, name)) == (f"touchline.envs.{name}", {})


@pytest.mark.parametrize(
    "path",
    [
        "touchline.envs.atari.chain.make_atari_env",
        "touchline.envs.atari.frames.WarpFrame",
        "touchline.envs.atari.fused.AtariWrapper",
        "touchline.envs.atari.wrappers.FireResetEnv",
        "touchline.envs.wrappers.FrameSkip",
    ],
)
def test_a_released_path_is_the_same_as_the_public_one(path):
    assert public_path(path) == f"touchline.envs.{path.rpartition('.')[2]}"
    assert import_object(path) is import_object(public_path(path))


def test_every_way_to_name_our_wrapper_gives_the_same_settings():
    ways = (envs.FrameSkip, partial(envs.FrameSkip), "touchline.envs.wrappers.FrameSkip")
    for way in ways:
        settings = RunSettings(n_timesteps=1, env_wrapper=way)
        assert settings.env_wrapper == [{"touchline.envs.FrameSkip": {}}]


def test_a_users_wrapper_keeps_its_path_whatever_its_name():
    assert public_path("mine.envs.FrameSkip") == "mine.envs.FrameSkip"


def test_our_own_factory_is_stored_by_its_public_path_and_still_needs_trust():
    wrappers = ((path_of(envs.FrameSkip), {}),)
    data = EnvRecipe(envs.make_atari_env, wrappers=wrappers).to_data()
    assert data["factory"] == "touchline.envs.make_atari_env"
    assert data["wrappers"] == [["touchline.envs.FrameSkip", {}]]
    for module in ("touchline.envs", "touchline.envs.atari.chain"):
        assert EnvRecipe.from_data(data, [module]).source is envs.make_atari_env
    with pytest.raises(InputError, match=r"--trust touchline\.envs "):
        EnvRecipe.from_data(data, ["touchline.envs.atari.frames"])


def test_a_lambdas_recipe_names_no_factory_when_it_is_stored_again():
    data = EnvRecipe(lambda: gym.make("CartPole-v1")).to_data()
    assert data["factory"] is None
    assert EnvRecipe.from_data(data, []).to_data() == data

"""What an env gets for a value in a flag or in `env_kwargs`."""

import math
from enum import Enum, IntEnum
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import touchline
from touchline import ExperimentManager, InputError
from touchline.settings.expressions import parse_flag_value

TEXTS = [
    *(
        "/data/maps (copy)/a.txt",
        "maps[2]/a.txt",
        "runs/{seed}/a",
        "Run (2)",
        "photo(1).png",
        ":-(",
    ),
    *(
        "[old] maps/a.txt",
        "{name}.csv",
        "(copy)/a.txt",
        r"C:\Program Files (x86)\new",
        'it\'s (a) "b"',
    ),
    *(
        "http://host:80/a?b[]=1",
        "../..",
        "./",
        "/",
        "./1",
        "*",
        "math.txt",
        "data/np.npy",
        "1#2",
        "2024-10-15",
    ),
]
collections = st.recursive(
    st.lists(
        st.integers() | st.floats(allow_nan=False) | st.text("ab ,:/"), min_size=1, max_size=3
    ),
    lambda inner: (
        st.tuples(inner)
        | st.lists(inner, max_size=2)
        | st.dictionaries(st.text("ab"), inner, max_size=2)
    ),
    max_leaves=4,
)
received = []


def recording_env(**kwargs):
    received.append(kwargs)
    return gym.make("CartPole-v1")


@pytest.mark.parametrize("text", TEXTS)
def test_text_in_a_flag_stays_text(text):
    assert parse_flag_value(text) == text


def test_a_path_with_brackets_passes_through_the_command_line(command):
    printed = command("train", "--dry-run", "--env-kwargs", "label:/data/maps (copy)/a.txt")
    Path("printed.yml").write_text(printed)
    saved = ExperimentManager("ppo", "CartPole-v1", conf_file="printed.yml").read_hyperparameters()[
        1
    ]
    assert saved["env_kwargs"] == {"label": "/data/maps (copy)/a.txt"}


@given(
    st.sampled_from(["/", "./", "../", "~/", "maps/", "C:\\"]), st.text("ab1 ()[]{}'\":\\/.,#*=-")
)
def test_any_path_is_text(start, rest):
    assert parse_flag_value(f"{start}a{rest}") == f"{start}a{rest}"


@given(st.text())
def test_quotes_make_anything_text(text):
    assert parse_flag_value(repr(text)) == text


@given(collections)
def test_a_literal_is_read_whole_and_refused_when_cut_short(value):
    text = repr(value)
    assert parse_flag_value(text) == value
    for length in range(1, len(text)):
        with pytest.raises(ValueError):
            parse_flag_value(text[:length])


@pytest.mark.parametrize(
    "text",
    [
        "[64,64",
        "64,64]",
        "[64,64]]",
        "[64]*2",
        "2*[64]",
        "2*(3+4)",
        "dict(a=1",
        "range(5)",
        "np.zeros(3)",
        r"'C:\Users'",
    ],
)
def test_what_was_meant_as_python_is_refused_with_the_way_to_give_text(text):
    with pytest.raises(ValueError, match="put it in quotes"):
        parse_flag_value(text)


def test_minus_infinity_is_a_number():
    assert parse_flag_value("-inf") == -math.inf


def test_paths_and_numpy_scalars_reach_the_env_as_they_do_after_resuming_or_loading(train):
    given = {
        "map": Path("maps (copy)/a.txt"),
        "size": (np.int64(3), np.float32(0.5)),
        "rate": np.float64(0.1),
    }
    given |= {"by_id": {np.uint8(1): [np.True_, np.str_("no")]}}
    expected = {
        "map": "maps (copy)/a.txt",
        "size": (3, 0.5),
        "rate": 0.1,
        "by_id": {1: [True, "no"]},
    }
    received.clear()
    run = train(recording_env, env_kwargs=given, n_envs=1, n_timesteps=32, vec_env="dummy")
    touchline.resume(run.path, n_timesteps=64, env=recording_env, verbose=0)
    touchline.load(run.path, trust=__name__).make_env()
    assert len(received) >= 3
    assert {repr(sorted(kwargs.items())) for kwargs in received} == {repr(sorted(expected.items()))}


def test_numpy_scalars_serve_as_settings_and_options():
    values = {"n_steps": np.int64(8), "gamma": np.float32(0.5), "learning_rate": np.float64(0.25)}
    manager = ExperimentManager("ppo", "CartPole-v1", seed=np.int64(3), hyperparams=values)
    assert values.items() <= manager.read_hyperparameters()[1].items()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Enum("Level", {"HARD": "hard"}).HARD, r"give its value, 'hard', .* Level\(value\)"),
        (np.zeros(2), r"give its \.tolist\(\)"),
        (range(2), r"give list\(\.\.\.\)"),
    ],
)
def test_what_cannot_be_stored_is_refused_with_what_can(value, message):
    with pytest.raises(InputError, match=message):
        ExperimentManager("ppo", "CartPole-v1", env_kwargs={"a": value}).read_hyperparameters()


def test_an_enum_that_is_a_number_is_stored_as_that_with_a_warning(caplog):
    hard = IntEnum("Level", {"HARD": 2}).HARD
    saved = ExperimentManager(
        "ppo", "CartPole-v1", env_kwargs={"level": hard}
    ).read_hyperparameters()[1]
    assert repr(saved["env_kwargs"]) == "{'level': 2}"
    assert "<Level.HARD: 2> is stored as 2" in caplog.text

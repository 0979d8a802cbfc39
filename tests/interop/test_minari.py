"""Datasets that `record` writes, and those that others wrote. Minari is the oracle."""

import json
import re
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from PIL import Image
from toy_datasets import played, write
from toy_envs import Counter, Signal
from toy_hybrids import Crew, Workshop, flat_mask, right_action

import touchline
from touchline import InputError
from touchline.envs.format.step_format import Group
from touchline.envs.recipe import EnvRecipe
from touchline.interop.minari.reader import read_demonstrations


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    return tmp_path / "store"


def read(dataset, env, masked=False, name="Any-v0"):
    group = Group(("agent",), env.observation_space, env.action_space, masked)
    return read_demonstrations(str(dataset), group, EnvRecipe(name))


def edit_metadata(dataset, **changes):
    path = dataset / "data" / "metadata.json"
    metadata = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: each for key, each in metadata.items() if each is not None}))


def test_minari_loads_a_recording_and_its_env_repeats_it(train, command, store):
    run = train("Pendulum-v1", "a2c", env_kwargs={"max_episode_steps": 7, "g": 3.0}, normalize=True)
    printed = command("record", run.path, "--episodes", 3, "--output", "swing/first-v0")
    assert f"21 steps: {store / 'swing/first-v0'}" in printed
    assert list(minari.list_local_datasets()) == ["swing/first-v0"]

    dataset = minari.load_dataset("swing/first-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (3, 21)
    scores = [each.reward for each in touchline.evaluate(run, episodes=3).episodes]
    assert [episode.rewards.sum() for episode in dataset] == pytest.approx(scores)
    episode = dataset[0]
    assert episode.truncations.tolist() == [False] * 6 + [True]
    assert not episode.terminations.any()
    np.testing.assert_allclose(
        run.model.predict(episode.observations[:-1])[0], episode.actions, 1e-4
    )

    env = dataset.recover_environment()
    env.reset()
    cosine, sine, speed = episode.observations[0]
    env.unwrapped.state = np.array([np.arctan2(sine, cosine), speed])
    for action, expected in zip(episode.actions, episode.observations[1:], strict=True):
        observation, _, _, truncated, _ = env.step(action)
        np.testing.assert_allclose(observation, expected, atol=1e-4)
    assert truncated


def test_nested_actions_and_masks_come_back(train):
    run = train(Workshop, "a2c", env_kwargs={"masks": "method"}, n_timesteps=16)
    recording = touchline.record(run, "my data", episodes=2, deterministic=False)
    episode = minari.MinariDataset(recording.path / "data")[1]
    cues = episode.observations.argmax(1)
    assert episode.infos["action_mask"].tolist() == [flat_mask(cue).tolist() for cue in cues]
    assert episode.actions["aim"].shape == (5, 1, 2)

    data = read(recording.path, Workshop(), masked=True)
    assert data.actions[5:, 0].tolist() == episode.actions["move"].tolist()
    assert data.masks[6:].tolist() == episode.infos["action_mask"].astype(bool).tolist()


def test_recorded_pixels_are_exact(train):
    pictures = partial(Signal, spaces.Box(0, 255, (36, 36, 3), np.uint8))
    run = train(pictures, "a2c", n_timesteps=16, policy="MlpPolicy")
    dataset = minari.MinariDataset(touchline.record(run, "pixels", episodes=1).path / "data")
    assert not dataset.storage.jpeg_encoding
    assert data_equivalence(
        read("pixels", pictures()).frames["observation"], dataset[0].observations
    )


def test_recording_loses_nothing_and_leaves_nothing(train, command):
    run = train(Counter, "a2c", n_timesteps=16)
    Path("data").mkdir()
    assert (
        touchline.record(run, "data/count-v0", episodes=1).path == Path("data/count-v0").resolve()
    )
    with pytest.raises(InputError, match="exists, and is not replaced"):
        touchline.record(run, "data/count-v0")

    class Breaks(Counter):
        def step(self, action):
            assert self.shown[0] < 2
            return super().step(action)

    with pytest.raises(touchline.RunError):
        touchline.record(run, "data/broken-v0", env=Breaks)
    assert [path.name for path in Path("data").iterdir()] == ["count-v0"]
    with pytest.raises(InputError, match="this model is a team"):
        touchline.record(train(Crew, "ippo", n_timesteps=8, n_steps=4), "team")


@pytest.mark.slow
@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minaris_own_collector(data_format, set_up):
    pytest.importorskip("jax")
    pytest.importorskip("h5py" if data_format == "hdf5" else "pyarrow")
    env = minari.DataCollector(Workshop("flat"), record_infos=True, data_format=data_format)
    env.reset(seed=0)
    for step in range(7):  # it stops in the middle of the second episode
        if step == 5:
            env.reset()
        env.step(right_action(env.unwrapped.cue))
    env.create_dataset("shop/right-v0")
    loop = set_up("bc", Workshop, env_kwargs={"masks": "flat"}, demonstrations="shop/right-v0")
    data = loop.algorithm.learners["agent"].demonstrations.data
    assert (data.lengths.tolist(), data.terminated.tolist()) == ([5, 2], [False, False])
    cues = data.frames["observation"].argmax(1)
    assert data.actions[:, 0].tolist() == (np.delete(cues, [5, 8]) - 1).tolist()
    assert data.masks.tolist() == [flat_mask(cue).astype(bool).tolist() for cue in cues]


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_jpeg_is_read_as_minari_reads_it_and_no_other_format_is(data_format, monkeypatch):
    pytest.importorskip("h5py" if data_format == "hdf5" else "pyarrow")
    env = Signal(spaces.Dict(screen=spaces.Box(0, 255, (32, 32, 3), np.uint8)))
    episodes = list(played(env, episodes=1, most_steps=2))
    dataset = write("jpeg", env, episodes, data_format=data_format)
    (expected,) = minari.dataset.minari_storage.MinariStorage.read(dataset / "data").get_episodes(
        [0]
    )
    assert data_equivalence(read(dataset, env).frames, expected["observations"])

    save = Image.Image.save
    monkeypatch.setattr(Image.Image, "save", lambda image, file, format: save(image, file, "PNG"))
    with pytest.raises(InputError, match="cannot identify image"):
        read(write("png", env, episodes, data_format=data_format), env)


def test_the_env_that_a_dataset_names_is_never_made(caplog, monkeypatch):
    Path("named_by_a_dataset.py").write_text("")
    monkeypatch.syspath_prepend(".")
    spec = gym.envs.registration.EnvSpec("Other-v0", "named_by_a_dataset:Env")
    dataset = write("bare", Counter(), played(Counter()), env_spec=spec)
    edit_metadata(dataset, observation_space=None, action_space=None)
    assert len(read(dataset, Counter())) == 6
    assert "named_by_a_dataset" not in sys.modules
    assert "recorded in another env: env was 'Other-v0' and is 'Any-v0'" in caplog.text
    with pytest.raises(InputError, match=re.escape("shaped (4, 4), not float64 (4, 3)")):
        read(dataset, gym.make("CartPole-v1"))


def test_a_dict_is_read_by_name_and_a_box_is_clipped(caplog):
    env = Workshop()
    env.action_space = spaces.Dict(list(env.action_space.items())[::-1])
    (episode,) = played(env, lambda env, _: right_action(env.cue), episodes=1)
    episode["actions"]["aim"][2] = 9
    data = read(write("reversed", env, [episode]), Workshop())
    assert data.actions[:, 0].tolist() == episode["actions"]["move"].tolist()
    assert data.actions[2, 1:3].tolist() == [2, 2]
    assert "1 of the actions" in caplog.text


def test_an_end_in_the_middle_of_an_episode_splits_it():
    (episode,) = played(Counter(5, truncates=True), episodes=1)
    episode["terminations"][1] = episode["truncations"][1] = True
    data = read(write("split", Counter(), [episode]), Counter())
    assert (data.lengths.tolist(), data.terminated.tolist()) == ([2, 3], [True, False])
    assert data.frames["observation"][:, 1].tolist() == [0, 1, 2, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": np.array([1, np.nan, 3])}, "at step 1, there is nan in the rewards"),
        ({"actions": np.array([0, 1, 2])}, "at step 2, 2 in the actions is outside Discrete(2)"),
        ({"actions": np.array([0, 0.5, 1])}, "at step 1, there is 0.5 in the actions"),
        ({"observations": np.zeros((3, 3))}, "shaped (4, 3), not float64 (3, 3)"),
        ({"observations": np.full((4, 3), 1e39)}, "at step 0, there is 1e+39 in 'observation'"),
        ({"infos": {}}, "no 'action_mask' in its observations or infos"),
        ({"infos": {"action_mask": np.ones((4, 3))}}, "masks must be shaped (4, 2)"),
        ({"infos": {"action_mask": np.eye(2)[[1, 0, 1, 1]]}}, "step 1 is one that its mask rules"),
    ],
)
def test_a_bad_episode_is_named(changes, message):
    good, other = played(Counter(), lambda *_: 1)
    masks = {"infos": {"action_mask": np.ones((4, 2))}}
    dataset = write("bad", Counter(), [good | masks, other | masks | changes])
    with pytest.raises(InputError, match=f"Episode 1 of .*{re.escape(message)}"):
        read(dataset, Counter(), masked=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"total_steps": 5}, "do not have the 5 steps"),
        ({"total_steps": 10**15}, "memory"),
        ({"total_steps": 0}, "has no steps"),
        ({"total_episodes": 3}, "damaged or unreadable"),
        ({"data_format": "pickle"}, "data_format: Input should be 'hdf5'"),
        ({"action_space": "[" * 10**5}, "damaged or unreadable"),
        (
            {"action_space": '{"type": "Discrete", "n": 3, "start": 0}'},
            "the dataset's side first: actions: Discrete(3) against Discrete(2)",
        ),
        (
            {"observation_space": '{"type": "MultiBinary", "n": 3}'},
            "observation: MultiBinary(3) against (3,)",
        ),
    ],
)
def test_bad_metadata_is_refused(changes, message):
    dataset = write("bad", Counter(), played(Counter()))
    edit_metadata(dataset, **changes)
    with pytest.raises(InputError, match=re.escape(message)):
        read(dataset, Counter())


def test_all_names_of_a_dataset_are_one(store):
    def setting(name):
        manager = touchline.ExperimentManager("bc", "CartPole-v1", demonstrations=name)
        return manager.read_hyperparameters()[1]["demonstrations"]

    dataset = write(store / "toy/count-v0", Counter(), played(Counter()))
    names = ["toy/count-v0", "store/toy/count-v0/", "store/toy/count-v0/data", dataset]
    assert {setting(name) for name in names} == {str(dataset)}
    write("toy/count-v0", Counter(), played(Counter()))
    assert setting("./toy/count-v0") == str(Path("toy/count-v0").resolve())
    with pytest.raises(InputError, match="that is both"):
        setting("toy/count-v0")

"""A run may have several replays, all of which are saved, restored and handed on."""

from broken_runs import SMALL, broken, resume
from run_contents import contents_of
from toy_callbacks import Mishap

import touchline
from touchline.algorithms import DQN, Traits, admit

ENV = "mpe/simple_speaker_listener"
SETTINGS = SMALL | {"buffer_size": 120, "compile": "off"}


class TeamDQN(DQN):
    """A DQN with its own replay for the speaker, and another for the listener."""

    traits = Traits(teams=True, replay=True)


def test_a_run_with_two_replays_resumes_exactly(train):
    unbroken = train(
        ENV, admit(TeamDQN), n_timesteps=256, save_freq=106, callbacks=[Mishap()], **SETTINGS
    )
    path = broken(train, ENV, admit(TeamDQN), **SETTINGS)
    assert (path / "checkpoints/replay2-0-53.safetensors").exists()
    resumed = resume(path, algo=TeamDQN)
    assert resumed.summary["resumes"] == [{"steps": 106, "exact": True, "reasons": []}]
    assert contents_of(resumed.path) == contents_of(unbroken.path)


def test_damage_to_the_second_replay_sends_the_run_back(train):
    path = broken(train, ENV, admit(TeamDQN), at=230, **SETTINGS)
    (path / "checkpoints/replay2-53-106.safetensors").unlink()
    assert resume(path, algo=TeamDQN).summary["resumes"][0]["steps"] == 106


def test_a_new_run_takes_over_each_replay(train):
    earlier = train(ENV, admit(TeamDQN), save_replay_buffer=True, **SETTINGS)
    manager = touchline.ExperimentManager(
        TeamDQN,
        ENV,
        hyperparams={"n_envs": 2, "buffer_size": 120, **SMALL},
        trained_agent=earlier.path,
        verbose=0,
    )
    manager.setup_experiment()
    replays = manager.training().loop.replays
    assert [(replay.store.time, replay.steps) for replay in replays] == [(64, 0), (64, 0)]
    assert [replay.sample(1).observations.shape[1] for replay in replays] == [3, 11]

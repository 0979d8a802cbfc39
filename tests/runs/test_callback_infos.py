from pathlib import Path

import pytest
from run_contents import contents_of
from toy_infos import Miners

import touchline
from touchline import InputError
from touchline.callbacks import Callback, StopTrainingOnMaxEpisodes

SHOP = "toy_infos:Shop-v0"
TRACING = "toy_infos:Tracing-v0"


class Reader:
    """Keeps the infos themselves, so that it would notice if the env went on to change them."""

    def __init__(self):
        self.steps = {}
        self.episodes = []
        self.evaluations = {}

    def on_step(self, progress):
        self.steps[progress.steps] = progress.infos
        self.episodes += [episode.info for episode in progress.episodes]
        if progress.evaluation:
            episodes = progress.evaluation.episodes
            self.evaluations[progress.steps] = [episode.info for episode in episodes]


class Declining(Callback):
    needs_infos = False

    def __init__(self, read=lambda progress: None):
        self.read = read

    def on_step(self, progress):
        self.read(progress)


class OnlyRollouts(Callback):
    def on_rollout(self, batch):
        pass


@pytest.mark.parametrize(
    "options", [{}, {"log_info": ["profit"]}, {"workers": 2}], ids=["plain", "log_info", "workers"]
)
def test_a_callback_gets_whole_infos_from_the_first_step_without_asking(train, options):
    reader = Reader()
    train(SHOP, callbacks=[reader], eval_freq=2, eval_episodes=1, n_timesteps=64, **options)
    last = {"step": 3, "is_success": True, "profit": 0}
    assert [reader.steps[step] for step in (2, 4, 6, 8)] == [
        [{"step": 1}] * 2,
        [{"step": 2}] * 2,
        [last] * 2,
        [{"step": 1}] * 2,
    ]
    assert [info["profit"] for info in reader.episodes[:4]] == [0, 0, 10, 10]
    assert reader.episodes[0] == last
    assert reader.evaluations[2] == [last]


def test_a_teams_infos_are_by_agent(train):
    reader = Reader()
    train(Miners, "mappo", callbacks=[reader])
    assert reader.steps[2][0] == {"agent_0": {"gold": 1}, "agent_1": {"gold": 10}, "depth": 1}
    assert reader.episodes[0] == {"agent_1": {"gold": 40}, "depth": 4}


def test_infos_leave_a_worker_only_for_a_callback_that_may_read_them(train):
    options = {"workers": 1, "eval_freq": 999, "eval_episodes": 1}
    callbacks = [StopTrainingOnMaxEpisodes(99), Declining(), OnlyRollouts()]
    train(TRACING, callbacks=callbacks, log_info=["profit"], **options)
    assert not Path("copied").exists()
    train(TRACING, callbacks=[Reader()], workers=1)
    assert Path("copied").exists()


def test_a_plain_run_asks_for_no_info_and_hooks_no_rollout():
    manager = touchline.ExperimentManager("a2c", TRACING, n_timesteps=20, verbose=0)
    manager.learn(manager.setup_experiment())
    loop = manager.training().loop
    assert loop.pool.arrays.infos.request is None
    assert loop.feeds["agent"].rollout_hooks == []
    assert not Path("copied").exists()
    assert "log_info" not in manager.training().summary()


@pytest.mark.parametrize(
    "read",
    [
        lambda progress: progress.infos[0],
        lambda progress: list(progress.infos or []),
        lambda progress: [episode.info.get("profit") for episode in progress.episodes],
        lambda progress: progress.evaluation and "profit" in progress.evaluation.episodes[0].info,
    ],
)
def test_infos_that_were_declined_cannot_pass_for_empty_ones(train, read):
    with pytest.raises(InputError, match="needs_infos = True"):
        train(SHOP, callbacks=[Declining(read)], log_info=["profit"], eval_freq=8)


def test_an_info_that_cannot_be_copied_stops_nothing(train):
    reader = Reader()
    options = {"env_kwargs": {"locked": True}, "workers": 1, "save_freq": 6, "eval_freq": 64}
    assert train(SHOP, callbacks=[reader], **options).summary["status"] == "finished"
    assert reader.episodes[-1]["profit"] == 200


@pytest.mark.parametrize(("env", "waits"), [(SHOP, True), (TRACING, False)])
def test_a_signal_in_an_evaluation_loses_no_steps_infos(train, env, waits):
    """The step waits in the checkpoint if its infos can, and else the evaluation is played out."""
    options = {"eval_freq": 66, "eval_env_kwargs": {"signals": True}, "log_info": ["profit"]}
    whole = train(env, callbacks=[Reader()], log_folder="whole", **options)
    Path("armed").touch()
    before, after = Reader(), Reader()
    with pytest.raises(KeyboardInterrupt):
        train(env, callbacks=[before], **options)
    (path,) = Path("logs/ppo").iterdir()
    touchline.resume(path, callbacks=[after], trust="toy_infos", verbose=0)

    assert [*before.steps, *after.steps] == [*range(2, 130, 2)]
    witness = after if waits else before
    assert [info["profit"] for info in witness.steps[66]] == [100, 100]
    assert [info["profit"] for info in witness.evaluations[66]] == [0, 10, 20, 30, 40]
    assert [info["step"] for info in before.episodes + after.episodes] == [3] * 42
    assert contents_of(path) == contents_of(whole.path)

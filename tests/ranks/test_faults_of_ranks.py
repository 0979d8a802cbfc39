"""Whatever ends one rank ends all, with the cause. What cannot be shared is refused."""

import signal
import time
from pathlib import Path

import pytest
from rank_processes import own_rank, succeeded
from run_contents import contents_of
from toy_callbacks import Mishap
from toy_ranks import Bonus, Impatient, Nudging, OwnOptimiser, Watching, short, troubled

import touchline
from touchline import InputError, RunError
from touchline.runs.storage.run_folder import read_summary


def only_run():
    (path,) = Path("logs").glob("*/*")
    return path


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("raise", "the simulator is gone"), ("nan", "the reward"), ("huge", "diverged at step 144")],
)
def test_a_fault_on_one_rank_ends_all_with_its_cause(on_ranks, trouble, cause):
    wrapper = troubled(trouble, seed=4, at=20)
    errors = on_ranks(
        lambda: short("ppo", "CartPole-v1", env_wrapper=wrapper, exchange="gradients")
    )
    assert all(cause in str(error) for error in errors), errors
    assert read_summary(only_run())["status"] == "failed"


def test_a_rank_that_hangs_is_an_error_within_the_timeout(on_ranks):
    def timed():
        started = time.monotonic()
        with pytest.raises(RunError) as caught:
            short("ppo", "CartPole-v1", env_wrapper=troubled("hang", 4, 20), rank_timeout=4)
        return str(caught.value), time.monotonic() - started

    (message, first_took), (_, second_took) = succeeded(on_ranks(timed))
    assert "had no answer from another within 4 s" in message
    assert first_took < second_took


def test_a_signal_to_one_rank_stops_all_at_one_step_and_a_restart_goes_on(on_ranks):
    def interruptible(**options):
        wrapper = troubled("SIGTERM", seed=4, at=20)
        caught = []
        before = signal.signal(signal.SIGTERM, lambda number, frame: caught.append(number))
        run = short("ppo", "CartPole-v1", env_wrapper=wrapper, **options)
        signal.signal(signal.SIGTERM, before)
        return run.model.steps, caught

    assert succeeded(on_ranks(interruptible)) == [(144, [signal.SIGTERM])] * 2
    restarted = succeeded(on_ranks(interruptible, TORCHELASTIC_RESTART_COUNT="1"))
    assert restarted == [(288, [])] * 2
    assert read_summary(only_run())["resumes"] == [{"steps": 144, "exact": True, "reasons": []}]
    succeeded(on_ranks(lambda: interruptible(log_folder="unbroken")))
    assert contents_of(only_run()) == contents_of(next(Path("unbroken").glob("*/*")))


def test_a_named_launch_takes_up_only_its_own_unfinished_run(on_ranks):
    def unseeded(crash=None):
        return short("ppo", "CartPole-v1", seed=-1, callbacks=[Mishap(crash)]).path

    on_ranks(lambda: unseeded(crash=192), TORCHELASTIC_RUN_ID="first")
    names = [
        succeeded(on_ranks(unseeded, TORCHELASTIC_RUN_ID=name))[0].name
        for name in ("second", "first", "first")
    ]
    assert names == ["CartPole-v1_2", "CartPole-v1_1", "CartPole-v1_3"]


def test_callbacks_see_every_step_call_all_envs_and_end_all_ranks(on_ranks):
    def watched():
        watching = Watching(last=126)
        run = short("ppo", "CartPole-v1", env_wrapper=troubled(), callbacks=[watching, Bonus()])
        return run.model.steps, {key: x for key, x in vars(watching).items() if key != "run"}

    (steps, seen), (others_steps, others_seen) = succeeded(on_ranks(watched))
    assert steps == others_steps == 144  # the end of that rollout
    assert seen["steps"] == list(range(6, 127, 6))
    assert seen["seeds"] == seen["answers"] == list(range(6))
    assert seen["levels"] == [96] * 6
    assert max(seen["envs"]) > 2
    assert not others_seen["steps"]
    for rank in (0, 1):
        assert Path(f"bonus of {rank}").read_text().startswith("42 3\n90 3\n")


@pytest.mark.parametrize(
    ("algorithm", "cause"),
    [
        (Nudging, "weights are no longer equal. The algorithm or a callback changes weights"),
        (Impatient, "At step 6, only one of ranks 0 and 1 is ready to learn"),
    ],
)
def test_an_algorithm_that_would_split_the_ranks_is_stopped(on_ranks, algorithm, cause):
    errors = on_ranks(lambda: short(algorithm, "CartPole-v1"))
    assert all(cause in str(error) for error in errors), errors


def test_ranks_with_different_commands_are_refused(on_ranks):
    errors = on_ranks(lambda: short("ppo", "CartPole-v1", seed=own_rank()))
    assert all(isinstance(error, InputError) for error in errors), errors
    assert "Rank 1 was given another algorithm, env, seed or settings" in str(errors[0])


@pytest.mark.parametrize(
    ("algo", "options", "message"),
    [
        ("ppo", {"n_envs": 3}, "n_envs is 3, which 2 ranks cannot share evenly"),
        ("ppo", {"n_envs": 9, "batch_size": 12}, "ranks that fit as it is: 1, 3[.]"),
        ("dqn", {"batch_size": 5, "buffer_size": 101}, "batch_size is 5 and buffer_size is 101"),
        ("dqn", {"exchange": "rollouts"}, "dqn cannot exchange rollouts"),
        ("trpo", {"exchange": "gradients"}, "trpo cannot exchange gradients"),
        ("dqn", {"save_replay_buffer": True}, "each rank has its own"),
        ("dqn", {"demonstrations": "somewhere"}, "Demonstrations cannot fill"),
        ("ppo", {"device": "cuda:1"}, "CUDA_VISIBLE_DEVICES"),
        ("ppo", {"ranks": None, "exchange": "rollouts"}, "Add --ranks"),
        ("ppo", {"ranks": None, "ray": True}, "To spread one run over Ray, add --ranks"),
        (OwnOptimiser, {}, "OwnOptimiser cannot train on several ranks"),
    ],
)
def test_what_ranks_cannot_share_is_refused_and_leaves_nothing(algo, options, message):
    with pytest.raises(InputError, match=message):
        short(algo, "CartPole-v1", **{"ranks": 2} | options)
    assert not Path("logs").exists()


def test_an_algorithm_without_an_updater_is_refused_by_name():
    with pytest.raises(InputError, match="ars cannot train on several ranks"):
        touchline.train("ars", "CartPole-v1", n_envs=2, ranks=2)

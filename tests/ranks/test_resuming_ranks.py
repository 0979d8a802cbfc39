"""Each kind of algorithm keeps one model on all ranks, and resumes on as many or on others."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import toy_contests
from rank_processes import succeeded
from run_contents import contents_of
from toy_algorithms import WithHead
from toy_callbacks import Mishap
from toy_late_teams import Legacy
from toy_ranks import Fated, short, state_of

import touchline
from touchline import InputError
from touchline.runs.ranks.places import launched_ranks
from touchline.runs.resuming import reopen
from touchline.runs.storage.checkpoints import stored_replay

BRIEF = {"env_kwargs": {"max_episode_steps": 11}}
SCALED = {"normalize": True, "frame_stack": 2, **BRIEF}
GRADIENTS = {"exchange": "gradients"}
COMPILED = {"compile": "on"}
TICTACTOE = "pettingzoo/classic/tictactoe-v3"
SELF_PLAY = {"self_play": {"every": 48, "games": 4}}
CASES = {
    "ppo": ("ppo", "Pendulum-v1", SCALED | GRADIENTS | {"use_sde": True, "target_kl": 1e-4}),
    "ppo, rollouts": ("ppo", "CartPole-v1", SCALED | {"log_info": ["none"]}),
    "dqn": ("dqn", "CartPole-v1", SCALED | {"prioritized_replay": True, "n_steps": 2}),
    "self-play": ("mappo", toy_contests.Quiz, SELF_PLAY),
    "ppo, compiled": ("ppo", "CartPole-v1", SCALED | GRADIENTS | COMPILED | {"target_kl": 1e-4}),
    "ppo, behind": ("ppo", "CartPole-v1", GRADIENTS | {"learn_while_collecting": True}),
    "a user's": (WithHead, "CartPole-v1", BRIEF),
    "a2c": ("a2c", "CartPole-v1", GRADIENTS | {"workers": 2, "vec_env": "subproc"}),
    "trpo": ("trpo", "Pendulum-v1", SCALED),
    "pqn": ("pqn", "CartPole-v1", SCALED),
    "sac, compiled": ("sac", "Pendulum-v1", BRIEF | COMPILED),
    "td3": ("td3", "Pendulum-v1", BRIEF | {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.5}),
    "crossq": ("crossq", "Pendulum-v1", BRIEF),
    "rmappo": ("rmappo", "mpe/simple_speaker_listener", GRADIENTS),
    "late rewards": ("ippo", Legacy, GRADIENTS | {"share_reward": False}),
    "happo": ("happo", Fated, GRADIENTS),
    "mat": ("mat", Fated, {}),
    "qmix": ("qmix", Fated, {"sequence_length": 4}),
    "maddpg": ("maddpg", "mpe/simple_spread", {}),
    "unlike sides": (
        "mappo",
        toy_contests.Quiz,
        SELF_PLAY | GRADIENTS | {"env_kwargs": {"unlike": True}, "n_envs": 12},
    ),
    "turns": ("mappo", TICTACTOE, GRADIENTS | {"opponents": {"player_2": "random"}}),
    "turns, dqn": ("dqn", TICTACTOE, SELF_PLAY),
}
QUICK = list(CASES)[:4]
EACH = [pytest.param(case, marks=[] if case in QUICK else pytest.mark.slow) for case in CASES]


def trained(case, **options):
    algo, env, settings = CASES[case]
    usual = {"eval_freq": 120, "eval_episodes": 3, "log_interval": 1, "save_freq": 132}
    return short(algo, env, **usual | settings | options)


def resumed(path, **options):
    trust = ["toy_algorithms", "toy_contests", "toy_late_teams", "toy_ranks"]
    options = {"callbacks": [Mishap()], "verbose": 0, "ranks": launched_ranks()} | options
    return touchline.resume(path, trust=trust, **options)


def broken(on_ranks, case, **options):
    """A run that has crashed after its checkpoint at step 132, which is in mid-rollout."""
    errors = on_ranks(
        lambda: trained(case, log_folder="broken", callbacks=[Mishap(192)], **options)
    )
    assert "On rank 0" in str(errors[1]), errors
    (path,) = Path("broken").glob("*/*")
    return path


@pytest.mark.parametrize("case", EACH)
def test_ranks_keep_one_model_and_resume_exactly_or_say_that_they_do_not(on_ranks, case):
    states = succeeded(on_ranks(lambda: state_of(trained(case))))
    assert states[0] == states[1]
    (unbroken,) = Path("logs").glob("*/*")

    path = broken(on_ranks, case)
    copy = shutil.copytree(path, "copy")
    summary, _ = succeeded(on_ranks(lambda: resumed(path).summary))
    assert summary["resumes"] == [{"steps": 132, "exact": True, "reasons": []}]
    assert summary["ranks"] == 2
    assert contents_of(path) == contents_of(unbroken)

    if case == "turns, dqn":
        with pytest.raises(InputError, match="Resume with --ranks 2"):
            resumed(copy, ranks=1)
        return
    summary = resumed(copy, ranks=1).summary
    assert (summary["status"], summary["ranks"], summary["exact"]) == ("finished", 1, False)
    (reason,) = summary["resumes"][0]["reasons"]
    assert reason.startswith("the ranks were 2 and are 1")


def steps_in(path, steps, count):
    """All ranks' stored observations [time, env, size], and their last ones by time and env."""
    frames, last_frames = [], {}
    for rank in range(count):
        by_time = {}
        for increment in stored_replay(path, steps, rank, count, 1)[1]:
            (own,) = increment["frames"].values()
            (lasts,) = increment["last_frames"].values()
            by_time |= dict(enumerate(own, increment["start"]))
            for (time, env), last in zip(np.argwhere(increment["ended"]), lasts, strict=True):
                last_frames[increment["start"] + time, rank * own.shape[1] + env] = last.tolist()
        frames.append(np.array(list(by_time.values())))
    return np.concatenate(frames, 1), last_frames


@pytest.mark.slow
def test_another_number_of_ranks_gets_the_weights_the_optimiser_and_every_stored_step(on_ranks):
    path = broken(on_ranks, "dqn")
    frames, last_frames = steps_in(path, 132, 2)
    assert len(last_frames) > 6

    def go_on():
        training = reopen(path, ranks=3, verbose=0, callbacks=[Mishap()], save_freq=138)
        training.run()
        return training.loop.updaters[0].count, training.loop.replays[0].steps

    # Two updates for every 24 steps, from the 48th. The round under way starts afresh.
    assert succeeded(on_ranks(go_on, 3)) == [(22, 300)] * 3
    dealt, dealt_last = steps_in(path, 138, 3)
    assert np.array_equal(dealt[:22], frames)
    assert last_frames.items() <= dealt_last.items()
    assert all((21, env) in dealt_last for env in range(6))  # the episodes are cut there
    assert steps_in(path, 132, 2)[1] == last_frames  # the earlier checkpoint is still whole


def test_a_checkpoint_that_lacks_a_ranks_part_is_passed_over(on_ranks, caplog):
    succeeded(on_ranks(lambda: trained("dqn", save_freq=48).path))
    (unbroken,) = Path("logs").glob("*/*")
    path = broken(on_ranks, "dqn", save_freq=48)
    (path / "ranks/1-of-2/checkpoints/step-144.safetensors").unlink()
    summary, _ = succeeded(on_ranks(lambda: resumed(path).summary))
    assert "has lost its checkpoint of step 144" in caplog.text
    assert summary["resumes"] == [{"steps": 96, "exact": True, "reasons": []}]
    assert contents_of(path) == contents_of(unbroken)


def test_a_finished_run_trains_on_with_more_ranks_and_drops_the_old_parts(on_ranks):
    path = short("ppo", "CartPole-v1").path
    succeeded(on_ranks(lambda: resumed(path, n_timesteps=480, callbacks=[]).path))
    assert [part.name for part in (path / "ranks").iterdir()] == ["1-of-2"]
    for total in (576, 672):
        summary = resumed(path, n_timesteps=total, ranks=1, callbacks=[]).summary
    assert summary["steps"] == 672
    assert not list((path / "ranks").iterdir())

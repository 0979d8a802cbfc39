"""A run that is broken and resumed leaves what an unbroken one leaves."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from broken_runs import SMALL, broken, resume
from run_contents import contents_of
from toy_callbacks import Crash, Mishap
from toy_envs import Counter, Legacy, OneState, Unrepeatable

import touchline
from touchline import InputError
from touchline.runs.storage import state_file
from touchline.runs.storage.run_folder import RunFolder

SHORT = {"env_kwargs": {"max_episode_steps": 11}}
STACKED = {"normalize": True, "frame_stack": 2, **SHORT}
WRAPPING = {"buffer_size": 60, "learning_starts": 10, "gradient_steps": 2, **SMALL, **STACKED}
DROPOUT = {
    "features_extractor_class": "toy_networks.Dense",
    "features_extractor_kwargs": {"dropout": 0.2},
}
BEHIND = {"learn_while_collecting": True}
RAINBOW = {"double_q": True, "n_steps": 3, "prioritized_replay": True, "target_update_interval": 16}
HINDSIGHT = {"replay_buffer_class": "HerReplayBuffer", "policy": "MultiInputPolicy"}
needs_football = pytest.mark.skipif(
    not find_spec("gfootball_engine"), reason="gfootball is not installed"
)
CASES = {
    "ppo": (
        "ppo",
        "Pendulum-v1",
        {"use_sde": True, "sde_sample_freq": 5, "learning_rate": "lin_1e-2", **STACKED},
    ),
    "dropout": ("ppo", "CartPole-v1", {"policy_kwargs": DROPOUT}),
    "dropout, behind": ("ppo", "CartPole-v1", {"policy_kwargs": DROPOUT, **BEHIND}),
    "gsde, behind": (
        "ppo",
        "Pendulum-v1",
        {"use_sde": True, "target_kl": 1e-3, "batch_size": 16, **BEHIND},
    ),
    "two groups, behind": ("rmappo", "mpe/simple_speaker_listener", BEHIND),
    "ppo_lstm": (
        "ppo_lstm",
        "CartPoleNoVel-v1",
        {"batch_size": 16, "policy_kwargs": {"lstm_hidden_size": 8}},
    ),
    "a2c": ("a2c", "LunarLander-v3", {"workers": 2, "env_kwargs": {"max_episode_steps": 50}}),
    "atari": ("ppo", "ALE/Breakout-v5", {"preset": "fast", "vec_env": "dummy", "eval_freq": 0}),
    "dqn": ("dqn", "CartPole-v1", WRAPPING | {"exploration_fraction": 1}),
    "qrdqn": ("qrdqn", "CartPole-v1", WRAPPING | RAINBOW),
    "pqn": ("pqn", "CartPole-v1", STACKED),
    "sac": ("sac", "Hopper-v5", SMALL | {"use_sde": True}),
    "tqc": ("tqc", "Pendulum-v1", WRAPPING),
    "crossq": ("crossq", "Pendulum-v1", WRAPPING),
    "trpo": ("trpo", "Pendulum-v1", {"use_sde": True, "sub_sampling_factor": 2, **STACKED}),
    "ars": ("ars", "CartPole-v1", {"frame_stack": 2, "delta_std": "lin_1", "n_delta": 1}),
    "td3": (
        "td3",
        "Pendulum-v1",
        WRAPPING | {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.5},
    ),
    "ddpg": (
        "ddpg",
        "Pendulum-v1",
        SMALL | SHORT | {"env_wrapper": "rl_zoo3.wrappers.HistoryWrapper"},
    ),
    "particles": ("rmappo", "mpe/simple_speaker_listener", {}),
    "pettingzoo": ("ippo", "pettingzoo/mpe2.simple_tag_v4", {}),
    "football": (
        "mappo",
        "football/academy_3_vs_1_with_keeper",
        {
            "vec_env": "dummy",
            "eval_freq": 0,
            "env_kwargs": {"rewards": "scoring,checkpoints,approach,passing,shooting"},
        },
    ),
}


SLOW = ("pettingzoo", "sac", "a2c", "atari", "football", "two groups, behind", "qrdqn")
SLOW += ("crossq", "trpo")


def marked(case):
    marks = [pytest.mark.slow] if case in SLOW else []
    return pytest.param(case, marks=[*marks, needs_football] if case == "football" else marks)


@pytest.mark.parametrize("case", list(map(marked, CASES)))
def test_a_resumed_run_equals_the_unbroken_one(train, case):
    algo, env, settings = CASES[case]
    settings = {
        "eval_freq": 70,
        "eval_episodes": 1,
        "n_eval_envs": 1,
        "log_interval": 1,
        "n_timesteps": 256,
    } | settings
    unbroken = train(env, algo, **settings)
    run = resume(broken(train, env, algo, **settings))
    assert run.summary["resumes"] == [{"steps": 106, "exact": True, "reasons": []}]
    assert run.summary["mode"] == unbroken.summary["mode"]
    assert contents_of(run.path) == contents_of(unbroken.path)


def test_global_random_numbers_and_callbacks_states_come_back(train):
    settings = {
        "n_timesteps": 256,
        "callback": "toy_callbacks.Tally",
        "env_wrapper": "toy_envs.Doubled",
    }
    unbroken = train(**settings)
    run = resume(broken(train, **settings))
    assert (run.path / "tally").read_text() == str(sum(range(2, 257, 2)))
    assert contents_of(run.path) == contents_of(unbroken.path)


def test_an_env_may_say_that_it_does_not_resume_exactly(train, monkeypatch):
    path = broken(train)
    target = "gymnasium.envs.classic_control.CartPoleEnv.resume_doubt"
    monkeypatch.setattr(target, "its wind is not saved", raising=False)
    (resumed,) = resume(path).summary["resumes"]
    assert (resumed["exact"], resumed["reasons"]) == (False, ["its wind is not saved"])


def test_a_moved_run_resumes_and_a_copy_leaves_its_original_alone(train):
    unbroken, path = train(n_timesteps=256), broken(train)
    before = {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
    assert contents_of(resume(shutil.copytree(path, "copy")).path) == contents_of(unbroken.path)
    assert before == {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
    assert contents_of(resume(path.rename("moved")).path) == contents_of(unbroken.path)


@pytest.mark.parametrize("victim", ["step-212.safetensors", "replay-53-106.safetensors"])
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:-1] + bytes([data[-1] ^ 1])]
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(train, caplog, victim, damage):
    unbroken, path = (
        train(algo="dqn", n_timesteps=256, **SMALL),
        broken(train, algo="dqn", at=230, **SMALL),
    )
    file = path / "checkpoints" / victim
    file.write_bytes(damage(file.read_bytes()))
    assert contents_of(resume(path).path) == contents_of(unbroken.path)
    assert victim in caplog.text
    assert "Falling back to step-106" in caplog.text


def test_with_no_whole_checkpoint_nothing_is_touched(train):
    path = broken(train)
    for file in path.glob("checkpoints/*"):
        file.write_text("hello")
    before = contents_of(path)
    with pytest.raises(InputError, match="No checkpoint is whole"):
        resume(path)
    assert contents_of(path) == before


def test_a_checkpoint_of_a_later_format_is_refused(train, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(state_file, "FORMAT_VERSION", 99)
        path = broken(train)
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        resume(path)


def test_the_newest_two_rolling_checkpoints_stay_and_all_that_were_asked_for(train):
    run = train(
        algo="dqn", checkpoint_seconds=1e-9, save_freq=50, n_timesteps=136, buffer_size=20, **SMALL
    )
    names = {path.stem for path in run.path.glob("checkpoints/*")}
    assert {name for name in names if "replay" not in name} == {
        "step-50",
        "step-100",
        "rolling-134",
        "rolling-136",
    }
    starts = sorted(int(name.split("-")[1]) for name in names if "replay" in name)
    assert starts == [
        *range(15, 25),
        *range(40, 50),
        *range(57, 68),
    ]  # each step once, and only if one needs it


def test_each_checkpoint_is_a_model_with_its_own_normalisation(train):
    run = train("toy_envs:Counter-v0", normalize=True, save_freq=32)
    models = [touchline.load(run.path, checkpoint=steps) for steps in (32, 96, "last")]
    assert [model.steps for model in models] == [32, 96, 128]
    episodes = [
        model.policies["agent"].pipeline.moments["observation"].mean[0].item() for model in models
    ]
    assert episodes == pytest.approx(
        [sum(step // 3 for step in range(n + 1)) / (n + 1) for n in (16, 48, 64)], rel=1e-3
    )


@pytest.mark.parametrize("env", [Unrepeatable, Legacy])
def test_an_env_that_does_not_replay_goes_on_and_that_is_recorded(train, caplog, env):
    run = resume(
        broken(train, env, **({"env_kwargs": {"length": 7}} if env is Unrepeatable else {})),
        env=env,
    )
    assert (run.summary["status"], run.summary["exact"]) == ("finished", False)
    assert "This resume is not exact: envs [0" in caplog.text


def test_other_versions_are_named(train, monkeypatch, caplog):
    path = broken(train)
    monkeypatch.setattr(
        "touchline.runs.storage.platform_facts.versions", lambda: {"touchline": "9.9"}
    )
    assert resume(path).summary["exact"] is False
    assert f"touchline was {touchline.__version__} and is 9.9" in caplog.text


def test_a_higher_total_stretches_the_schedules_and_shows_the_jump(train, caplog):
    path = train(learning_rate="lin_1e-3").path
    finished = contents_of(path)
    assert contents_of(touchline.resume(path).path) == finished
    with pytest.raises(InputError, match="can only be raised"):
        touchline.resume(path, n_timesteps=64)
    assert touchline.resume(path, n_timesteps=256).model.steps == 256
    assert "learning_rate jumps from 0 to 0.0005" in caplog.text
    assert [rate for _, rate in contents_of(path)["train/learning_rate"]] == pytest.approx(
        [5e-4, 0, 2.5e-4, 0]
    )


def test_edited_settings_are_not_passed_over(train):
    path = broken(train)
    (path / "config.yml").write_text(
        (path / "config.yml").read_text().replace("n_epochs: 2", "n_epochs: 3")
    )
    with pytest.raises(InputError, match=r"has been edited \(n_epochs\)"):
        resume(path)


def test_two_processes_cannot_write_one_run(train):
    path = broken(train)
    with RunFolder(path), pytest.raises(InputError, match="Another process is writing"):
        resume(path)


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGKILL", -9)])
@pytest.mark.slow
def test_the_command_resumes_after_a_signal(command, name, status):
    def words(at):
        settings = [
            "n_envs:2",
            "n_steps:32",
            f"callback:[{{'toy_callbacks.Mishap': dict(at={at}, send='{name}')}}]",
        ]
        return ["train", "-n", "256", "--seed", "0", "--eval-freq", "100", "-params", *settings]

    command(*words(None))
    assert (
        subprocess.run(
            [sys.executable, "-m", "touchline", *words(150)], capture_output=True
        ).returncode
        == status
    )
    path = Path("logs/ppo/CartPole-v1_2")
    assert f"Resuming at {150 if name == 'SIGTERM' else 0} steps" in command("resume", path)
    assert contents_of(path) == contents_of("logs/ppo/CartPole-v1_1")
    assert json.loads((path / "summary.json").read_text())["exact"] is True


@pytest.mark.parametrize("name", ["sac", "ppo_lstm"])
def test_runs_of_format_1_still_resume_and_their_models_act_as_they_did(name):
    """These files are never to be made again: every later version must open them as they are."""
    path = shutil.copytree(Path(__file__).with_name("stored") / f"{name}-run-1", "run")
    model, state = touchline.load(path, checkpoint="last"), None
    with np.load(Path(path, "expected.npz")) as expected:
        for observation, action in zip(expected["observations"], expected["actions"], strict=True):
            chosen, state = model.predict(observation, state)
            np.testing.assert_allclose(chosen, action, atol=1e-5)
        run = resume(path)
        assert [each["steps"] for each in run.summary["resumes"]] == [106]
        final = torch.cat(
            [weight.detach().flatten() for weight in run.model.policies["agent"].parameters()]
        )
        np.testing.assert_allclose(final, expected["final_weights"], atol=2e-4)


def test_a_resume_that_is_refused_or_has_nothing_to_do_changes_no_file(train, monkeypatch):
    path = train(Counter).path
    before = {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
    monkeypatch.setattr(
        "touchline.runs.storage.platform_facts.versions", lambda: {"touchline": "9.9"}
    )
    assert touchline.resume(path).summary["exact"]
    with pytest.raises(InputError, match="does not fit"):
        touchline.resume(path, n_timesteps=256, env=OneState)
    assert before == {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_a_final_model_that_the_run_has_left_behind_draws_a_warning(train, caplog):
    path = train(save_freq=64).path
    (path / "checkpoints/.ipynb_checkpoints").mkdir()
    with pytest.raises(Crash):
        touchline.resume(path, n_timesteps=256, callbacks=[Mishap(200)])
    assert touchline.load(path).steps == 128
    assert "is from step 128, and its run has since reached 192" in caplog.text

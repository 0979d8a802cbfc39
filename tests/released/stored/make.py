"""The record of how commit 5286de0 wrote this folder. It is not to be run again: see README.md."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
from released.stored_runs import STUDY, SWEEP, actions_of, observations_for

import touchline
from touchline import envs

WITNESS = "released.toys.Witness"
COMMON = {
    "n_timesteps": 128,
    "n_envs": 2,
    "learning_rate": "lin_1e-2",
    "policy_kwargs": {"net_arch": [6]},
    "env_kwargs": {"max_episode_steps": 11},
    "callback": [WITNESS],
    "eval_freq": 50,
    "eval_episodes": 1,
    "seed": 0,
    "device": "cpu",
    "num_threads": 1,
    "vec_env": "dummy",
    "compile": "off",
    "verbose": 0,
}
PPO = {"n_steps": 16, "batch_size": 16, "n_epochs": 2}
REPLAY = {
    "buffer_size": 60,
    "learning_starts": 20,
    "batch_size": 8,
    "train_freq": 2,
    "gradient_steps": 1,
}
DQN = REPLAY | {"target_update_interval": 16, "exploration_fraction": 1}
RUNS = {
    "compiled": ("ppo", "Pendulum-v1", PPO | {"compile": "on", "use_sde": False}),
    "team": (
        "rmappo",
        "mpe/simple_speaker_listener",
        PPO
        | {"chunk_length": 4, "env_kwargs": {"max_cycles": 11}}
        | {"policy_kwargs": {"net_arch": [4], "gru_hidden_size": 4}},
    ),
    "lagged": ("ppo", "CartPole-v1", PPO | {"learn_while_collecting": True}),
    "a2c": ("a2c", "CartPole-v1", {"n_steps": 8, "normalize": True, "frame_stack": 2}),
    "pqn": ("pqn", "CartPole-v1", PPO),
    "prioritised": (
        "dqn",
        "CartPole-v1",
        DQN | {"prioritized_replay": True, "n_steps": 3, "save_replay_buffer": True},
    ),
    "hindsight": (
        "dqn",
        "released.toys:ReleasedBits-v0",
        DQN | {"replay_buffer_class": "HerReplayBuffer", "env_kwargs": {}},
    ),
    # Given classes, the release stores the paths of the internal modules that define them.
    "classes": (
        "ppo",
        "Pendulum-v1",
        PPO
        | {
            "env_wrapper": [
                envs.MaskVelocityWrapper,
                {envs.FrameSkip: {"skip": 2}},
                envs.HistoryWrapper,
                envs.TimeFeatureWrapper,
            ]
        },
    ),
    "wrapped": (
        "td3",
        "Pendulum-v1",
        REPLAY
        | {
            "noise_type": "ornstein-uhlenbeck",
            "noise_std": 0.3,
            "env_wrapper": [
                "touchline.envs.MaskVelocityWrapper",
                {"touchline.envs.FrameSkip": {"skip": 2}},
                {"rl_zoo3.wrappers.HistoryWrapper": {"horizon": 2}},
                "touchline.envs.TimeFeatureWrapper",
            ],
            "callback": [
                WITNESS,
                {"touchline.callbacks.CheckpointCallback": {"save_freq": 25, "save_path": "saved"}},
                {"touchline.callbacks.StopTrainingOnRewardThreshold": {"reward_threshold": 1}},
                {
                    "touchline.callbacks.StopTrainingOnNoModelImprovement": {
                        "max_no_improvement_evals": 9
                    }
                },
                {"touchline.callbacks.StopTrainingOnMaxEpisodes": {"max_episodes": 9}},
            ],
        },
    ),
}
ATARI_CHAIN = [
    envs.NoopResetEnv,
    envs.MaxAndSkipEnv,
    envs.EpisodicLifeEnv,
    envs.FireResetEnv,
    {envs.ResizeObservation: {"shape": [20, 20]}},
    {envs.WarpFrame: {"width": 6, "height": 6}},
    envs.ClipRewardEnv,
    {envs.FrameStack: {"n_frames": 2}},
]
ATARI_ARGUMENTS = {"env_id": "BreakoutNoFrameskip-v4", "screen_size": 6, "frame_stack": 2}
MODELS = {
    "atari-classes": ("BreakoutNoFrameskip-v4", {"env_wrapper": ATARI_CHAIN, "env_kwargs": {}}),
    "atari-function": (envs.make_atari_env, {"env_wrapper": [], "env_kwargs": ATARI_ARGUMENTS}),
}


def keep_results(finished, expected):
    """Copy what the release's own resume ended with."""
    for pattern in ("model.safetensors", "*.monitor.csv", "evaluations.npz", "trials.csv"):
        for file in finished.rglob(pattern):
            copy = expected / file.relative_to(finished)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)


def make_run(name, output):
    algo, env, settings = RUNS[name]
    os.environ["WITNESS_PID"] = str(os.getpid())
    manager = touchline.ExperimentManager(algo, env, **as_options(COMMON | settings))
    model = manager.setup_experiment()
    os.environ["WITNESS_STOP"] = f"{manager.path.name}:74"
    with suppress(KeyboardInterrupt):
        manager.learn(model)
    del os.environ["WITNESS_STOP"]
    shutil.copytree(manager.path, output / "runs" / name)

    stopped = touchline.load(manager.path)
    touchline.resume(manager.path, verbose=0)
    expected = output / "expected" / "runs" / name
    keep_results(manager.path, expected)
    observations = observations_for(stopped.observation_space)
    np.savez(expected / "actions.npz", stopped=actions_of(stopped, observations))


def make_model(name, output):
    env, settings = MODELS[name]
    short = {"n_timesteps": 8, "n_envs": 1, "eval_freq": 0, "callback": []}
    plain = {"policy": "MlpPolicy", "frame_stack": 1}
    run = touchline.train("a2c", env, **COMMON | short | plain | settings)
    (output / "models").mkdir(exist_ok=True)
    shutil.copy(run.path / "model.safetensors", output / "models" / f"{name}.safetensors")


def as_options(given):
    names = ("seed", "device", "num_threads", "vec_env", "compile", "verbose", "save_replay_buffer")
    options = {key: value for key, value in given.items() if key in names}
    return options | {"hyperparams": {k: v for k, v in given.items() if k not in names}}


def make_many(name, words, stop, output):
    shutil.copy(Path(__file__).with_name("settings.yml"), ".")
    shutil.copy(Path(__file__).with_name("space.yml"), ".")
    command = [sys.executable, "-m", "touchline", *words]
    shell = ["sh", "-c", 'WITNESS_PID=$$ exec "$@"', "sh", *command]
    assert subprocess.run(shell, env=os.environ | {"WITNESS_STOP": stop}).returncode == 130
    shutil.copytree(name, output / name)
    subprocess.run(command, check=True)
    keep_results(Path(name), output / "expected" / name)


if __name__ == "__main__":
    output = Path(sys.argv[1]).resolve()
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            if name == "sweep":
                make_many(name, SWEEP, "CartPole-v1_3:74", output)
            elif name == "study":
                make_many(name, STUDY, "trial_2:74", output)
            elif name in MODELS:
                make_model(name, output)
            else:
                make_run(name, output)

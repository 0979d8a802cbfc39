"""A program written against the release keeps working: its names, arguments, settings and flags.

`stored/interface.json` lists what the release had. Today's code may have more, but never less.
"""

import csv
import functools
import importlib.util
import inspect
import json
import re
import shlex
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import touchline
from touchline import callbacks, envs

RELEASE = json.loads((Path(__file__).with_name("stored") / "interface.json").read_text())
QUIET = {"seed": 0, "device": "cpu", "num_threads": 1, "verbose": 0}
TINY = {"n_timesteps": 32, "n_envs": 2, "n_steps": 8, "batch_size": 16, "n_epochs": 1}
SHORT = {"env_kwargs": {"max_episode_steps": 5}}  # too short for the pole to fall
TEAMS = ("mappo", "rmappo", "ippo")


def settings_of(algo, env="CartPole-v1", **settings):
    """Return an algorithm's settings under a file that sets nothing but the length of the run."""
    Path("silent.yml").write_text("default:\n  n_timesteps: 1000\n")
    manager = touchline.ExperimentManager(algo, env, conf_file="silent.yml", hyperparams=settings)
    return manager.read_hyperparameters()[1]


def restricted(data, like):
    """Return the data without the keys, at any depth, that have been added since the release."""
    if isinstance(data, dict) and isinstance(like, dict) and like:
        return {key: restricted(data[key], like[key]) for key in like if key in data}
    return data


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def rows_of(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(line for line in file if not line.startswith("#")))


# Names and signatures


@pytest.mark.parametrize("module_name", RELEASE["names"])
def test_each_name_is_still_exported(module_name):
    module = importlib.import_module(module_name)
    assert set(RELEASE["names"][module_name]) <= set(module.__all__)
    assert all(callable(getattr(module, name)) for name in RELEASE["names"][module_name])


@pytest.mark.parametrize("name", RELEASE["signatures"])
def test_each_parameter_keeps_its_name_place_and_default(name):
    module_name, _, path = name.partition(":")
    function = functools.reduce(getattr, path.split("."), importlib.import_module(module_name))
    today = [
        each for each in inspect.signature(function).parameters.values() if each.name != "self"
    ]
    by_name = {parameter.name: parameter for parameter in today}
    released = RELEASE["signatures"][name]
    for place, then in enumerate(released):
        if then["kind"].startswith("VAR_"):
            continue  # what these took is passed for real below, and may be spelt out today
        parameter = by_name[then["name"]]
        if then["kind"] != "KEYWORD_ONLY":
            assert today[place] is parameter
        assert parameter.kind.name in (then["kind"], "POSITIONAL_OR_KEYWORD")
        if "default" in then:
            assert json.loads(json.dumps(parameter.default)) == then["default"]
    for added in by_name.keys() - {then["name"] for then in released}:
        parameter = by_name[added]
        assert parameter.default is not parameter.empty or parameter.kind.name.startswith("VAR_")


def test_the_errors_keep_their_base_classes():
    assert issubclass(touchline.InputError, ValueError)
    assert issubclass(touchline.RunError, RuntimeError)
    with pytest.raises(touchline.InputError):
        touchline.train("ppo", "CartPole-v1", gamma="high")

    def broken():
        return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: np.nan)

    with pytest.raises(touchline.RunError):
        touchline.train("ppo", broken, **TINY, **QUIET)


def test_a_fresh_interpreter_reaches_the_envs_without_torch():
    program = (
        "import sys, touchline, touchline.train, touchline.enjoy\n"
        "touchline.envs.Pool('CartPole-v1').close()\n"
        "assert 'torch' not in sys.modules and touchline.__version__\n"
        "assert 'train' not in vars(touchline) or callable(touchline.train)\n"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


# Settings


@pytest.mark.parametrize("algo", RELEASE["settings"])
def test_each_setting_keeps_its_default_and_can_be_spelt_out(algo):
    released = RELEASE["settings"][algo]
    assert restricted(settings_of(algo), released) == released
    assert restricted(settings_of(algo, **released), released) == released


def test_the_options_within_settings_keep_their_defaults():
    settings = settings_of(
        "dqn",
        normalize=True,
        replay_buffer_class="HerReplayBuffer",
        replay_buffer_kwargs={},
        monitor_kwargs={},
        env_wrapper="touchline.envs.AtariWrapper",
    )
    assert restricted(settings, RELEASE["nested_settings"]) == RELEASE["nested_settings"]
    (atari_options,) = settings["env_wrapper"][0].values()
    assert restricted(atari_options, RELEASE["atari_options"]) == RELEASE["atari_options"]


# A value for every setting, other than its default where the algorithm allows one.
OTHER_SETTINGS = {
    "n_timesteps": 16,
    "n_envs": 2,
    "env_wrapper": [],
    "env_kwargs": {"max_episode_steps": 5},
    "eval_env_kwargs": {"max_episode_steps": 3},
    "callback": [],
    "monitor_kwargs": {"info_keywords": []},
    "action_masks": False,
    "training_time_limit": 4,
    "eval_freq": 1000,
    "eval_episodes": 2,
    "n_eval_envs": 2,
    "precision": "auto",
    "stats_window_size": 3,
    "policy": "MlpPolicy",
    "normalize": {
        "norm_obs": True,
        "norm_reward": False,
        "clip_obs": 5,
        "clip_reward": 4,
        "gamma": 0.9,
        "epsilon": 1e-3,
        "norm_obs_keys": None,
    },
    "frame_stack": 2,
    "use_sde": True,
    "sde_sample_freq": 2,
    "use_sde_at_warmup": True,
    "normalize_values": True,
    "critic_input": "own",
    "share_policy": False,
    "share_reward": "all",
    "agent_ids": True,
    "learning_rate": 0.01,
    "n_steps": 2,
    "gamma": 0.9,
    "gae_lambda": 0.8,
    "q_lambda": 0.5,
    "ent_coef": 0.02,
    "target_entropy": -0.5,
    "vf_coef": 0.7,
    "max_grad_norm": 2,
    "batch_size": 4,
    "n_epochs": 1,
    "clip_range": 0.1,
    "clip_range_vf": 0.3,
    "normalize_advantage": True,
    "target_kl": 5,
    "log_barrier_coef": None,
    "huber_delta": 3,
    "critic_learning_rate": 0.02,
    "critic_max_grad_norm": 3,
    "chunk_length": 2,
    "learn_while_collecting": True,
    "use_rms_prop": True,
    "rms_prop_eps": 1e-3,
    "buffer_size": 100,
    "learning_starts": 8,
    "tau": 0.5,
    "train_freq": 2,
    "gradient_steps": -1,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": None,
    "exploration_fraction": 0.5,
    "exploration_initial_eps": 0.9,
    "exploration_final_eps": 0.2,
    "prioritized_replay": True,
    "prioritized_replay_alpha": 0.5,
    "prioritized_replay_beta0": 0.5,
    "prioritized_replay_eps": 1e-3,
    "target_update_interval": 4,
    "double_q": True,
    "noise_type": "normal",
    "noise_std": 0.1,
    "top_quantiles_to_drop_per_net": 1,
    "policy_delay": 3,
    "target_policy_noise": 0.1,
    "target_noise_clip": 0.3,
}
OTHER_POLICY_KWARGS = {
    "features_extractor_class": "FlattenExtractor",
    "features_extractor_kwargs": {},
    "normalize_images": False,
    "optimizer_class": "AdamW",
    "optimizer_kwargs": {"eps": 1e-3},
    "full_std": False,
    "use_expln": True,
    "net_arch": [],
    "activation_fn": "ELU",
    "layer_norm": True,
    "input_layer_norm": True,
    "gru_hidden_size": None,
    "ortho_init": False,
    "log_std_init": -1,
    "squash_output": True,
    "share_features_extractor": True,
    "lstm_hidden_size": 4,
    "n_lstm_layers": 2,
    "enable_critic_lstm": False,
    "shared_lstm": True,
    "dueling": True,
    "n_quantiles": 3,
    "n_critics": 3,
    "clip_mean": 1,
}
PARTICLES = {
    "env_kwargs": {"max_cycles": 5, "continuous_actions": True, "N": 2, "local_ratio": 0.2},
    "eval_env_kwargs": {"max_cycles": 3, "continuous_actions": True, "N": 2},
}
OWN_SETTINGS = {
    "mappo": PARTICLES | {"critic_input": "observations"},
    "rmappo": PARTICLES | {"critic_input": "state"},
    "ippo": PARTICLES,
    "sac": {"ent_coef": "auto_0.1"},
    "tqc": {"ent_coef": "auto_0.1"},
    "ddpg": {"policy_delay": 1, "target_policy_noise": 0},
}


@pytest.mark.parametrize("algo", RELEASE["settings"])
def test_each_algorithm_trains_with_every_one_of_its_settings_given(algo):
    released = RELEASE["settings"][algo]
    network = {key: OTHER_POLICY_KWARGS[key] for key in released["policy_kwargs"]}
    network |= {"gru_hidden_size": 4} if algo == "rmappo" else {}
    network |= {"share_features_extractor": False} if algo in TEAMS else {}
    settings = {key: OTHER_SETTINGS[key] for key in released.keys() - {"policy_kwargs"}}
    settings |= OWN_SETTINGS.get(algo, {})
    env = "mpe/simple_spread" if algo in TEAMS else "CartPole-v1" if "qn" in algo else "Pendulum-v1"

    run = touchline.train(algo, env, policy_kwargs=network, **settings, **QUIET)

    assert (run.summary["status"], run.summary["steps"]) == ("finished", 16)
    assert run.summary["last_evaluation"]["mean_length"] == 3
    manager = touchline.ExperimentManager(algo, env, conf_file=run.path / "config.yml")
    recorded = manager.read_hyperparameters()[1]
    assert restricted(recorded, settings) == settings
    del network["net_arch"]  # it is recorded for the actor and the critic apart
    assert restricted(recorded["policy_kwargs"], network) == network


OPTIMISERS = "Adam AdamW Adadelta Adagrad Adamax ASGD NAdam RAdam RMSprop RMSpropTFLike Rprop SGD"
SCHEDULES = "lin_0.1 cos_0.1 exp_0.1 lin_0.1_0.01 cos_0.1_0.01 exp_0.1_0.01"
ENCODERS = {
    "NatureCNN": {"features_dim": 8},
    "CombinedExtractor": {"cnn_output_dim": 8},
    "SmallCNN": {"channels": [2], "kernels": [3], "strides": [2], "features_dim": 8},
}
HINDSIGHT = {"replay_buffer_class": "HerReplayBuffer"}
SPELLINGS = [
    *(("ppo", {"policy_kwargs": {"optimizer_class": name}}) for name in OPTIMISERS.split()),
    *(("ppo", {"learning_rate": schedule}) for schedule in SCHEDULES.split()),
    *(("ppo", {"policy": name}) for name in ("CnnPolicy", "MultiInputPolicy")),
    *(
        ("ppo", {"policy_kwargs": {"features_extractor_class": k, "features_extractor_kwargs": v}})
        for k, v in ENCODERS.items()
    ),
    *(
        ("dqn", HINDSIGHT | {"replay_buffer_kwargs": {"goal_selection_strategy": strategy}})
        for strategy in ("future", "final", "episode")
    ),
    ("ppo", {"ent_coef": "lin_0.1", "clip_range": "lin_0.1", "clip_range_vf": "lin_0.1"}),
    ("ppo", {"log_barrier_coef": "lin_0.1", "normalize_advantage": "rollout", "precision": "bf16"}),
    ("ppo", {"policy_kwargs": {"net_arch": {"pi": [3], "vf": [4]}}}),
    ("sac", {"policy_kwargs": {"net_arch": {"pi": [3], "qf": [4]}}}),
    ("td3", {"train_freq": [1, "episode"], "noise_type": "ornstein-uhlenbeck", "noise_std": 0.1}),
    ("mappo", {"share_policy": "all", "share_reward": "role"}),
    ("mappo", {"share_reward": True, "batch_size": None}),
]


def test_each_documented_kind_of_value_is_read_as_it_is_written():
    for algo, settings in SPELLINGS:
        assert restricted(settings_of(algo, **settings), settings) == settings
    assert settings_of("ppo", learning_rate="const_0.1")["learning_rate"] == 0.1
    text = "dict(activation_fn=nn.ELU, optimizer_class=RMSpropTFLike)"
    network = settings_of("ppo", policy_kwargs=text)["policy_kwargs"]
    assert (network["activation_fn"], network["optimizer_class"]) == ("ELU", "RMSpropTFLike")


def imported(path):
    module_name, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module_name), name)


def test_each_path_that_a_file_may_give_a_wrapper_or_callback_leads_to_it():
    """Among the paths are internal ones, which the release stored when it was given a class."""
    for given, public in RELEASE["wrapper_paths"].items():
        ((path,),) = settings_of("ppo", env_wrapper=given)["env_wrapper"]
        assert imported(path) is imported(public), given
    for name in set(RELEASE["names"]["touchline.callbacks"]) - {"Callback"}:
        for module_name in ("touchline.callbacks", "stable_baselines3.common.callbacks"):
            ((path,),) = settings_of("ppo", callback=f"{module_name}.{name}")["callback"]
            assert imported(path) is getattr(callbacks, name)


def test_each_preset_is_still_there():
    for name, entries in RELEASE["presets"].items():
        algo, preset = name.split("/")
        env = "ALE/Pong-v5" if entries == ["atari"] else entries[-1]
        manager = touchline.ExperimentManager(algo, env, preset=preset)
        assert manager.read_hyperparameters()[1]["n_timesteps"] > 0


# Python


class Wide(torch.nn.Linear):
    def __init__(self, observation_space, width):
        super().__init__(observation_space.shape[0], width)


class Recorder(callbacks.Callback):
    """Uses all that a callback is given, and stops the run at step 24."""

    def __init__(self):
        self.episodes = []
        self.evaluations = []
        self.learned_at = []
        self.has_ended = False

    def on_step(self, progress):
        self.episodes += [[e.env, e.reward, e.length, e.success] for e in progress.episodes]
        if progress.learned:
            self.learned_at.append(progress.steps)
        if progress.figures:
            progress.figures["own/episodes"] = len(self.episodes)
        if (evaluation := progress.evaluation) is not None:
            self.evaluations.append((evaluation.mean_reward, len(evaluation.episodes)))
        if progress.steps == 24:
            self.run.save_model(self.run.path / "own.safetensors")
            self.run.save_replay_buffer(self.run.path / "own_replay.safetensors")
            self.facts = (
                self.run.n_envs,
                self.run.model.steps,
                self.run.call("get_wrapper_attr", "tau"),
            )
        return progress.steps != 24

    def on_end(self):
        self.has_ended = True

    def state_dict(self):
        return {"episodes": self.episodes}

    def load_state_dict(self, state):
        self.episodes = list(state["episodes"])


def test_a_callback_sees_and_does_what_the_manual_says():
    settings = {"n_timesteps": 30, "n_envs": 2, "learning_starts": 0, "train_freq": 4, **SHORT}
    settings |= {"gradient_steps": 1, "policy_kwargs": {"net_arch": [4]}, "buffer_size": 99}
    first = Recorder()
    run = touchline.train(
        "dqn", "CartPole-v1", callbacks=[first], eval_freq=20, eval_episodes=2, **settings, **QUIET
    )
    assert first.episodes == [[0, 5, 5, None], [1, 5, 5, None]] * 2
    assert (first.learned_at, first.evaluations) == ([8, 16, 24], [(5, 2)])
    assert first.facts == (2, 24, [0.02, 0.02])
    assert first.has_ended
    assert run.summary["stopped_by"] == "Recorder"
    assert touchline.load(run.path / "own.safetensors").steps == 24
    assert (run.path / "own_replay.safetensors").exists()

    second = Recorder()
    touchline.resume(run.path, n_timesteps=40, env=None, callbacks=[second], trust=(), verbose=0)
    assert len(second.episodes) == 8


def test_the_built_in_callbacks_take_their_arguments():
    def ending(callback):
        settings = TINY | SHORT | {"eval_freq": 8, "eval_episodes": 1}
        summary = touchline.train(
            "ppo", "CartPole-v1", callbacks=[callback], **settings, **QUIET
        ).summary
        return summary["steps"]

    assert ending(callbacks.StopTrainingOnRewardThreshold(reward_threshold=5, verbose=1)) == 8
    assert ending(callbacks.StopTrainingOnMaxEpisodes(max_episodes=2, verbose=1)) == 20
    assert ending(callbacks.StopTrainingOnNoModelImprovement(1, min_evals=0, verbose=1)) == 24
    assert ending(callbacks.CheckpointCallback(8, "kept", "mine", False, True, 0)) == 32
    assert touchline.load("kept/mine_16_steps.safetensors").steps == 16


SUMMARY_KEYS = (
    "format_version status algo env steps seed settings wall_seconds steps_per_second policy "
    "device last_evaluation threads workers mode versions stopped_by resumes exact worker_restarts"
)
RUN_FILES = (
    "config.yml run.json summary.json model.safetensors best_model.safetensors evaluations.npz "
    "0.monitor.csv 1.monitor.csv checkpoints/step-16.safetensors"
)


def test_train_load_and_predict():
    encoder = {"features_extractor_class": Wide, "features_extractor_kwargs": {"width": 3}}
    settings = TINY | SHORT | {"policy_kwargs": encoder, "frame_stack": 2, "save_freq": 16}
    run = touchline.train("ppo", "CartPole-v1", **settings, **QUIET)
    assert isinstance(run, touchline.Run)
    assert isinstance(run.model, touchline.Model)
    assert run.path == Path("logs/ppo/CartPole-v1_1")
    assert set(SUMMARY_KEYS.split()) <= run.summary.keys()
    assert run.summary == summary_of(run.path)
    assert all((run.path / name).exists() for name in RUN_FILES.split())
    assert any(run.path.glob("events.out.tfevents.*"))

    load = functools.partial(touchline.load, run.path, trust=Wide.__module__)
    assert [load(checkpoint=16).steps, load(checkpoint="last").steps] == [16, 32]
    model = load(best=True, device="cpu", seed=1)
    env = model.make_env(max_episode_steps=1)
    assert (model.observation_space, model.action_space) == (
        env.observation_space,
        env.action_space,
    )
    assert model.agents is None
    observation, _ = env.reset(seed=1)
    action, state = model.predict(observation, state=None)
    assert env.step(action)[3]
    assert model.predict(observation, state, deterministic=False)[0] in (0, 1)
    batch = np.stack([observation] * 2)
    state = model.predict(batch)[1]
    assert model.predict(batch, state, episode_start=[True, True])[0].tolist() == [action] * 2


def test_predict_takes_action_masks():
    (taxi,) = (name for name in gym.registry if name.startswith("Taxi-"))
    model = touchline.train("ppo", taxi, eval_freq=0, **TINY, **QUIET).model
    assert [model.predict(7, action_mask=mask)[0] for mask in np.eye(6, dtype=bool)] == [*range(6)]


def test_a_team_in_python():
    settings = TINY | {"env_kwargs": {"max_cycles": 2, "silenced": True}, "eval_episodes": 1}
    run = touchline.train("rmappo", "mpe/simple_speaker_listener", **settings, **QUIET)
    assert set(run.summary["last_evaluation"]["mean_reward_by_role"]) == {"speaker", "listener"}
    model = touchline.load(run.path)
    env = model.make_env()
    actions, state = model.predict(env.reset(seed=0)[0], None)
    assert list(model.predict(env.step(actions)[0], state)[0]) == model.agents == env.agents

    with envs.Pool("mpe/simple_speaker_listener", 3, seed=0, env_kwargs={"max_cycles": 1}) as pool:
        assert (
            pool.agents == list(pool.observation_space) == list(pool.action_space) == model.agents
        )
        actions, _ = model.predict(pool.reset()[0], alive=pool.alive())
        _, rewards, _, truncated, infos = pool.step(actions)
        assert rewards["speaker_0"].shape == (3,)
        assert truncated["listener_0"].all()
        assert infos[0]["final_shared_observation"].shape == pool.shared_observation_space.shape
        assert pool.shared_observation().shape == (3, *pool.shared_observation_space.shape)


def test_the_other_kinds_of_env_id():
    for name in ("mpe/simple_reference", "pettingzoo/pettingzoo.classic.rps_v2"):
        with envs.Pool(name, vec_env="dummy") as pool:
            assert len(pool.agents) == 2
    for name, velocities in [
        ("CartPoleNoVel-v1", [1, 3]),
        ("PendulumNoVel-v1", [2]),
        ("MountainCarNoVel-v0", [1]),
        ("MountainCarContinuousNoVel-v0", [1]),
    ]:
        with envs.Pool(name, seed=0) as pool:
            pool.reset()
            observation = pool.step([pool.action_space.sample()])[0][0]
            assert np.flatnonzero(observation == 0).tolist() == velocities


RUN_OPTIONS = {
    "conf_file": None,
    "preset": "default",
    "hyperparams": {"n_envs": 2, "train_freq": 4, "gradient_steps": 1, "learning_starts": 0},
    "n_timesteps": 16,
    "env_kwargs": {"max_episode_steps": 5},
    "eval_env_kwargs": {"max_episode_steps": 3},
    "eval_freq": 16,
    "eval_episodes": 2,
    "n_eval_envs": 2,
    "gym_packages": ["released.toys"],
    "trained_agent": None,
    "trust": ["released.toys"],
    "callbacks": [],
    "save_freq": 8,
    "checkpoint_seconds": 60,
    "restart_workers": 0,
    "track": False,
    "wandb_project_name": "project",
    "wandb_entity": "team",
    "wandb_group": "group",
    "wandb_tags": ["tag"],
    "vec_env": "dummy",
    "compile": "off",
    "log_folder": "elsewhere",
    "uuid": True,
    "tensorboard_log": "curves",
    "save_replay_buffer": True,
    "log_interval": 1,
    "progress": False,
    **QUIET,
}
TUNING_OPTIONS = {
    "optimize_hyperparameters": True,
    "n_trials": 5,
    "max_total_trials": 2,
    "n_jobs": 1,
    "n_seeds": 2,
    "search_space": "space.yml",
    "sampler": "random",
    "pruner": "none",
    "n_startup_trials": 1,
    "n_evaluations": 1,
    "storage": "own.log",
    "study_name": "mine",
    "optimization_log_path": "trials",
    "no_optim_plots": True,
    "ray": False,
    "cpus_per_run": 1,
    "gpus_per_run": 0,
}
OTHER_OPTIONS = {"env_timeout": 60, "workers": 1, "trial_id": 0}


def test_a_manager_takes_every_option():
    assert {*RUN_OPTIONS, *TUNING_OPTIONS, *OTHER_OPTIONS} == set(RELEASE["options"])
    touchline.ExperimentManager("ppo", "CartPole-v1", **OTHER_OPTIONS)

    manager = touchline.ExperimentManager("dqn", "CartPole-v1", **RUN_OPTIONS)
    assert manager.read_hyperparameters()[1]["n_eval_envs"] == 2
    model = manager.setup_experiment()
    assert isinstance(model, touchline.Model)
    for eval_env, no_log, length in [(False, False, 5), (False, True, 5), (True, False, 3)]:
        with manager.create_envs(1, eval_env=eval_env, no_log=no_log) as pool:
            assert isinstance(pool, envs.Pool)
            pool.reset()
            assert [pool.step([0])[3][0] for _ in range(length)][-1]
    manager.learn(model)
    assert touchline.load(manager.save_trained_model(model)).steps == 16
    manager.close()

    assert re.fullmatch(r"elsewhere/dqn/CartPole-v1_1_[-0-9a-f]{36}", manager.path.as_posix())
    assert len(list(manager.path.glob("envs_*/0.monitor.csv"))) == 1
    assert (manager.path / "replay_buffer.safetensors").exists()
    assert any(Path("curves").rglob("events.out.tfevents.*"))


def write_inputs():
    """Write a settings file for tiny runs, and a search space."""
    entry = TINY | SHORT | {"eval_episodes": 1, "policy_kwargs": {"net_arch": [4]}}
    Path("ppo.yml").write_text(json.dumps({"default": entry}))
    Path("space.yml").write_text("gamma: [0.5, 0.6]\nn_epochs: {low: 1, high: 3, step: 2}\n")


@pytest.mark.slow
def test_tuning_in_python(shell):
    write_inputs()
    manager = touchline.ExperimentManager(
        "ppo", "CartPole-v1", conf_file="ppo.yml", **TUNING_OPTIONS, **QUIET
    )
    assert manager.setup_experiment() is None
    tuned = manager.hyperparameters_optimization()
    assert (tuned.trial, tuned.score) == (0, 5)
    assert tuned.conf_file == tuned.path / "best.yml"
    assert [row["state"] for row in rows_of(tuned.path / "trials.csv")] == ["complete"] * 2
    assert (tuned.path / "study.json").exists()
    assert Path("trials/trial_1").is_dir()
    words = "train -conf ppo.yml --trial-id 1 --storage own.log --study-name mine --dry-run"
    assert re.search(r"^ *gamma: 0\.[56]$", shell(*words.split()), re.MULTILINE)


# Envs


def test_the_pool():
    kwargs = {"render_mode": "rgb_array", "max_episode_steps": 2}
    pool = envs.Pool("CartPole-v1", n_envs=2, seed=3, env_kwargs=kwargs, vec_env="auto", workers=1)
    alone = gym.make("CartPole-v1")
    with pool:
        assert (pool.n_envs, pool.agents) == (2, None)
        assert pool.observation_space == alone.observation_space
        assert pool.action_space == alone.action_space
        np.testing.assert_array_equal(pool.reset()[0][1], alone.reset(seed=4)[0])
        np.testing.assert_array_equal(pool.reset(seed=7)[0][1], alone.reset(seed=8)[0])
        np.testing.assert_array_equal(pool.step([0, 1])[0][1], alone.step(1)[0])
        pool.step_async([0, 1])
        _, rewards, terminated, truncated, infos = pool.step_wait()
        assert (rewards.tolist(), terminated.any(), truncated.all()) == ([1, 1], False, True)
        np.testing.assert_array_equal(infos[1]["final_obs"], alone.step(1)[0])
        assert (infos[1]["episode"]["r"], infos[1]["episode"]["l"]) == (2, 2)
        assert infos[1]["final_info"] == {}
        assert [picture.shape for picture in pool.render()] == [(400, 600, 3)] * 2
        assert pool.call("render_mode") == ["rgb_array"] * 2
        assert pool.call("get_wrapper_attr", name="tau") == [0.02] * 2
    pool.close()


def test_the_atari_wrappers():
    options = RELEASE["atari_options"] | {"screen_size": [8, 6], "noop_max": 2}
    chain = envs.make_atari_env("BreakoutNoFrameskip-v4", frame_stack=2, **options)
    frames, _ = chain.reset(seed=0)
    assert isinstance(frames, envs.LazyFrames)
    assert (frames.shape, frames.dtype, len(frames)) == ((2, 6, 8), np.uint8, 2)
    np.testing.assert_array_equal(torch.as_tensor(frames)[0], frames[0])

    fused = envs.AtariWrapper(gym.make("BreakoutNoFrameskip-v4"), **options)
    np.testing.assert_array_equal(fused.reset(seed=0)[0][..., 0], np.asarray(frames)[-1])

    env = envs.NoopResetEnv(gym.make("BreakoutNoFrameskip-v4"), noop_max=2)
    env = envs.FireResetEnv(envs.EpisodicLifeEnv(envs.MaxAndSkipEnv(env, skip=2)))
    env = envs.ResizeObservation(env, shape=[20, 30])
    assert env.observation_space.shape == (20, 30, 3)
    env = envs.ClipRewardEnv(envs.WarpFrame(env, width=8, height=6, grayscale=False))
    env = envs.FrameStack(env, n_frames=2)
    env.reset(seed=0)
    assert np.asarray(env.step(0)[0]).shape == (6, 6, 8)


def test_the_other_wrappers():
    env = envs.FrameSkip(envs.MaskVelocityWrapper(gym.make("Pendulum-v1")), skip=2)
    env = envs.HistoryWrapper(env, horizon=2)
    env = envs.TimeFeatureWrapper(env, max_steps=10, test_mode=True)
    first = env.reset(seed=0)[0]
    second = env.step(np.float32([0.5]))[0]
    assert second[:3].tolist() == first[3:6].tolist()
    assert second[5:].tolist() == [0, 0, 0.5, 1]


# The command line

RUN = "logs/ppo/CartPole-v1_1"
SETTINGS_FLAGS = (
    "--algo ppo --env CartPole-v1 --conf-file ppo.yml --hyperparams gamma:0.75 --n-timesteps 3.2e1 "
    "--env-kwargs max_episode_steps:4 --eval-env-kwargs max_episode_steps:3 --eval-freq 16 "
    "--eval-episodes 2 --n-eval-envs 2 --gym-packages released.toys --trust released.toys "
    "--truncate-last-trajectory True --compile off --device cpu --num-threads 1 --verbose 1 "
    "--log-folder out --tensorboard-log curves --log-interval 1 --progress --save-freq 16 "
    f"--checkpoint-seconds 60 --trained-agent {RUN}"
)
# These need another kind of run, or start other programs, so they are given to dry runs.
DRY_FLAGS = (
    "--dry-run --algo dqn --env CartPole-v1 --preset default --save-replay-buffer --workers 2 "
    "--vec-env subproc --env-timeout 60 --restart-workers 1 --wandb-project-name project "
    "--wandb-entity team --wandb-group group --wandb-tags one two"
)
TUNING_FLAGS = (
    "--n-trials 2 --max-total-trials 3 --n-jobs 1 --n-seeds 2 --search-space space.yml "
    "--sampler random --pruner halving --n-startup-trials 1 --n-evaluations 2 --storage own.log "
    "--study-name mine --optimization-log-path trials --no-optim-plots --cpus-per-run 1"
)
RAY_FLAGS = "--dry-run --env CartPole-v1 --ray --gpus-per-run 0.5"
TRACK_FLAGS = "--dry-run --env CartPole-v1 --track"
PLAYING_FLAGS = (
    "--load-best --load-checkpoint 16 --load-last-checkpoint --trust released.toys --seed 1 "
    "--deterministic --stochastic --env-kwargs max_episode_steps:2 --gym-packages released.toys "
    "--device cpu --num-threads 1 --env CartPole-v1"
)
SWEEP_FLAGS = "--seeds 0 1 --grid vf_coef 0.5 1 --n-jobs 1 --cpus-per-run 1"


# A command line, a pattern that its output matches, and a file that it makes.
LINES = [
    (
        f"train {SETTINGS_FLAGS} --seed 3 --uuid",
        "Model: out/",
        "out/ppo/*_1_*/checkpoints/step-16.*",
    ),
    (f"train {DRY_FLAGS}", "double_q: false", None),
    (f"train {SETTINGS_FLAGS} {TUNING_FLAGS} --optimize-hyperparameters --dry-run", "0.75", None),
    (f"tune {SETTINGS_FLAGS} {TUNING_FLAGS} --seed 3 --dry-run", "gamma: 0.75", None),
    (f"tune {DRY_FLAGS}", "double_q: false", None),
    (f"sweep {SETTINGS_FLAGS} {SWEEP_FLAGS} --uuid --dry-run", "4 waiting", None),
    (f"sweep {DRY_FLAGS}", "seed 0.*seed 1.*seed 2.*3 waiting", None),
    (f"train --optimize-hyperparameters {RAY_FLAGS}", "n_steps", None),
    (f"tune {RAY_FLAGS}", "n_steps", None),
    (f"sweep {RAY_FLAGS}", "3 waiting", None),
    (f"train {TRACK_FLAGS}", "n_steps", None),
    (f"tune {TRACK_FLAGS}", "n_steps", None),
    (f"sweep {TRACK_FLAGS}", "3 waiting", None),
    (
        f"resume {RUN} --n-timesteps 48 --save-freq 8 --checkpoint-seconds 60 --restart-workers 0 "
        "--trust released.toys --verbose 1 --progress",
        "48 steps",
        f"{RUN}/checkpoints/step-40.*",
    ),
    (f"resume {RUN} --env-timeout 60", "finished already", None),
    (f"eval {RUN} {PLAYING_FLAGS} --episodes 4 --n-envs 2 --json", '"mean_reward": 2', None),
    (
        f"enjoy {RUN} {PLAYING_FLAGS} --no-render --n-timesteps 4 --n-envs 2 --reward-log played "
        "--norm-reward --custom-objects --verbose 1 --progress",
        "reward 2.00",
        "played/1.monitor.csv",
    ),
    ("enjoy --folder logs --algo ppo --env CartPole-v1 --exp-id 1 --no-render -n 5", "5.00", None),
    (f"video {RUN} {PLAYING_FLAGS} --output a.mp4 --episodes 2 --n-timesteps 3", "a.mp4", "a.mp4"),
    ("video --env CartPole-v1 --output a.gif -n 2", "a.gif", "a.gif"),
    ("report logs --output a.html --title Mine --figures pdf", "a.html", "a_files/*.pdf"),
    (
        f"export {RUN} --output a.onnx --load-best --load-checkpoint 16 --load-last-checkpoint "
        "--trust released.toys",
        "a.onnx",
        "a.onnx",
    ),
    (
        "import sb3.zip --output new --env CartPole-v1 --vecnormalize none --trust released.toys",
        "new",
        "new/model.safetensors",
    ),
    ("doctor", "PyTorch", None),
]
SLOW_COMMANDS = ("report", "export", "import", "doctor")
EXTRAS = {"--ray": "ray", "--track": "wandb", "export": "onnxscript", "import": "stable_baselines3"}


def respelt(line):
    """Return the line's words, with each flag in its short form if it has one."""
    command, *words = shlex.split(line)
    short = {spellings[-1]: spellings[0] for spellings in RELEASE["flags"][command]}
    return [command, *(short.get(word, word) for word in words)]


def command_lines():
    for index, (line, pattern, made) in enumerate(LINES):
        command = line.split()[0]
        spellings = {"long": line.split()}
        if respelt(line) != line.split():
            spellings["short"] = respelt(line)
        for kind, words in spellings.items():
            marks = [pytest.mark.slow] if command in SLOW_COMMANDS else []
            yield pytest.param(words, pattern, made, id=f"{command}-{index}-{kind}", marks=marks)


@pytest.mark.parametrize(("words", "pattern", "made"), list(command_lines()))
def test_each_command_takes_its_flags(shell, words, pattern, made):
    for word, package in EXTRAS.items():
        if word in words and importlib.util.find_spec(package) is None:
            pytest.skip(f"{package} is not installed")
    write_inputs()
    if RUN in words or "logs" in words:
        touchline.train("ppo", "CartPole-v1", conf_file="ppo.yml", save_freq=16, **QUIET)
    if "sb3.zip" in words:
        from stable_baselines3 import PPO

        PPO("MlpPolicy", "CartPole-v1", device="cpu").save("sb3.zip")

    assert re.search(pattern, shell(*words), re.DOTALL)
    assert made is None or any(Path().glob(made))


def test_those_command_lines_leave_out_no_flag():
    # One is given by the test of tuning in Python, and tuning refuses the other.
    elsewhere = {"train": {"--trial-id"}, "tune": {"--uuid"}}
    for command, flags in RELEASE["flags"].items():
        used = {word for line, *_ in LINES if line.split()[0] == command for word in line.split()}
        unused = {spellings[-1] for spellings in flags} - used - {"--help"}
        assert unused == elsewhere.get(command, set()), command


@pytest.mark.parametrize("command", RELEASE["flags"])
def test_the_help_lists_each_flag_and_each_choice_is_taken(shell, command):
    listed = set(re.findall(r"--?\w[-\w]*", shell(command, "--help")))
    assert {flag for spellings in RELEASE["flags"][command] for flag in spellings} <= listed
    for flag, choices in RELEASE["choices"].get(command, {}).items():
        # A wrong choice would be refused before the last flag is reached.
        assert shell(command, *(word for choice in choices for word in (flag, choice)), "-h")


def test_the_ways_in_their_defaults_and_their_exit_statuses(shell):
    (script,) = entry_points(group="console_scripts", name="touchline")
    assert script.load()(["train", "--dry-run"]) == 0
    assert touchline.__version__ in shell("--version")
    assert "gamma" in shell("train", "-params", "gamma:high", status=2)
    assert not Path("logs").exists()

    write_inputs()
    shell("-conf", "ppo.yml", "--device", "cpu", module="touchline.train")
    assert summary_of(RUN)["steps"] == 32
    assert "5.00" in shell("--no-render", "-n", 5, module="touchline.enjoy")
    scores = json.loads(shell("eval", RUN, "--json"))
    released = {"mean_reward": 5, "std_reward": 0, "mean_length": 5, "episodes": 10}
    assert released.items() <= scores.items()
    assert callable(touchline.train)

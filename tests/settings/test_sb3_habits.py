"""What a user of SB3 types first is accepted, or answered with the right spelling."""

from pathlib import Path

import gymnasium as gym
import pytest
import torch
from sb3_contrib import CrossQ, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common import callbacks as theirs
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.ppo import MlpPolicy

import touchline
from touchline import ExperimentManager, InputError

ENV = "CartPole-v1"
STOPPER = "touchline.callbacks.StopTrainingOnMaxEpisodes"


class Steps:
    last = 0

    def on_step(self, progress):
        self.last = progress.steps


class Theirs(theirs.BaseCallback):
    def _on_step(self):
        return True


def time_limited(env):
    return gym.wrappers.TimeLimit(env, 5)


def settings(algo="ppo", **options):
    return ExperimentManager(algo, ENV, **options).read_hyperparameters()[1]


def test_the_manager_takes_settings_by_name():
    assert settings(gamma=0.9) == settings(hyperparams={"gamma": 0.9}) != settings()
    assert (
        settings(hyperparams={"target_kl": 0.1}, target_kl=None, action_noise=None)["target_kl"]
        is None
    )
    assert settings("td3", optimize_memory_usage=True, sde_sample_freq=-1) == settings("td3")


def test_a_script_in_sb3s_words_trains_the_same_run_and_resumes(same_weights):
    shared = {
        "seed": 0,
        "n_envs": 1,
        "n_steps": 16,
        "n_epochs": 1,
        "eval_freq": 0,
        "num_threads": 1,
    }
    network = {"activation_fn": torch.nn.ReLU, "optimizer_class": torch.optim.AdamW}
    counter = Steps()
    run = touchline.train(
        PPO,
        ENV,
        policy="MlpPolicy",
        total_timesteps=32,
        policy_kwargs=network,
        callback=counter,
        tensorboard_log="./tb/",
        verbose=False,
        progress_bar=False,
        device=torch.device("cpu"),
        **shared,
    )
    network = {"activation_fn": "ReLU", "optimizer_class": "AdamW"}
    ours = touchline.train(
        "ppo", ENV, n_timesteps=32, policy_kwargs=network, verbose=0, device="cpu", **shared
    )
    assert same_weights(run.model, ours.model)
    assert counter.last == 32
    assert list(Path("tb").rglob("events.*"))
    touchline.resume(run.path, total_timesteps=48, callback=counter, verbose=0, device="cpu")
    assert counter.last == 48
    with pytest.raises(InputError, match=r"takes no gamma.*trained_agent"):
        touchline.resume(run.path, gamma=0.5)


@pytest.mark.parametrize(("given", "name"), [("PPO", "ppo"), (RecurrentPPO, "ppo_lstm")])
def test_an_algorithm_by_sb3s_name_or_class(given, name):
    assert settings(given) == settings(name)


def test_sb3s_objects_are_answered_where_a_name_or_path_belongs():
    with pytest.raises(InputError, match="give its zip"):
        settings(trained_agent=PPO("MlpPolicy", ENV))
    with pytest.raises(AttributeError, match=r'touchline.train\("ppo"'):
        touchline.PPO("MlpPolicy", ENV)


def test_a_wrapper_may_be_given_as_a_function():
    assert settings(env_wrapper=time_limited)["env_wrapper"] == [{f"{__name__}.time_limited": {}}]


def test_a_callback_object_comes_on_top_of_the_named_ones(train):
    named, counter = {STOPPER: {"max_episodes": 1}}, Steps()
    Path("ppo.yml").write_text(f"default: {{n_timesteps: 1, callback: {named}}}")
    assert settings(conf_file="ppo.yml", callback=counter)["callback"] == [named]
    run = train(callback=[counter, named], n_timesteps=1000)
    assert (run.summary["stopped_by"], counter.last) == (
        "StopTrainingOnMaxEpisodes",
        run.model.steps,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: (PPO, "MlpPolicy"), 'env comes second.*policy="MlpPolicy"'),
        (lambda: ("ppo", "MlpPolicy", ENV), "env comes second"),
        (lambda: ("ppo", MlpPolicy), "env comes second"),
        (lambda: ("MlpPolicy", ENV), "is a policy"),
        (lambda: ("ppo", ENV, 10_000), "given by name.*n_timesteps="),
        (lambda: (CrossQ, ENV), "needs a bounded Box"),
        (lambda: (type("PPO", (PPO,), {"__module__": "mine"}), ENV), "an algorithm's name"),
        (lambda: (PPO("MlpPolicy", ENV), ENV), "trained_agent="),
        (lambda: ("ppo", gym.make(ENV)), 'Write "CartPole-v1"'),
        (lambda: ("ppo", gym.envs.classic_control.CartPoleEnv()), r"lambda: CartPoleEnv\("),
        (lambda: ("ppo", DummyVecEnv([lambda: gym.make(ENV)])), "n_envs="),
        (lambda: ("ppo", gym.make_vec(ENV, 2)), "n_envs="),
    ],
)
def test_a_wrong_algorithm_or_env_is_answered_with_the_call(arguments, message):
    with pytest.raises(InputError, match=message):
        touchline.train(*arguments())
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": lambda left: 3e-4 * left}, "learning_rate='lin_0.0003'"),
        ({"clip_range": LinearSchedule(0.2, 0.1, 1.0)}, "clip_range='lin_0.2_0.1'"),
        ({"learning_rate": lambda _: 0.01}, r"learning_rate=0\.01"),
        ({"learning_rate": lambda left: left**2}, "use a schedule such as"),
        ({"total_timesteps": 1, "n_timesteps": 2}, "only one"),
        ({"action_noise": NormalActionNoise([0], [0.1])}, "noise_type"),
        ({"tb_log_name": "a"}, "with name"),
        ({"reset_num_timesteps": False}, r"resume\(path"),
        ({"eval_env": [ENV]}, "env must be an id, or a function"),
        ({"hyperparams": "gamma:0.9"}, "must be a dict"),
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"callback": Theirs()}, r"touchline\.callbacks\.Callback"),
        (
            {"callback": theirs.CheckpointCallback(1, "a")},
            r"Use touchline\.callbacks\.CheckpointCallback",
        ),
        ({"callback": theirs.ProgressBarCallback()}, "--progress"),
        ({"callback": theirs.CallbackList([])}, "a plain list"),
        ({"callback": lambda local, world: True}, r"on_step\(progress\)"),
        ({"callbacks": [STOPPER]}, "the setting callback"),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_a_wrong_option_is_answered_with_the_right_one(options, message):
    with pytest.raises(InputError, match=message):
        touchline.train("ppo", ENV, **options)
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("total_timesteps: 5", "Write n_timesteps"),
        ("tensorboard_log: tb", "pass --tensorboard-log"),
        ("verbose: 1", "pass --verbose"),
    ],
)
def test_sb3s_arguments_in_a_file_are_answered_with_their_place(line, message):
    Path("ppo.yml").write_text(f"default:\n  n_timesteps: 1\n  {line}\n")
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        settings(conf_file="ppo.yml")

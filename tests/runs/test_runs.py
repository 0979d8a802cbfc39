import json
import os
import signal
from itertools import islice
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.monitor import load_results
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_envs import Counter, Doubled, Legacy

import touchline
from touchline import ExperimentManager, InputError, RunError
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe
from touchline.models.evaluation import collect_episodes, play
from touchline.runs.storage.run_folder import create_numbered

COUNTER = "toy_envs:Counter-v0"


def manager_for(env, settings, **options):
    defaults = {"seed": 0, "eval_freq": 0, "verbose": 0, "device": "cpu", "compile": "off"}
    return ExperimentManager("ppo", env, hyperparams=settings, **defaults | options)


def curves(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {
        tag: {point.step: point.value for point in events.Scalars(tag)}
        for tag in events.Tags()["scalars"]
    }


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("Pendulum-v1", {"normalize": True, "frame_stack": 2}),
        pytest.param("ALE/Breakout-v5", {"preset": "fast"}, marks=pytest.mark.slow),
    ],
)
def test_weights_depend_on_the_seed_alone(train, same_weights, env, options):
    options = {"n_envs": 3, "n_timesteps": 400, "env_kwargs": {"max_episode_steps": 50}, **options}
    first = train(env, vec_env="dummy", **options).model
    for change in (
        {"vec_env": "dummy"},
        {"eval_freq": 100, "eval_episodes": 2},
        {"workers": 1},
        {"workers": 2},
    ):
        assert same_weights(first, train(env, **options, **change).model), change
    assert not same_weights(first, train(env, seed=1, **options).model)


@pytest.mark.parametrize("workers", [None, 1, 2])
def test_stored_transitions_are_the_envs_own_under_every_transport(workers):
    settings = {
        "n_timesteps": 99,
        "n_envs": 2,
        "n_steps": 16,
        "frame_stack": 2,
        "env_kwargs": {"truncates": True},
    }
    manager = manager_for(COUNTER, settings, workers=workers)
    manager.setup_experiment()
    loop = manager.training().loop
    list(islice(loop, 7))
    rollout = loop.algorithm.learners["agent"].collector.rollout.take().columns
    expected = [
        [0, 0, 0, 0, 0, 1],
        [0, 0, 1, 0, 1, 1],
        [0, 1, 1, 0, 2, 1],
        [0, 0, 0, 1, 0, 1],
        [1, 0, 1, 1, 1, 1],
    ]
    assert rollout["observations/observation"][:5, 1].tolist() == expected
    assert rollout["rewards"][:, 1].tolist() == [1, 2, 3, 1, 2, 3, 1]
    assert (
        rollout["truncated"][:, 1].tolist()
        == (rollout["last_values"][:, 1] != 0).tolist()
        == [0, 0, 1, 0, 0, 1, 0]
    )


def test_the_run_folder_is_readable_by_the_zoos_tools(train):
    run = train(
        COUNTER, eval_freq=51, eval_episodes=3, env_wrapper=Doubled, learning_rate="lin_1e-2"
    )
    assert run.path == Path("logs/ppo/Counter-v0_1")

    episodes = load_results(str(run.path))
    assert (len(episodes), set(episodes.r), set(episodes.l)) == (42, {6}, {3})  # raw, not doubled
    assert episodes.is_success.sum() == 22

    with np.load(run.path / "evaluations.npz") as evaluations:
        assert evaluations["timesteps"].tolist() == [50, 100, 128]
        assert evaluations["results"].tolist() == [[6] * 3] * 3
        assert evaluations["ep_lengths"].tolist() == [[3] * 3] * 3
        assert evaluations["successes"].tolist() == [[True, False, True]] * 3

    logged = curves(run.path)
    assert logged["rollout/ep_rew_mean"] == {64: 6, 128: 6}
    assert logged["eval/mean_reward"] == {50: 6, 100: 6, 128: 6}
    assert logged["train/learning_rate"] == pytest.approx({64: 5e-3, 128: 0})
    assert {
        "time/fps",
        "train/approx_kl",
        "train/explained_variance",
        "rollout/success_rate",
    } < logged.keys()

    summary = json.loads((run.path / "summary.json").read_text())
    assert summary == run.summary
    assert (summary["status"], summary["steps"], summary["seed"]) == ("finished", 128, 0)
    assert summary["last_evaluation"]["success_rate"] == pytest.approx(2 / 3)
    assert touchline.load(run.path, best=True).steps == 50  # later evaluations only tie


def test_the_config_file_repeats_the_run(train, same_weights):
    first = train(normalize=True, policy_kwargs="dict(net_arch=[8], activation_fn=nn.ELU)")
    second = touchline.train(
        "ppo", "CartPole-v1", conf_file=first.path / "config.yml", seed=0, verbose=0, device="cpu"
    )
    assert second.path.name == "CartPole-v1_2"
    assert same_weights(first.model, second.model)


def test_logging_options(train):
    run = train(n_timesteps=256, tensorboard_log="curves", log_interval=2, uuid=True)
    assert list(curves("curves/CartPole-v1/PPO_1")["train/loss"]) == [128, 256]
    assert len(run.path.name) == len("CartPole-v1_1_") + 36
    assert not curves(train(log_interval=-2).path)


def test_folders_are_numbered_after_the_highest():
    for name in ("Pong_2", "Pong_10", "Pong_x", "Pong_3_99"):
        Path(name).mkdir()
    assert create_numbered(Path(), "Pong").name == "Pong_11"


def test_env_kwargs_reach_the_evaluation_env_unless_it_has_its_own(train):
    options = {"eval_freq": 999, "env_kwargs": {"length": 7}}
    assert train(COUNTER, **options).summary["last_evaluation"]["mean_length"] == 7
    assert (
        train(COUNTER, eval_env_kwargs={"length": 2}, **options).summary["last_evaluation"][
            "mean_length"
        ]
        == 2
    )


def test_arguments_keep_their_types_in_the_config_file_and_the_model(train):
    arguments = {
        "length": 2,
        "lengths_by_parity": {0: 2, 1: 3},
        "note": ((1, 2), [float("inf")], "none"),
    }
    run = train(COUNTER, env_kwargs=arguments)
    assert touchline.load(run.path, trust="toy_envs").recipe().kwargs == arguments
    manager = ExperimentManager("ppo", COUNTER, conf_file=run.path / "config.yml")
    assert manager.read_hyperparameters()[0].run.env_kwargs == arguments


def test_evaluation_leaves_an_env_on_the_global_generators_undisturbed(train, same_weights):
    runs = [train(Legacy, eval_freq=frequency) for frequency in (0, 32, 32)]
    assert same_weights(runs[0].model, runs[1].model)
    assert runs[1].summary["last_evaluation"] == runs[2].summary["last_evaluation"]


def test_scores_are_raw_beneath_a_factorys_reward_normaliser(train):
    run = train(lambda: gym.wrappers.NormalizeReward(Counter()), eval_freq=999)
    assert run.summary["last_evaluation"]["mean_reward"] == 6


def test_a_run_that_cannot_learn_says_so(train, caplog):
    train(n_timesteps=64, learning_rate="lin_1e-3")
    assert "learns nothing" in caplog.text


def test_evaluation_never_plays_a_training_seed(train):
    seeds = []

    class Spy(Counter):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    train(Spy, eval_freq=64, n_eval_envs=2, seed=5)
    given = [seed for seed in seeds if seed is not None]
    assert given[:2] == [5, 6]
    assert len(set(given)) == len(given) == 8


def test_evaluation_does_not_favour_short_episodes(train):
    recipe = EnvRecipe(COUNTER, {"lengths_by_parity": [1, 100]})
    with ArrayPool(recipe.factory(), 2, 0) as pool:
        assert (
            collect_episodes(play(train(COUNTER).model, pool, True, 0), 2, 4).to_data()[
                "mean_length"
            ]
            == 50.5
        )


def test_an_endless_episode_does_not_hold_up_evaluation(train, monkeypatch, caplog):
    monkeypatch.setattr("touchline.envs.wrappers.time_limits.LONGEST_EPISODE", 40)
    run = train(COUNTER, env_kwargs={"length": -1}, eval_freq=999, eval_episodes=1)
    assert run.summary["last_evaluation"]["mean_length"] == 40
    assert "cut at 40 steps" in caplog.text


@pytest.mark.slow
def test_a_policy_that_never_fires_is_scored_at_the_frame_cap(train):
    wrapper = {"touchline.envs.AtariWrapper": {"screen_size": 42, "fire_reset": False}}
    kwargs = {"max_num_frames_per_episode": 900}
    model = train(
        "BreakoutNoFrameskip-v4", preset="fast", env_wrapper=[wrapper], env_kwargs=kwargs
    ).model
    model.policies["agent"].network.actor.output.bias.data[0] = 1e3
    with ArrayPool(model.recipe().factory(), 1, 0) as pool:
        result = collect_episodes(play(model, pool, None, 0), 1, 2).to_data()
    assert (result["mean_reward"], result["mean_length"]) == (0, 900)


def test_atari_scores_are_those_of_whole_unclipped_games(train):
    """Gymnasium's own counter, beneath the wrappers, is the witness."""
    games = []

    class Witness(gym.wrappers.RecordEpisodeStatistics):
        def step(self, action):
            *result, info = super().step(action)
            games.extend(
                [(info["episode"]["r"], info["episode"]["l"])] if "episode" in info else []
            )
            return *result, info

    def make():
        from touchline.envs import ClipRewardEnv, EpisodicLifeEnv, MaxAndSkipEnv, WarpFrame

        game = EnvRecipe("QbertNoFrameskip-v4").factory()().unwrapped
        return ClipRewardEnv(WarpFrame(EpisodicLifeEnv(MaxAndSkipEnv(Witness(game))), 8, 8))

    logged = load_results(str(train(make, n_envs=1, n_timesteps=900).path))
    assert list(zip(logged.r, logged.l, strict=True)) == games
    assert games[0][0] >= 25


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan_reward", "Env 1, .*at step 4: the reward is not finite"),
        ("nan_observation", "Env 1, .*at step 4: 'observation' is not finite"),
        ("nan_last_observation", "Env 1, .*at step 4: 'observation' is not finite"),
        ("huge_reward", "Faulty-v0 diverged at step 64"),
        ("raise", "Env 1 raised ZeroDivisionError"),
    ],
)
def test_a_bad_number_stops_the_run_and_nothing_bad_is_saved(train, fault, message):
    with pytest.raises(RunError, match=message):
        train("toy_envs:Faulty-v0", env_kwargs={"fault": fault})
    (folder,) = Path("logs/ppo").iterdir()
    assert json.loads((folder / "summary.json").read_text())["status"] == "failed"
    assert not list(folder.glob("*.safetensors"))


class Interrupting(Counter):
    def step(self, action):
        if self.shown.tolist() == [20, 0, 0]:
            os.kill(os.getpid(), signal.SIGINT)
        return super().step(action)


def test_the_model_can_be_saved_after_ctrl_c(train):
    manager = manager_for(Interrupting, {"n_timesteps": 10**6, "n_steps": 16})
    model = manager.setup_experiment()
    manager.learn(model)
    assert touchline.load(manager.save_trained_model(model)).steps == 61
    assert json.loads((manager.path / "summary.json").read_text())["status"] == "interrupted"
    with pytest.raises(KeyboardInterrupt):
        train(Interrupting)
    assert touchline.load("logs/ppo/Interrupting_2").steps == 122


def test_the_manager_makes_envs_for_the_caller():
    manager = manager_for(
        COUNTER, {"env_wrapper": "toy_envs.Doubled"}, eval_env_kwargs={"length": 1}
    )
    manager.setup_experiment()
    for options in ({}, {"no_log": True}, {"eval_env": True}):
        with manager.create_envs(2, **options) as pool:
            observations, _ = pool.reset()
            rewards = [pool.step([0, 0])[1][0] for _ in range(3)]
        assert rewards == ([2, 2, 2] if "eval_env" in options else [2, 4, 6])
        assert (observations[0, 2] == 0) == ("eval_env" not in options)
    (logged,) = manager.path.glob("envs_*")
    assert list(load_results(str(logged)).r) == [6, 6]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: touchline.train("acer", "CartPole-v1"), "'acer' is not supported"),
        (lambda: touchline.train("ppo", Counter()), "a function that makes a new env"),
        (lambda: touchline.train("ppo", "CartPole-v1", gama=0.9), "Did you mean 'gamma'"),
        (lambda: touchline.train("ppo", "CartPole-v1", log_foldr="x"), "Did you mean 'log_folder'"),
        (
            lambda: touchline.train("ppo", "FrozenLake-v1", preset="fast"),
            "no entry for 'FrozenLake-v1'",
        ),
        (lambda: touchline.train("ppo", "CartPole-v1", preset="../x"), "It has: default, fast"),
        (lambda: touchline.train("ppo", "CartPole-v1", device="cuda:99"), "not available"),
        (lambda: touchline.train("ppo", "CartPole-v1", env_wrapper="os.system"), "not a subclass"),
        (
            lambda: touchline.train("ppo", lambda: gym.wrappers.NormalizeObservation(Counter())),
            "normalize: true",
        ),
        (
            lambda: touchline.train("ppo", lambda: Counter(), env_kwargs={"length": 2}),
            "must accept",
        ),
        (lambda: ExperimentManager("ppo", "CartPole-v1", sed=1), "Did you mean 'seed'"),
        (lambda: ExperimentManager("ppo", "CartPole-v1").learn(None), "setup_experiment"),
    ],
)
def test_bad_calls_are_refused_and_leave_nothing(call, message, tmp_path):
    with pytest.raises(InputError, match=message):
        call()
    assert not list(tmp_path.iterdir())

"""Runs that learn from a dataset: by cloning it, or with it in their replay."""

import shutil
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from run_contents import contents_of
from toy_callbacks import Crash, Mishap
from toy_datasets import played, random_dataset, write
from toy_envs import Bits, Counter, Signal
from toy_hybrids import Workshop, right_action

import touchline
from touchline import InputError, parts
from touchline.algorithms import ALGORITHMS, OfflineLearner
from touchline.parts.experience.demonstrations.lanes import lanes_for
from touchline.settings.yaml_file import read_yaml
from touchline.testing import check_algorithm

QUIET = {"seed": 0, "verbose": 0, "eval_freq": 0, "compile": "off"}


class Dial(Counter):
    action_space = spaces.Box(2, 6, (1, 1))


class Gears(Counter):
    action_space = spaces.Discrete(5, start=2)


class Treadmill(gym.Env):
    """Shows one of two places. The first pays 3 for ever, and the second costs 5 and ends."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.place = 1

    def reset(self, *, seed=None, options=None):
        self.place = 1 - self.place
        return self.place, {}

    def step(self, action):
        return self.place, -5.0 if self.place else 3.0, self.place == 1, False, {}


def counted(kind):
    """Three episodes of 4, 2 and 3 steps. The second is truncated. Each action is 2 + its step."""
    episodes = []
    for number, length in enumerate((4, 2, 3)):
        env = kind(length, truncates=number == 1)
        space = env.action_space
        (episode,) = played(env, lambda _, step: np.full(space.shape, 2 + step), episodes=1)  # noqa: B023
        episode["observations"][:, 0] = number + 1
        episodes.append(episode)
    return write("counted", kind(), episodes)


@pytest.mark.parametrize("n_envs", [1, 2, 5])
@pytest.mark.parametrize(("algo", "kind"), [("dqn", Gears), ("td3", Dial)])
def test_a_replay_gives_the_steps_as_if_it_had_lived_them(set_up, algo, kind, n_envs):
    options = {"n_envs": n_envs, "frame_stack": 2, "n_steps": 2, "gamma": 0.5, "buffer_size": 100}
    (replay,) = set_up(algo, kind, demonstrations=counted(kind), **options).replays
    assert replay.steps == 0
    batch = replay.sample(300)
    columns = [batch.observations[:, [0, 1, 3, 4]], batch.actions.reshape(-1, 1)]
    columns += [batch.rewards[:, None], batch.discounts[:, None], batch.next_observations[:, 1::3]]
    found = set(map(tuple, torch.cat(columns, 1).tolist()))

    def step(episode, time, reach, is_terminal):
        stack = (episode, time - 1, episode, time) if time else (0, 0, episode, 0)
        action = time if algo == "dqn" else time / 2 - 1
        rewards = time + 1 + (0.5 * (time + 2) if reach == 2 else 0)
        return (
            *stack,
            action,
            rewards,
            0.5**reach * (not is_terminal),
            time + reach - 1,
            time + reach,
        )

    lengths = {1: 4, 2: 2, 3: 3}
    steps = [(episode, time) for episode, length in lengths.items() for time in range(length)]
    whole = {
        step(e, t, min(2, lengths[e] - t), is_terminal=e != 2 and t + 2 >= lengths[e])
        for e, t in steps
    }
    cut_short = {step(e, t, 1, is_terminal=False) for e, t in steps if t + 1 < lengths[e]}
    assert whole <= found <= whole | (cut_short if n_envs > 1 else set())


@settings(max_examples=50)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.integers(1, 6))
def test_lanes_hold_every_step_in_its_order(lengths, n_envs):
    steps = np.zeros(sum(lengths))
    data = parts.Demonstrations({}, None, steps, steps, np.array(lengths), np.zeros(len(lengths)))
    lanes = lanes_for(data, n_envs)
    ages = data.ages()[lanes]
    assert set(lanes.flat) == set(range(len(data)))
    assert not ages[0].any()
    is_last = ages + 1 == data.lengths[data.episodes()[lanes]]
    assert np.where(is_last[:-1], ages[1:] == 0, lanes[1:] == lanes[:-1] + 1).all()
    assert lanes.size <= len(data) + (n_envs - 1) * max(lengths)


def test_the_normalisers_count_the_demonstrations(set_up):
    loop = set_up("dqn", Gears, demonstrations=counted(Gears), normalize=True, gamma=0.5)
    shown = [0, *range(5), *range(3), *range(4)]  # with the env's own first observation
    moments = loop.model.policies["agent"].pipeline.moments["observation"]
    assert (moments.mean[1], moments.var[1]) == pytest.approx((np.mean(shown), np.var(shown)), 1e-3)
    deviation = np.std([1, 2.5, 4.25, 6.125, 1, 2.5, 1, 2.5, 4.25])
    rewards = loop.replays[0].sample(100).rewards.unique()
    assert rewards.tolist() == pytest.approx(np.arange(1, 5) / deviation, 1e-3)


def test_a_replay_resumes_without_its_dataset(train):
    dataset = random_dataset("CartPole-v1")
    options = {"demonstrations": dataset, "prioritized_replay": True, "normalize": True}
    options |= {"n_timesteps": 64, "learning_starts": 0, "save_freq": 22, "compile": "off"}
    unbroken = train("CartPole-v1", "dqn", **options)
    with pytest.raises(Crash):
        train("CartPole-v1", "dqn", log_folder="crashed", callbacks=[Mishap(30)], **options)
    shutil.rmtree(dataset)
    path = next(Path("crashed").glob("*/*"))
    resumed = touchline.resume(path, callbacks=[Mishap()], verbose=0)
    assert resumed.summary["resumes"] == [{"steps": 22, "exact": True, "reasons": []}]
    assert contents_of(resumed.path) == contents_of(unbroken.path)


def test_compressed_frames_and_an_inherited_replay(train):
    pictures = partial(Signal, spaces.Box(0, 255, (36, 36, 1), np.uint8))
    options = {"compress_replay": True, "policy": "MlpPolicy", "buffer_size": 100, "n_envs": 1}
    earlier = train(pictures, "dqn", n_timesteps=8, save_replay_buffer=True, **options)
    (episode,) = played(pictures(), episodes=1, most_steps=1)
    episode["observations"][:] = np.array([7, 9]).reshape(2, 1, 1, 1)
    episode["rewards"][:] = 42
    manager = touchline.ExperimentManager(
        "dqn",
        pictures,
        trained_agent=earlier,
        demonstrations=write("one", pictures(), [episode]),
        **options | QUIET,
    )
    manager.setup_experiment()
    (replay,) = manager.training().loop.replays
    assert (replay.store.time, replay.steps) == (9, 0)
    batch = replay.sample(100)
    assert batch.observations[batch.rewards == 42].unique().tolist() == [7]
    assert batch.next_observations[batch.rewards == 42].unique().tolist() == [9]


def test_hindsight_gives_demonstrations_new_goals(set_up):
    dataset = write("bits", Bits(), played(Bits(), episodes=6))
    loop = set_up("dqn", Bits, demonstrations=dataset, replay_buffer_class="HerReplayBuffer")
    batch = loop.replays[0].sample(200)
    led_to = batch.next_observations
    is_reached = (led_to["achieved_goal"] == led_to["desired_goal"]).all(1)
    assert is_reached.float().mean() > 0.2
    assert batch.rewards[is_reached].min() > batch.rewards[~is_reached].max()


def test_bc_clones_every_part_of_an_action():
    env = Workshop("observation")
    dataset = write("right", env, played(env, lambda env, _: right_action(env.cue), episodes=4))
    options = {"n_timesteps": 200, "batch_size": 16, "learning_rate": "lin_0.05", **QUIET}
    options |= {"policy_kwargs": {"net_arch": []}, "min_log_std": -1}
    run = touchline.train("bc", partial(Workshop, "observation"), demonstrations=dataset, **options)
    assert touchline.evaluate(run, episodes=2).mean_reward == pytest.approx(25, abs=0.1)
    assert run.model.policies["agent"].network.distribution.parts[1].log_std.tolist() == [-1, -1]


@pytest.mark.parametrize("units", [{}, {"normalize": True, "normalize_values": False}])
def test_the_critic_bootstraps_from_a_truncation_and_ppo_goes_on(train, caplog, units):
    dataset = write("mill", Treadmill(), played(Treadmill(), episodes=4, most_steps=2))
    options = {"n_timesteps": 250, "batch_size": 32, "learning_rate": "lin_0.1", **QUIET, **units}
    options |= {"policy_kwargs": {"net_arch": []}, "gamma": 0.5}
    clone = touchline.train("bc", Treadmill, demonstrations=dataset, **options)
    assert clone.model.value([0, 1]).tolist() == pytest.approx([3 / (1 - 0.5), -5], abs=0.05)

    frozen = {"learning_rate": 1e-9, "n_timesteps": 4, "n_steps": 2, "trained_agent": clone}
    tuned = train(Treadmill, "ppo", gamma=0.5, **frozen)
    assert "was fitted with gamma" not in caplog.text
    chances = [run.model.action_probabilities([0, 1]) for run in (tuned, clone)]
    np.testing.assert_allclose(*chances, atol=1e-5)
    train(Treadmill, "ppo", gamma=0.9, **frozen | {"trained_agent": tuned})
    assert "was fitted with gamma" not in caplog.text
    train(Treadmill, "ppo", gamma=0.9, **frozen)
    assert "was fitted with gamma 0.5, and this run has 0.9" in caplog.text


def test_a_clones_batches_have_the_stacks_of_acting(set_up):
    options = {"frame_stack": 3, "gamma": 0.5, "normalize_values": False}
    loop = set_up("bc", Gears, demonstrations=counted(Gears), **options)
    batch = loop.algorithm.learners["agent"].demonstrations.sample(100)
    is_truncated = batch.observations[:, 6] == 2
    columns = [batch.observations[:, ::3], batch.next_observations[:, 1::3], batch.actions]
    columns += [batch.returns[:, None], batch.discounts[:, None]]
    assert torch.cat(columns, 1)[is_truncated].unique(dim=0).tolist() == [
        [0, 0, 2, 0, 1, 2, 0, 1 + 0.5 * 2, 0.25],
        [0, 2, 2, 0, 1, 2, 1, 2, 0.5],
    ]
    assert not batch.discounts[~is_truncated].any()


def test_bc_resumes_exactly_but_only_with_the_same_dataset(train):
    dataset = random_dataset("Pendulum-v1")
    options = {"demonstrations": dataset, "normalize": True, "n_timesteps": 12, "save_freq": 5}
    options |= {"env_kwargs": {"max_episode_steps": 4}, "eval_freq": 4, "log_interval": 2}
    options |= {"trained_agent": train("Pendulum-v1", "ppo", normalize=True)}
    unbroken = train("Pendulum-v1", "bc", **options)
    with pytest.raises(Crash):
        train("Pendulum-v1", "bc", log_folder="crashed", callbacks=[Mishap(7)], **options)
    path = next(Path("crashed").glob("*/*"))

    dataset.rename("aside")
    with pytest.raises(InputError, match="There is no Minari dataset at"):
        touchline.resume(path, callbacks=[Mishap()])
    random_dataset("Pendulum-v1", g=1)
    with pytest.raises(InputError, match="has changed since this run began"):
        touchline.resume(path, callbacks=[Mishap()])
    shutil.rmtree(dataset)
    Path("aside").rename(dataset)
    resumed = touchline.resume(path, callbacks=[Mishap()], verbose=0)
    assert resumed.summary["resumes"] == [{"steps": 5, "exact": True, "reasons": []}]
    assert contents_of(resumed.path) == contents_of(unbroken.path)


def test_a_report_keeps_datasets_apart_by_their_content(train):
    options = {"n_timesteps": 2, "eval_freq": 2, "env_kwargs": {"max_episode_steps": 4}}
    for seed, gravity in enumerate((1, 1, 2)):
        dataset = random_dataset("Pendulum-v1", g=gravity)
        train("Pendulum-v1", "bc", demonstrations=dataset, seed=seed, **options)
        shutil.rmtree(dataset)
    rows = touchline.report("logs", output="report.html").rows
    assert sorted(row["seeds"] for row in rows) == [1, 2]


@pytest.mark.slow
def test_bc_sweeps_and_tunes():
    dataset = random_dataset("CartPole-v1")
    options = {"demonstrations": dataset, "n_timesteps": 4, "eval_episodes": 1, "verbose": 0}
    for _ in range(2):  # the second time, the work is found to be done
        touchline.sweep(["bc"], ["CartPole-v1"], seeds=[0], **options)
    assert len(list(Path("logs/bc").iterdir())) == 1
    study = {"n_trials": 1, "seed": 0, "log_folder": "study", **options}
    assert "batch_size" in touchline.tune("bc", "CartPole-v1", **study).settings
    shutil.rmtree(dataset)
    env = gym.make("CartPole-v1")
    write(dataset, env, played(env, episodes=1))
    with pytest.raises(InputError, match="began otherwise: the dataset was"):
        touchline.tune("bc", "CartPole-v1", **study)
    touchline.sweep(["bc"], ["CartPole-v1"], seeds=[0], **options)
    assert len(list(Path("logs/bc").iterdir())) == 2


class Regression(OfflineLearner):
    Network = parts.ActorCritic
    defaults = {"n_timesteps": 10}  # noqa: RUF012

    def __init__(self, settings, feed, plan):
        super().__init__(settings, feed, plan)
        self.updater = self.make_updater(self.loss)

    def learn(self, progress):
        self.updater(self.demonstrations.sample(8), self.coefficients(progress))

    def loss(self, batch, coefficients):
        return (self.network(batch.view).outputs - batch.actions).square().mean()


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["bc", Regression])
def test_offline_algorithms_pass_the_checks(algo):
    verdict = check_algorithm(algo, "Pendulum-v1", demonstrations=random_dataset("Pendulum-v1"))
    assert {check.name: check.outcome for check in verdict.checks}["compiled"] == "ok"


@pytest.mark.parametrize("file", ["default.yml", "fast.yml"])
def test_each_preset_suits_ppos(file):
    kept = ("gamma", "normalize", "policy_kwargs", "policy", "frame_stack", "env_wrapper")
    ours, theirs = (read_yaml(ALGORITHMS[name].presets / file) for name in ("bc", "ppo"))
    for env, entry in ours.items():
        assert [entry.get(key) for key in kept] == [theirs[env].get(key) for key in kept], env


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--algo ppo --demonstrations random-dataset", "ppo cannot learn from demonstrations"),
        ("--algo bc", "Name one with --demonstrations"),
        ("--algo bc --demonstrations D4RL/door/human-v2", "Touchline downloads none"),
        ("--algo bc --demonstrations nowhere --dry-run", "There is no Minari dataset at nowhere"),
        ("--algo bc --demonstrations random-dataset -params n_envs:4", "leave n_envs out"),
        ("--algo bc --demonstrations random-dataset -params use_sde:true", "bc cannot clone"),
        ("--algo dqn --demonstrations random-dataset -params buffer_size:9", "Raise buffer_size"),
        (
            "--algo sac --env Pendulum-v1 --demonstrations random-dataset",
            "observation: (4,) against (3,); actions: Discrete(2) against (1,)",
        ),
    ],
)
def test_refusals_leave_no_run(command, words, message):
    random_dataset("CartPole-v1")
    assert message in command("train", *words.split(), status=2)
    assert not Path("logs").exists()

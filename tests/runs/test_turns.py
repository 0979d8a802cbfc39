"""Turn-based games: worked returns, memory, replay, resuming, and play."""

from itertools import islice

import numpy as np
import pytest
import torch
from broken_runs import broken, resume
from run_contents import contents_of
from toy_callbacks import Mishap
from toy_turns import A, B

import touchline
from touchline import InputError
from touchline.algorithms import PPO
from touchline.algorithms.trpo import trpo
from touchline.envs import Pool
from touchline.parts.experience import minibatches
from touchline.parts.experience.replay import turns
from touchline.parts.experience.rollout.collector import Collector
from touchline.parts.experience.rollout.turns import TurnCollector

SCRIPTED = "pettingzoo/toy_turns"
TIC_TAC_TOE = "pettingzoo/classic/tictactoe-v3"
PLAIN = {"preset": "none", "normalize": False}
SMALL = {"policy_kwargs": {"net_arch": [8]}}
LSTM = {"policy_kwargs": {"net_arch": [8], "lstm_hidden_size": 4}}
SELF_PLAY = {"self_play": {"games": 2, "rivals": 1}}
VALUE = 8.0


def loop_of(set_up, algo, **settings):
    return set_up(algo, SCRIPTED, n_timesteps=1000, gamma=0.5, normalize=False, **SMALL | settings)


def learner_of(loop):
    (learner,) = loop.algorithm.learners.values()
    return learner


def rollouts(loop, count):
    """Collect without learning, under a critic that always says VALUE, and return the samples."""
    learner = learner_of(loop)
    if not learner.network.is_recurrent:
        torch.nn.init.zeros_(learner.network.critic.output.weight)
        torch.nn.init.constant_(learner.network.critic.output.bias, VALUE)
    taken = []

    def take(progress):
        samples, _ = learner.collector.take(learner.chunk_length, False, None)
        taken.append(samples.minibatch(samples.all_rows()))
        return {}

    learner.learn = take
    list(islice(loop, count * learner.settings.n_steps))
    return taken


def by_move(batch, column):
    counted = batch.present > 0
    moves = batch.observations[counted, -1].int().tolist()
    assert len(set(moves)) == len(moves)
    return dict(zip(moves, batch[column][counted].tolist(), strict=True))


@pytest.mark.parametrize(
    ("settings", "returns"),
    [
        # A earns 7 and 24, and B 10, 60 and 80.
        ({}, {1: 19, 4: 24, 2: 60, 3: 100, 5: 80}),
        ({"gae_lambda": 0}, {1: 11, 4: 24, 2: 14, 3: 64, 5: 80}),
        ({"env_kwargs": {"truncates": True}}, {1: 21, 4: 28, 2: 61, 3: 102, 5: 84}),
        ({"env_kwargs": {"knocks_out": True}}, {1: 11, 4: 8, 2: 60, 3: 100, 5: 80}),
        ({"training_time_limit": 3, "n_steps": 3}, {1: 11, 2: 22, 3: 24}),
        ({"env_wrapper": "toy_turns.Doubled"}, {1: 38, 4: 48, 2: 120, 3: 200, 5: 160}),
        ({"opponents": {B: "random"}}, {1: 19, 4: 24}),
        ({"opponents": {A: "random"}}, {2: 60, 3: 100, 5: 80}),
        # The means are 0.5, 6, 12, 24 and 40, and A's share runs on after it has left.
        (
            {"share_reward": "all", "critic_input": "state", "env_kwargs": {"knocks_out": True}},
            {1: 50.5, 4: 64, 2: 34, 3: 56, 5: 40},
        ),
    ],
)
def test_a_move_earns_all_until_the_next_turn_and_is_discounted_once(set_up, settings, returns):
    loop = loop_of(set_up, "ppo", **{"n_steps": 5, "gae_lambda": 1} | settings)
    for batch in rollouts(loop, 2):
        assert by_move(batch, "returns") == pytest.approx(returns)


def test_a_move_that_spans_rollouts_is_learned_from_once_and_whole(set_up):
    batches = rollouts(loop_of(set_up, "ppo", n_steps=2, gae_lambda=1), 3)
    returns = [by_move(batch, "returns") for batch in batches]
    assert returns == [{2: 14}, {1: 11, 3: 64}, {4: 24, 5: 80}]
    batches = rollouts(loop_of(set_up, "ppo", n_steps=1, normalize_advantage=False), 5)
    rewards = [by_move(batch, "rewards") for batch in batches]
    assert rewards == [{}, {2: 10}, {1: 7}, {3: 60}, {4: 24, 5: 80}]


def test_leaving_an_opponents_steps_out_of_minibatches_changes_no_update(monkeypatch):
    sizes = []

    class Counting(PPO):
        def loss(self, batch, coefficients):
            sizes.append(len(batch.present))
            return super().loss(batch, coefficients)

    def weights():
        sizes.clear()
        settings = {"n_timesteps": 64, "n_steps": 31, "n_envs": 2, "batch_size": 31, "n_epochs": 8}
        settings |= {"opponents": {"player_2": "random"}, "seed": 0, "eval_freq": 0, "verbose": 0}
        run = touchline.train(Counting, TIC_TAC_TOE, **settings | PLAIN | SMALL)
        return torch.nn.utils.parameters_to_vector(run.model.policies["player_1"].parameters())

    trimmed = weights()
    assert set(sizes) == {18, 32}
    monkeypatch.setattr(TurnCollector, "trimmed", Collector.trimmed)
    torch.testing.assert_close(trimmed, weights())
    assert set(sizes) == {32}


def test_a_central_critic_bootstraps_each_agent_from_a_state_of_its_own(set_up):
    settings = {"critic_input": "state", "env_kwargs": {"truncates": True}}
    learner = learner_of(loop := loop_of(set_up, "ppo", **settings))
    outcomes = []
    learner.record = outcomes.append
    list(islice(loop, 5))
    (state,) = outcomes[-1].last_view.state.values()
    assert state.tolist() == [[6, 0], [0, 6]]


def test_a_stack_holds_own_turns(set_up):
    for batch in rollouts(loop_of(set_up, "ppo", n_steps=5, frame_stack=2), 2):
        stacks = batch.observations[batch.present > 0].tolist()
        assert stacks == [[0, 1], [0, 2], [2, 3], [1, 4], [3, 5]]


def test_on_rollout_sees_whole_transitions(train):
    seen = []

    class Watch(touchline.callbacks.Callback):
        def on_rollout(self, batch):
            columns = (batch.observations[..., 0], batch.rewards, batch.next_observations[..., 0])
            seen.extend(torch.stack(columns, -1)[batch.present].tolist())

    train(SCRIPTED, n_envs=1, n_steps=2, n_timesteps=6, callbacks=[Watch()], **PLAIN)
    assert sorted(seen) == [[1, 7, 4], [2, 10, 3], [3, 60, 5], [4, 24, 6], [5, 80, 6]]


@pytest.mark.parametrize(
    ("algo", "settings"),
    [("rmappo", {"chunk_length": 3}), ("ppo_lstm", LSTM), ("ppo_lstm", LSTM | {"frame_stack": 2})],
)
def test_memory_moves_on_own_turns_in_acting_learning_and_predict(set_up, algo, settings):
    loop = loop_of(set_up, algo, n_steps=7, n_envs=2, **settings)
    model = loop.model
    learner = learner_of(loop)
    for weight in learner.network.parameters():
        torch.nn.init.normal_(weight, std=0.5)

    def chances(moves):
        """Return by move what the model makes of these moves, in a game after another."""
        found = {}
        state = None
        for agent, move in moves * 2:
            observation = {agent: np.array([move], np.float32)}
            mask = {agent: np.arange(3) != (move - 1) % 3}
            given = {"action_mask": mask, "episode_start": move == moves[0][1]}
            found[move] = model.action_probabilities(observation, state, **given)[agent]
            _, state = model.predict(observation, state, **given)
        return found

    alone = chances([(A, 1), (A, 4)]) | chances([(B, 2), (B, 3), (B, 5)])
    in_turn = chances([(A, 1), (B, 2), (B, 3), (A, 4), (B, 5)])
    for move, expected in alone.items():
        assert in_turn[move] == pytest.approx(expected, abs=1e-6)

    batches = rollouts(loop, 5)
    assert sum(batch.present.sum() for batch in batches) == 70
    for batch in batches:
        counted = batch.present > 0
        moves = batch.observations[counted, -1].int().tolist()
        actions = batch.actions[counted, 0].int().tolist()
        expected = [alone[move][action] for move, action in zip(moves, actions, strict=True)]
        assert batch.log_probs[counted].exp().tolist() == pytest.approx(expected, abs=1e-5)
        outputs, values, _ = learner.network(batch.view)
        again, _ = learner.network.distribution.log_prob_and_entropy(outputs, batch.actions)
        assert torch.allclose(again[counted], batch.log_probs[counted], atol=1e-5)
        assert torch.allclose(values[counted], batch.values[counted], atol=1e-5)


def replayed(loop):
    """Return each distinct transition: its stack, reward, discount and next stack."""
    list(islice(loop, 12))
    replay = learner_of(loop).replay
    assert (replay.store.capacity, replay.steps) == (100, 24)
    batch = replay.sample(200)
    assert batch.view.action_masks.gather(1, batch.actions[:, None]).all()
    assert batch.next_view.action_masks.any(1).all()
    columns = [batch.observations, batch.rewards[:, None], batch.discounts[:, None]]
    return torch.cat([*columns, batch.next_observations], 1).unique(dim=0).tolist()


def test_replay_holds_each_agents_own_moves(set_up, monkeypatch):
    usual = {"n_envs": 2, "learning_starts": 0, "train_freq": 1, "buffer_size": 100}
    assert replayed(loop_of(set_up, "dqn", frame_stack=2, n_steps=2, **usual)) == [
        [0, 1, 19, 0, 4, 6],
        [0, 2, 40, 0.25, 3, 5],
        [1, 4, 24, 0, 4, 6],
        [2, 3, 100, 0, 5, 6],
        [3, 5, 80, 0, 5, 6],
    ]
    monkeypatch.setattr(turns, "MOST_WAITING_MOVES", 2)
    assert replayed(loop_of(set_up, "dqn", env_kwargs={"truncates": True}, **usual)) == [
        [1, 7, 0.5, 4],
        [2, 10, 0.5, 3],
        [3, 60, 0.5, 5],
        [4, 24, 0.5, 6],
        [5, 80, 0.5, 6],
    ]


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("rmappo", {"n_steps": 8, "frame_stack": 2, "normalize": True}),
        ("dqn", {"learning_starts": 8, "frame_stack": 2, "prioritized_replay": True} | SELF_PLAY),
        pytest.param("mappo", {"n_steps": 8} | SELF_PLAY, marks=pytest.mark.slow),
        pytest.param("ppo", {"n_steps": 8, "compile": "on"}, marks=pytest.mark.slow),
        pytest.param("dqn", {"learning_starts": 8, "compile": "on"}, marks=pytest.mark.slow),
    ],
)
def test_a_resume_is_exact(train, algo, settings):
    settings = settings | SMALL | {"preset": "none", "n_timesteps": 64, "eval_freq": 30}
    settings |= {"eval_episodes": 2}
    whole = train(TIC_TAC_TOE, algo, callbacks=[Mishap()], **settings)
    resumed = resume(broken(train, TIC_TAC_TOE, algo, at=42, save_freq=26, **settings))
    assert resumed.summary["exact"]
    np.testing.assert_equal(contents_of(resumed.path), contents_of(whole.path))


@pytest.mark.parametrize("algo", ["a2c", "trpo", "rainbow"])
def test_a_stored_model_plays_evaluates_and_is_matched(train, algo):
    run = train(SCRIPTED, algo, n_timesteps=64, **PLAIN | SMALL)
    model = touchline.load(run.path, trust="toy_turns")
    (episode,) = touchline.evaluate(model, episodes=1).episodes
    assert (episode.reward, episode.length) == ((31 + 150) / 2, 5)
    (pair,) = touchline.match([model, "random"], games=2).pairs
    assert pair.returns == {A: (31, 31), B: (150, 150)}

    env = model.make_env()
    env.reset()
    for agent in env.agent_iter():
        observation, _, terminated, _, info = env.last()
        if terminated:
            env.step(None)
            continue
        actions, _ = model.predict({agent: observation}, action_mask={agent: info["action_mask"]})
        env.step(actions[agent])
    assert env.time == 5


def test_what_pettingzoos_own_wrapper_pays_for_an_illegal_move_is_counted():
    (pair,) = touchline.match([lambda observation: 0, "random"], TIC_TAC_TOE, games=4).pairs
    assert pair.losses == 4
    assert set(pair.returns.values()) == {(-1, 0)}


def test_a_film_has_a_frame_for_each_move(train, command):
    from PIL import Image

    run = train(SCRIPTED, env_kwargs={"knocks_out": True}, n_timesteps=64, **PLAIN)
    command("video", run.path, "--output", "game.gif", "--episodes", 1, "--trust", "toy_turns")
    with Image.open("game.gif") as film:
        assert film.n_frames == 6


@pytest.mark.parametrize("algo", ["happo", "mat", "qmix", "pqn", "sac"])
def test_an_algorithm_that_cannot_take_turns_is_refused_by_name(algo):
    with pytest.raises(InputError, match=f"{algo} cannot train on a turn-based game. Use .*ppo"):
        touchline.train(algo, SCRIPTED, n_timesteps=64, preset="none", verbose=0)


@pytest.mark.parametrize("name", ["classic/connect_four-v3", "pettingzoo.classic.connect_four_v3"])
def test_the_pool_shows_whose_turn_it_is(name):
    with Pool(f"pettingzoo/{name}", vec_env="dummy") as pool:
        pool.reset()
        for move in range(7):
            assert [bool(each[0]) for each in pool.alive().values()] == [not move % 2, move % 2]
            _, rewards, terminated, _, _ = pool.step({A: [0], B: [1]})
        assert (rewards[A][0], rewards[B][0]) == (1, -1)
        assert terminated[A][0]
        assert terminated[B][0]


def test_trpo_without_a_batch_size_fits_its_critic_to_each_whole_rollout(train, monkeypatch):
    shares = []

    def noting(count, size, *arguments):
        shares.append(size / count)
        return minibatches(count, size, *arguments)

    monkeypatch.setattr(trpo, "minibatches", noting)
    train(SCRIPTED, "trpo", n_timesteps=128, batch_size=None, **PLAIN | SMALL | {"n_steps": 16})
    assert shares == [1] * 4

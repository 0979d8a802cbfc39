"""An imported model's values and probabilities, against SB3's own."""

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from sb3_files import Shaped, samples, untrained
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import touchline

SEEN = spaces.Box(-1, 1, (3,))
BOX = spaces.Box(np.float32([-1, 2]), np.float32([5, 3]))


def imported(kind, action_space, policy="MlpPolicy", use_sde=None, **policy_kwargs):
    settings = {"policy_kwargs": {"net_arch": [7]} | policy_kwargs}
    settings |= {"use_sde": True} if use_sde else {}
    oracle = untrained(kind, policy, Shaped(SEEN, action_space), **settings)
    oracle.save("model.zip")
    return touchline.load("model.zip"), oracle


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("space", "use_sde"),
    [
        (spaces.Discrete(4), False),
        (spaces.MultiDiscrete([2, 3]), False),
        (spaces.MultiBinary(3), False),
        (BOX, False),
        (BOX, True),
    ],
)
def test_an_actor_critic(space, use_sde):
    model, oracle = imported(sb3.PPO, space, use_sde=use_sde)
    seen, actions = samples(SEEN), samples(space)
    theirs = oracle.policy.evaluate_actions(torch.tensor(seen), torch.tensor(actions).float())
    assert_close(model.value(seen), theirs[0][:, 0])
    assert_close(model.log_prob(seen, actions), theirs[1])


@pytest.mark.parametrize(
    "critic",
    [{}, {"enable_critic_lstm": False}, {"enable_critic_lstm": False, "shared_lstm": True}],
)
def test_the_state_of_predict_carries_the_critics_memory(critic):
    kind = sb3_contrib.RecurrentPPO
    model, oracle = imported(
        kind, spaces.Discrete(3), "MlpLstmPolicy", lstm_hidden_size=5, **critic
    )
    zeros = (torch.zeros(1, 2, 5), torch.zeros(1, 2, 5))
    state, their_state = None, RNNStates(zeros, zeros)
    for step, seen in enumerate(samples(SEEN).reshape(6, 2, 3)):
        starts = np.array([step == 3, False])
        actions, values, log_probs, their_state = oracle.policy(
            torch.tensor(seen), their_state, torch.tensor(starts).float()
        )
        assert_close(model.value(seen, state, episode_start=starts), values[:, 0])
        assert_close(model.log_prob(seen, actions, state, episode_start=starts), log_probs)
        state = model.predict(seen, state, episode_start=starts)[1]


def test_q_networks():
    seen = samples(SEEN)
    model, oracle = imported(sb3.DQN, spaces.Discrete(4))
    assert_close(model.q_values(seen), oracle.q_net(torch.tensor(seen)))
    model, oracle = imported(sb3_contrib.QRDQN, spaces.Discrete(4), n_quantiles=5)
    assert_close(model.q_values(seen), oracle.quantile_net(torch.tensor(seen)).mean(1))


@pytest.mark.parametrize("kind", [sb3.SAC, sb3.TD3, sb3.DDPG, sb3_contrib.TQC, sb3_contrib.CrossQ])
def test_critics_of_box_actions(kind):
    model, oracle = imported(kind, BOX)
    oracle.policy.set_training_mode(False)
    seen = samples(SEEN)

    def their_values(actions):
        values = oracle.critic(
            torch.tensor(seen), torch.tensor(oracle.policy.scale_action(actions))
        )
        return values.mean((1, 2)) if kind is sb3_contrib.TQC else torch.cat(values, 1).amin(1)

    assert_close(model.q_values(seen, action=samples(BOX)), their_values(samples(BOX)))
    assert_close(model.value(seen), their_values(oracle.predict(seen, deterministic=True)[0]))


@pytest.mark.parametrize("use_sde", [False, True])
def test_sacs_density_differs_from_sb3s_by_the_stretch_to_the_bounds(use_sde):
    model, oracle = imported(sb3.SAC, BOX, use_sde=use_sde)
    seen = samples(SEEN)
    inner, log_probs = oracle.actor.action_log_prob(torch.tensor(seen))
    actions = oracle.policy.unscale_action(inner.detach().numpy())
    assert_close(model.log_prob(seen, actions), log_probs - np.log(3 * 0.5))


def test_vecnormalizes_scale_is_undone(command):
    env = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")]))
    oracle = sb3.A2C("MlpPolicy", env, seed=0, device="cpu").learn(30)
    oracle.save("model.zip")
    env.save("statistics.pkl")
    command("import", "model.zip", "--vecnormalize", "statistics.pkl", "--output", "run")
    seen = samples(env.observation_space)
    scaled = oracle.policy.predict_values(torch.tensor(env.normalize_obs(seen)))[:, 0]
    expected = env.unnormalize_reward(scaled.detach().numpy())
    assert env.ret_rms.var > 10
    np.testing.assert_allclose(touchline.load("run").value(seen), expected, atol=1e-3)

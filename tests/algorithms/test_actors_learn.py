"""The actors of SAC, TQC, TD3 and DDPG find best actions that depend on what they see."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces


def best_action(cue):
    """It lies well inside the bounds, so an actor that is stuck at one of them is wrong."""
    return np.float32([2 + 0.5 * cue, -2 * cue])


class Aim(gym.Env):
    """Each episode shows a cue, and pays minus the squared distance from that cue's best action."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(np.float32([1, -4]), np.float32([3, 4]))
    half_range = np.float32([1, 4])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.uniform(-1, 1)
        return np.float32([self.cue]), {}

    def step(self, action):
        miss = (action - best_action(self.cue)) / self.half_range
        return np.float32([self.cue]), -float(miss @ miss), True, False, {}


@pytest.mark.parametrize(
    ("algo", "own_settings"),
    [
        ("sac", {"ent_coef": "auto_0.1"}),
        ("tqc", {"ent_coef": 0.01, "policy_kwargs": {"net_arch": [32, 32], "n_quantiles": 5}}),
        ("td3", {"noise_type": "normal", "noise_std": 0.3}),
        ("ddpg", {"noise_type": "normal", "noise_std": 0.3}),
    ],
)
def test_the_actor_finds_the_best_action_for_each_cue(train, algo, own_settings):
    settings = {
        "n_timesteps": 1_200,
        "n_envs": 8,
        "learning_starts": 600,
        "train_freq": 5,
        "gradient_steps": 16,
        "batch_size": 64,
        "learning_rate": 5e-3,
        "policy_kwargs": {"net_arch": [32, 32]},
        "compile": "off",
    }
    model = train(Aim, algo, **settings | own_settings).model

    # In units of half the range. An actor that ignored the cue would miss by 0.4 or more.
    for cue in (-0.8, 0, 0.8):
        action, _ = model.predict(np.float32([cue]))
        miss = (action - best_action(cue)) / Aim.half_range
        assert np.abs(miss).max() < 0.3

"""Actions keep their exact values in every integer type, however far from zero they start."""

from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

OBSERVATION = np.ones(1, np.float32)
LEARNS = {
    "dqn": {"n_timesteps": 256, "train_freq": 1, "learning_rate": 1e-2},
    "ppo": {"n_timesteps": 256, "learning_rate": 1e-2},
}


class MiddlePays(gym.Env):
    """Of three choices the second pays. Python's integers do the comparing, as they are exact."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, start, dtype):
        self.action_space = spaces.Discrete(3, start=start, dtype=dtype)
        self._start = start

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return OBSERVATION, {}

    def step(self, action):
        choice = int(action) - self._start
        assert choice in (0, 1, 2)
        return OBSERVATION, float(choice == 1), True, False, {}


@pytest.mark.parametrize(
    ("algo", "start", "dtype"),
    [
        ("dqn", 2**60, np.uint64),
        ("dqn", 2**16 - 4, np.uint16),
        ("ppo", 2**32 - 4, np.uint32),
        ("ppo", 2**63 + 5, np.uint64),
    ],
)
@pytest.mark.slow
def test_the_paying_action_is_learned_predicted_and_exported(train, command, algo, start, dtype):
    run = train(partial(MiddlePays, start, dtype), algo, **LEARNS[algo])
    action, _ = run.model.predict(OBSERVATION)
    assert (int(action), action.dtype) == (start + 1, dtype)

    command("export", run.path, "--output", "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    (exported,) = session.run(None, {session.get_inputs()[0].name: OBSERVATION[None]})
    assert (exported.tolist(), exported.dtype) == ([start + 1], dtype)

"""bf16 is for training alone."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import touchline
from touchline.callbacks import Callback

SCREEN = gym.spaces.Box(0, 255, (36, 36, 1), np.uint8, seed=0)
SCREENS = np.stack([SCREEN.sample() for _ in range(8)])


class Screens(gym.Env):
    observation_space, action_space = SCREEN, gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        return SCREENS[0], {}

    def step(self, action):
        return SCREENS[1], float(action.sum()), True, False, {}


@pytest.mark.parametrize(
    ("algo", "more"), [("ppo", {}), ("ppo", {"learn_while_collecting": True}), ("sac", {})]
)
def test_a_model_trained_in_bf16_acts_as_its_file_does_in_callbacks_evaluations_and_after(
    train, algo, more
):
    seen = []

    class Watcher(Callback):
        def on_start(self, run):
            self.model = run.model
            seen.append(None)

        def on_step(self, progress):
            seen[0] = self.model.predict(SCREENS)[0]

    options = {"n_timesteps": 40, "eval_freq": 1000, "eval_episodes": 1, "callbacks": [Watcher()]}
    run = train(lambda: Screens(), algo, precision="bf16", **options, **more)
    stored = touchline.load(run.path)
    actions = stored.predict(SCREENS)[0]
    assert np.array_equal(run.model.predict(SCREENS)[0], actions)
    assert np.array_equal(seen[0], actions)
    assert run.summary["last_evaluation"]["mean_reward"] == float(
        stored.predict(SCREENS[0])[0].sum()
    )


def test_acting_and_learning_are_in_bf16(train):
    kinds = set()

    def note(module, _, result):
        if (
            isinstance(module, torch.nn.Conv2d)
            and not result.is_meta
            and result.any()
            and len(result) > 1
        ):
            kinds.add(result.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note):
        train(lambda: Screens(), "sac", precision="bf16", n_timesteps=40)
    assert kinds == {torch.bfloat16}

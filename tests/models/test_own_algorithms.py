"""The models of users' algorithms: trust, playing, export, and answers of their own."""

import sys
from pathlib import Path

import numpy as np
import pytest

import touchline
from touchline import InputError
from touchline.algorithms import PPO, registry

SOURCE = '''
import torch
from touchline.algorithms import Learner
from touchline.parts import Network


class Counting(Network):
    """Plays 1 in an episode's first three steps, and then 0."""

    def __init__(self, spec):
        super().__init__(spec)
        self.limit = torch.nn.Parameter(torch.tensor(3.0))

    def forward(self, view):
        return self.likeliest(view)

    def blank_memory(self, n_envs):
        return {"steps": torch.zeros(n_envs, 1)}

    def likeliest(self, view):
        steps = view.memory["steps"]
        if "actor" in view.starts:
            steps = steps * ~view.starts["actor"][:, None]
        return (steps[:, 0] < self.limit).long(), {"steps": steps + 1}

    def choose(self, view, generator):
        actions, memory = self.likeliest(view)
        return actions.numpy(), memory

    def state_values(self, view):
        return 10 * view.memory["steps"][:, 0]


class Idle(Learner):
    Network = Counting
    ready = True

    def act(self):
        self.feed.submit(*self.policy.choose(self.feed.view, None))

    def record(self, outcome):
        pass

    def learn(self, progress):
        return {}
'''
QUIET = {"n_timesteps": 8, "eval_freq": 0, "verbose": 0, "seed": 0}


@pytest.fixture
def forget(monkeypatch, tmp_path):
    """Gives a function after which this process has never heard of the user's algorithm."""
    Path("strangers.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_admitted", {})

    def forget():
        registry._admitted.clear()
        sys.modules.pop("strangers", None)

    yield forget
    forget()


def test_its_module_is_imported_only_on_trust(forget, command):
    path = touchline.train("strangers:Idle", "CartPole-v1", **QUIET).path
    forget()
    for words in (["eval"], ["enjoy", "--no-render"], ["video", "-o", "a.gif"]):
        assert "--trust strangers" in command(*words, path, status=2)
    with pytest.raises(InputError, match="--trust strangers"):
        touchline.load(path, trust="stranger")
    assert "strangers" not in sys.modules
    assert touchline.load(path, trust="strangers").algo == "strangers:Idle"


def test_it_is_scored_watched_and_filmed(forget, command):
    path = touchline.train("strangers:Idle", "toy_envs:Counter-v0", **QUIET).path
    trust = ["--trust", "strangers", "toy_envs"]
    for words in (["eval"], ["enjoy", "--no-render", "-n", 6], ["video", "-o", "a.gif"]):
        forget()
        assert "mean reward 6.00" in command(*words, path, *trust)
    forget()
    found = ["--algo", "strangers:Idle", "--env", "Counter-v0", "--trust", "toy_envs"]
    assert "mean reward 6.00" in command("enjoy", "--no-render", "-n", 6, *found)


def test_its_network_answers_what_it_defines(forget):
    model = touchline.train("strangers:Idle", "CartPole-v1", **QUIET).model
    seen, state, module_state = np.zeros((1, 4), np.float32), None, None
    for step, expected in enumerate([1, 1, 1, 0]):
        assert model.value(seen, state) == [10 * step]
        action, state = model.predict(seen, state)
        module_action, module_state = model.module()(seen, module_state)
        assert action.item() == module_action.item() == expected
    with pytest.raises(InputError, match=r"Counting, does not define action_log_probs"):
        model.log_prob(seen, [0])


@pytest.mark.slow
def test_it_is_exported_with_its_memory(forget, command):
    import onnxruntime

    path = touchline.train("strangers:Idle", "CartPole-v1", **QUIET).path
    forget()
    command("export", path, "-o", "own.onnx", "--trust", "strangers")
    inputs = {"observation": np.zeros((2, 4), np.float32), "memory_steps": np.float32([[2], [3]])}
    actions, steps = onnxruntime.InferenceSession("own.onnx").run(None, inputs)
    assert (actions.tolist(), steps.tolist()) == ([1, 0], [[3], [4]])


def test_a_class_that_cannot_be_imported_is_passed_to_load(forget, same_weights):
    class Local(PPO):
        pass

    run = touchline.train(Local, "CartPole-v1", n_steps=8, batch_size=8, n_envs=1, **QUIET)
    forget()
    with pytest.raises(InputError, match="algo="):
        touchline.load(run.path, trust=Local.__module__)
    assert same_weights(touchline.load(run.path, algo=Local), run.model)
    assert touchline.evaluate(run.path, episodes=1, algo=Local).mean_reward > 0
    with pytest.raises(InputError, match="dqn does not fit"):
        touchline.load(run.path, algo="dqn")

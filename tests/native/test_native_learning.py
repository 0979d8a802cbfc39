"""What surrounds a compiled update: replay's batches, targets, metrics and the audit."""

import copy
from collections import deque
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import touchline
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe
from touchline.parts import Batch
from touchline.parts.experience.feed import Feed
from touchline.parts.experience.policy import Policy
from touchline.parts.experience.replay.buffer import ReplayBuffer
from touchline.parts.networks import QNetwork
from touchline.parts.optimise import Target, Updater
from touchline.parts.optimise.drivers.native_replay import NativeBatches
from touchline.parts.optimise.drivers.readings import Readings
from touchline.parts.settings.off_policy import QPolicySettings
from touchline.parts.settings.replay import PrioritySettings, ReplaySettings

RATE = {"rate": 0.01}
SCALE = 1.0


class Noise(gym.Env):
    """Random frames of two types, random masks, and episodes that end in either way."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(
        {"wide": spaces.Box(0, 1, (2, 3), np.float64), "narrow": spaces.Box(0, 1, (1,))}
    )

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self._frame(), {}

    def step(self, action):
        reward, end = self.np_random.random(2)
        return self._frame(), reward, end < 0.15, end > 0.85, {}

    def action_masks(self):
        return np.array([True, *(self.np_random.random(2) < 0.5)])

    def _frame(self):
        random = self.np_random.random
        return {"wide": random((2, 3)), "narrow": random(1, np.float32)}


@settings(max_examples=15, deadline=None)
@given(st.integers(1, 3), st.integers(1, 12), st.integers(1, 5), st.booleans())
def test_native_batches_are_the_builders_to_the_last_bit(n_envs, capacity, n_steps, by_priority):
    with ArrayPool(EnvRecipe(Noise).factory(), n_envs, 0) as pool:
        policy = Policy(
            pool.layout.groups["agent"], QPolicySettings(), QNetwork, torch.device("cpu")
        )
        feed = Feed(pool.arrays, "agent", policy, learning=True)
        options = ReplaySettings(buffer_size=capacity * n_envs, n_steps=n_steps, gamma=0.9)
        priorities = PrioritySettings(prioritized_replay=by_priority)
        actions = np.zeros(n_envs, int)
        plain, native = (
            ReplayBuffer(options, feed, actions, np.random.default_rng(0), priorities=priorities)
            for _ in range(2)
        )
        native.offer_native(NativeBatches)
        pairs = []
        for step in range(30):
            feed.submit(actions)
            pool.step()
            outcome = feed.advance()
            for replay in (plain, native):
                replay.record(np.arange(n_envs) + step, outcome)
            if step == 20:
                native.store.load_state_dict(copy.deepcopy(plain.store.state_dict()))
            pairs.append([each.sample(20, 0.5, {"noise": 3}) for each in (plain, native)])
    assert "next_action_masks" in pairs[0][0]
    for expected, batch in pairs:  # each has stayed as it was drawn
        assert "columns" not in vars(batch)
        assert batch.form == expected.form
        torch.testing.assert_close(copy.deepcopy(batch).columns, expected.columns, rtol=0, atol=0)


def test_a_target_follows_natively_wherever_the_weights_have_moved_and_a_copy_follows_its_own():
    network = nn.Linear(3, 20)
    target = Target(network)
    target.compile_while(lambda: True)
    target.follow(0.5)
    other_network, other_target = copy.deepcopy((network, target))
    for tau in (0.25, 1.0):
        for followed, follower in ((network, target), (other_network, other_target)):
            followed.weight.data = torch.randn(20, 3)
            expected = follower.copy.weight.lerp(followed.weight.detach(), tau)
            follower.follow(tau)
            assert follower._natively._native is not None
            torch.testing.assert_close(follower.copy.weight, expected)
    assert torch.equal(target.copy.weight, network.weight)


class Regression:
    weight_of_errors = 1.0

    def __init__(self, compiled, is_audited=False):
        torch.manual_seed(0)
        self.layer = nn.Linear(2, 1)
        self.frozen = nn.Linear(2, 1).requires_grad_(False)
        self.nested = SimpleNamespace(shifts={"first": 0.0})
        self.unread = 0
        group = {"params": list(self.layer.parameters()), "rate": "rate", "max_norm": None}
        self.update = Updater(
            self.loss,
            torch.optim.Adam([group]),
            compiled=compiled,
            modules=lambda: [self.layer, self.frozen],
            is_audited=is_audited,
        )

    @property
    def shift(self):
        return self.nested.shifts["first"]

    def loss(self, batch, coefficients):
        errors = (self.layer(batch.x) - self.frozen(batch.x))[:, 0] + self.shift
        return errors.square().mean() * self.weight_of_errors * SCALE, {"errors": errors}


def test_compiled_updates_give_the_eager_metrics_whatever_is_done_between_them():
    def history(compiled):
        model = Regression(compiled)
        data = Batch({"x": torch.randn(2, 900).t()})  # which is not dense
        kept = []
        for turn in range(8):  # more than one block of metrics
            rows = (
                torch.randperm(900, dtype=torch.int32) if turn % 2 else torch.arange(1800)[::2] // 2
            )
            kept.append(model.update.measure(data, RATE, rows))
            kept.append(model.update(data, {"rate": 0.01 * turn}, rows))
            moved = model.layer if turn % 2 else model.frozen
            moved.weight.data = moved.weight.data * 0.5
        assert model.update.compiled == compiled
        return [dict(metrics) for metrics in kept], model.update.take_means()

    torch.testing.assert_close(history(True), history(False), rtol=1e-4, atol=1e-6)


CHANGES = {
    "an attribute that hides the class's": lambda model, set_to: set_to(
        model, "weight_of_errors", 2
    ),
    "an item behind a property": lambda model, _: model.nested.shifts.update(first=1.0),
    "a global": lambda model, set_to: set_to(f"{__name__}.SCALE", 2.0),
    "a hook": lambda model, _: model.layer.register_forward_hook(lambda *given: given[2] * 2),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_quiet_loss_is_seldom_audited_and_a_change_is_still_soon_found(change, monkeypatch):
    model = Regression(compiled=True, is_audited=True)
    data = Batch({"x": torch.ones(4, 2)})

    def learn(rounds):
        for _ in range(rounds):
            model.unread += 1
            model.update(data, RATE)
            model.update.take_means()

    learn(200)
    assert model.update.compiled
    assert model.update._fast._audit._last_audit == 16
    change(model, monkeypatch.setattr)
    learn(16)
    assert not model.update.compiled


@pytest.mark.parametrize("state", [np.zeros(1), deque([0.0])])
def test_state_that_cannot_be_watched_may_always_have_changed(state):
    assert Readings(partial(max, state)).may_have_changed()
    assert not Readings(partial(max, [0.0])).may_have_changed()


def test_the_built_in_losses_can_be_watched_so_a_subclass_is_as_quick():
    for algo, env in (("sac", "Pendulum-v1"), ("ppo", "CartPole-v1"), ("dqn", "CartPole-v1")):
        manager = touchline.ExperimentManager(algo, env, eval_freq=0, verbose=0)
        manager.setup_experiment()
        for updater in manager.training().loop.updaters:
            assert not Readings(updater._objective.loss).may_have_changed()

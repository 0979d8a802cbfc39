"""From the same weights and steps, TRPO makes the updates that sb3-contrib's makes."""

from functools import partial

import numpy as np
import pytest
import sb3_contrib
import torch
from gymnasium import spaces
from sb3_files import started_from, weights_of
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from torch.distributions import Bernoulli, Categorical, Normal, kl_divergence
from toy_envs import Signal

import touchline
from touchline import InputError, parts
from touchline.algorithms.trpo import trust_region
from touchline.algorithms.trpo.settings import TRPOSettings

METRICS = ("policy_objective", "kl_divergence_loss", "is_line_search_success", "value_loss")
SEEN = spaces.Box(-1, 1, (3,))
IMAGE = spaces.Box(0, 255, (1, 36, 36), np.uint8)
SMALL_CNN = {"features_extractor_kwargs": {"features_dim": 4}}
CASES = {
    "discrete": (SEEN, spaces.Discrete(3), {}),
    "box": (SEEN, spaces.Box(-1, 1, (3,)), {"cg_damping": 0.5, "normalize_advantage": False}),
    "gsde": (SEEN, spaces.Box(-1, 1, (2,)), {"use_sde": True}),
    "choices": (SEEN, spaces.MultiDiscrete([2, 3]), {"target_kl": 0.3}),
    "switches": (SEEN, spaces.MultiBinary(3), {"line_search_shrinking_factor": 0.5}),
    "refused": (SEEN, spaces.Box(-1, 1, (1,)), {"target_kl": 500, "line_search_max_iter": 2}),
    "shared cnn": (IMAGE, spaces.Discrete(2), {"policy_kwargs": SMALL_CNN}),
}


class Paying(Signal):
    """Shows the same random observations whatever its seed, and pays the sum of each action."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(0)
        return self.observation_space.sample(), {}

    def step(self, action):
        seen = self.observation_space.sample()
        is_over = seen.flat[0] > self.observation_space.high.flat[0] * 0.7
        return seen, float(np.sum(action)), is_over, False, {}


@pytest.mark.parametrize("case", CASES)
def test_two_rollouts_end_on_sb3_contribs_weights(monkeypatch, case):
    seen, actions, extra = CASES[case]
    settings = {"n_steps": 48, "batch_size": 48, "n_critic_updates": 3, "cg_max_steps": 4, **extra}
    kind = "CnnPolicy" if seen is IMAGE else "MlpPolicy"
    oracle = sb3_contrib.TRPO(kind, Paying(seen, actions), seed=7, device="cpu", **settings)
    oracle.set_logger(Logger(None, []))
    oracle.save("before.zip")
    taken = []
    add = oracle.rollout_buffer.add

    def noting(seen, actions, *rest):
        taken.append(actions.reshape(1, -1).copy())
        add(seen, actions, *rest)

    # Both solvers start from the same guess.
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    monkeypatch.setattr(trust_region, "_FIRST_GUESS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(oracle.rollout_buffer, "add", noting)
        oracle.learn(96).save("after.zip")

    loop = started_from("before.zip", "trpo", partial(Paying, seen, actions), 96, settings)
    distribution = loop.model.policies["agent"].network.distribution
    drawing = "perturbed" if "use_sde" in settings else "sample"
    monkeypatch.setattr(distribution, drawing, lambda *_: taken.pop(0))
    metrics = list(loop)[-1].figures

    assert metrics["train/is_line_search_success"] == (case != "refused")
    for name in (f"train/{name}" for name in METRICS):
        assert metrics[name] == pytest.approx(oracle.logger.name_to_value[name], rel=2e-3, abs=1e-6)
    before, after = (weights_of(touchline.load(path)) for path in ("before.zip", "after.zip"))
    assert (weights_of(loop.model) - after).norm() < 0.002 * (after - before).norm()


def test_the_defaults_are_sb3_contribs():
    oracle = sb3_contrib.TRPO("MlpPolicy", make_vec_env("CartPole-v1"), device="cpu")
    ours = dict(TRPOSettings())
    assert ours == {name: getattr(oracle, name) for name in ours}


def test_conjugate_gradients_solve_a_system_in_as_many_steps_as_it_has_rows():
    matrix = torch.tensor([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])
    solve = partial(trust_region.conjugate_gradients, matrix.mv, torch.tensor([6.0, 10, 8]))
    for steps in (3, 50):
        assert solve(torch.ones(3), steps).tolist() == pytest.approx([1, 2, 3], abs=1e-4)
    assert solve(torch.tensor([1.0, 2, 3]), 3).tolist() == [1, 2, 3]  # and not 0 / 0


def test_the_divergences_of_mixed_actions_are_torchs():
    box = spaces.Box(-1, 1, (2,))
    joint = parts.distribution_for(spaces.Tuple([spaces.Discrete(3), box, spaces.MultiBinary(2)]))
    torch.manual_seed(0)
    first, second = torch.randn(2, 5, 7)
    described = joint.describe(second)
    joint.parts[1].log_std.data += 0.5  # which must not reach what has been described
    expected = [
        kl_divergence(Categorical(logits=first[:, :3]), Categorical(logits=second[:, :3]))[:, None],
        kl_divergence(Normal(first[:, 3:5], np.exp(0.5)), Normal(second[:, 3:5], 1)),
        kl_divergence(Bernoulli(logits=first[:, 5:]), Bernoulli(logits=second[:, 5:])),
    ]
    found = joint.divergences(joint.describe(first), described)
    torch.testing.assert_close(found, torch.cat(expected, 1))


def test_the_actor_sees_a_share_of_the_rollout(set_up, monkeypatch):
    loop = set_up("trpo", "CartPole-v1", n_timesteps=32, n_steps=32, sub_sampling_factor=5)
    batches = []
    learner = loop.algorithm.learners["agent"]
    monkeypatch.setattr(learner, "update_actor", lambda batch: batches.append(batch) or {})
    list(loop)
    assert len(batches[0].observations.unique(dim=0)) == 7


@pytest.mark.parametrize("env", ["Taxi-v4", "mpe/simple_speaker_listener"])
def test_masks_and_teams_keep_within_the_limit(set_up, env):
    loop = set_up("trpo", env, n_timesteps=50, n_steps=50, n_critic_updates=1, target_kl=0.02)
    metrics = list(loop)[-1].figures
    divergences = [value for name, value in metrics.items() if name.endswith("divergence_loss")]
    assert len(divergences) == len(loop.feeds)
    assert all(0 < value < 0.02 for value in divergences)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ent_coef": 0.01}, "no such setting for trpo"),
        ({"policy_kwargs": {"gru_hidden_size": 4}}, "trpo has no memory"),
        ({"n_steps": 4, "sub_sampling_factor": 4}, "leaves the actor one step"),
        ({"line_search_shrinking_factor": 1}, "less than 1"),
    ],
)
def test_what_it_cannot_do_is_refused(set_up, settings, message):
    with pytest.raises(InputError, match=message):
        set_up("trpo", "CartPole-v1", **settings)

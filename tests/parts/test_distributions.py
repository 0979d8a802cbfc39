import numpy as np
import pytest
import torch
from gymnasium import spaces

from touchline.parts.networks.distributions import ILLEGAL_LOGIT, distribution_for


def draws(space, outputs):
    distribution = distribution_for(space, log_std_init=-1.0)
    actions = distribution.sample(
        np.tile(np.float32(outputs), (40_000, 1)), np.random.default_rng(0)
    )
    return actions, distribution.to_env(actions)


def test_choices_follow_their_probabilities_and_never_break_a_mask():
    logits = [*np.log([0.2, 0.8]).tolist(), np.log(0.7).item(), ILLEGAL_LOGIT, np.log(0.3).item()]
    _, actions = draws(spaces.MultiDiscrete([2, 3], start=[0, -1]), logits)
    assert actions[:, 0].mean() == pytest.approx(0.8, abs=0.01)
    assert [(actions[:, 1] == value).mean() for value in (-1, 1)] == pytest.approx(
        [0.7, 0.3], abs=0.01
    )
    assert not (actions[:, 1] == 0).any()


def test_gaussian_actions_are_clipped_only_for_the_env():
    raw, actions = draws(spaces.Box(-1, 1, (2, 1)), [0.0, 1.0])
    assert raw.mean(0).tolist() == pytest.approx([0, 1], abs=0.01)
    assert raw.std(0).tolist() == pytest.approx([np.exp(-1)] * 2, abs=0.01)
    assert (actions.shape[1:], actions.max()) == ((2, 1), 1)


def test_bits_follow_their_probabilities():
    _, actions = draws(spaces.MultiBinary(2), [0.0, np.log(3).item()])
    assert actions.mean(0) == pytest.approx([0.5, 0.75], abs=0.01)


def test_the_log_barrier_is_the_mean_surprise_of_the_legal_options():
    logits = torch.tensor([[0.5, 0.125, 0.375, 1]]).log()
    logits[0, 3] = ILLEGAL_LOGIT
    barrier = distribution_for(spaces.Discrete(4), 0).log_barrier(logits)
    assert barrier.item() == pytest.approx(-np.log([0.5, 0.125, 0.375]).mean())

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from touchline.parts.experience.rollout.returns import (
    discounted_returns,
    explained_variance,
    generalised_advantages,
)


def test_worked_numbers():
    """An ordinary step, a truncation, a termination, and a step at the end of the rollout."""
    columns = [[1.0, 2, 3, 4], [10.0, 20, 30, 40], [20.0, 100, 999, 50], [0, 0, 1, 0], [0, 1, 0, 0]]
    rewards, values, following, terminated, truncated = (
        np.array(column)[:, None] for column in columns
    )
    advantages = generalised_advantages(
        rewards, values, following, terminated > 0, truncated > 0, 0.5, 0.5
    )
    assert advantages[:, 0].tolist() == [1 + 0.25 * 32, 2 + 50 - 20, 3 - 30, 4 + 25 - 40]


@given(st.integers(0, 2**32), st.integers(1, 12), st.floats(0, 1), st.floats(0, 1))
def test_equals_the_definition(seed, length, gamma, lam):
    rng = np.random.default_rng(seed)
    rewards, values, following = rng.normal(size=(3, length, 3))
    terminated, truncated = rng.random((2, length, 3)) < 0.2
    expected = np.zeros((length, 3))
    for start, row in np.ndindex(length, 3):
        for t in range(start, length):
            bootstrap = 0 if terminated[t, row] else gamma * following[t, row]
            expected[start, row] += (gamma * lam) ** (t - start) * (
                rewards[t, row] + bootstrap - values[t, row]
            )
            if terminated[t, row] or truncated[t, row]:
                break
    actual = generalised_advantages(rewards, values, following, terminated, truncated, gamma, lam)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_explained_variance():
    returns = np.array([1.0, 2, 3])
    assert [
        explained_variance(values, returns) for values in (returns, returns * 0, returns / 2)
    ] == [1, 0, 0.75]
    assert np.isnan(explained_variance(returns, np.ones(3)))


def test_discounted_returns_stop_at_an_episodes_end_and_at_the_rollouts():
    rewards = torch.tensor([[1.0, 1], [2, 2], [4, 4], [8, 8]])
    ended = torch.tensor([[0, 0], [1, 0], [0, 0], [0, 0]], dtype=torch.bool)
    returns = discounted_returns(rewards, ended, gamma=0.5)
    assert returns.T.tolist() == [[2, 2, 8, 8], [4, 6, 8, 8]]
    assert returns.dtype == torch.float32
    assert rewards[:, 0].tolist() == [1, 2, 4, 8]


@given(st.integers(0, 2**32), st.integers(1, 12), st.floats(0, 1))
def test_discounted_returns_equal_the_definition(seed, length, gamma):
    generator = np.random.default_rng(seed)
    rewards = generator.normal(size=(length, 3))
    ended = generator.random((length, 3)) < 0.3
    expected = np.zeros((length, 3))
    for start, row in np.ndindex(length, 3):
        for time in range(start, length):
            expected[start, row] += gamma ** (time - start) * rewards[time, row]
            if ended[time, row]:
                break
    returns = discounted_returns(torch.tensor(rewards), torch.tensor(ended), gamma)
    np.testing.assert_allclose(returns, expected, atol=1e-9)

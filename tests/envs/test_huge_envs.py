"""One env that could never fit in memory is refused before it is built."""

import gymnasium as gym
import pytest

from touchline import InputError
from touchline.envs import HistoryWrapper, Pool
from touchline.envs.format.spaces import space_from_data

BOX = {"type": "Box", "low": 0, "high": 1, "shape": [10**7, 10**7], "dtype": "float32"}


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: HistoryWrapper(gym.make("Pendulum-v1"), 10**13), "Lower horizon"),
        (lambda: Pool("mpe/simple_spread", env_kwargs={"N": 10**6}), "Lower N"),
        (lambda: space_from_data(BOX), "damaged"),
    ],
)
def test_it_is_refused_with_the_memory_that_it_needs(make, advice):
    with pytest.raises(InputError, match=f"GB of memory.*{advice}"):
        make()

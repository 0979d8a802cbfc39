"""The table that lets settings be checked without torch agrees with torch."""

import inspect

import pytest
import torch

from touchline.parts import NetworkKwargs, WeightGroup, make_optimiser
from touchline.parts.optimise.optimisers import optimiser_class
from touchline.parts.settings.network import OPTIMISER_ARGUMENTS


@pytest.mark.parametrize("name", OPTIMISER_ARGUMENTS)
def test_the_table_lists_each_argument_but_the_weights_and_the_rate(name):
    arguments = set(inspect.signature(optimiser_class(name)).parameters) - {"params", "lr"}
    assert sorted(OPTIMISER_ARGUMENTS[name]) == sorted(arguments)


@pytest.mark.parametrize("name", OPTIMISER_ARGUMENTS)
def test_each_optimiser_steps_downhill_at_the_rate_that_it_is_given_later(name):
    weight = torch.nn.Parameter(torch.zeros(2))
    optimiser = make_optimiser(NetworkKwargs(optimizer_class=name), [WeightGroup([weight])])
    optimiser.param_groups[0]["lr"] = 0.1
    for _ in range(2):
        weight.grad = torch.tensor([1.0, -1.0])
        optimiser.step()
    assert weight.sign().tolist() == [-1, 1]

"""Named columns, as a loss and `on_rollout` get them."""

import copy

import numpy as np
import pytest
import torch

from touchline import InputError
from touchline.parts import Batch, Samples, Steps, View


@pytest.fixture
def batch():
    view = View({"observation": torch.arange(6.0).view(3, 2)})
    return Batch(view.columns() | {"rewards": torch.tensor([1.0, 2, 3])})


@pytest.fixture
def steps():
    """Four steps of two envs, each with a team of three that has one reward."""
    columns = {
        "observations/observation": torch.arange(24.0).view(4, 6, 1),
        "actions": torch.zeros(4, 6, 1),
        "rewards": torch.zeros(4, 2),
    }
    return Steps(columns)


def test_columns_are_read_as_attributes_or_by_name(batch):
    assert len(batch) == 3
    assert batch.rewards is batch["rewards"]
    assert batch.observations is batch.view.observations["observation"]
    assert "rewards" in batch
    assert "weights" not in batch
    assert "rewards: (3,)" in repr(batch)
    assert copy.deepcopy(batch).rewards.tolist() == [1, 2, 3]


def test_observations_of_several_parts_are_a_dict():
    parts = {"a": torch.zeros(1), "b": torch.ones(1)}
    assert Batch(View(parts).columns()).observations == parts


def test_a_minibatch_copies_its_rows_and_gets_shared_tensors_whole(batch):
    chosen = batch.with_shared(noise=torch.ones(5)).minibatch(torch.tensor([2, 0]))
    assert chosen.observations.tolist() == [[4, 5], [0, 1]]
    assert chosen.noise.shape == (5,)
    chosen.rewards += 10
    assert chosen.rewards.tolist() == [13, 11]
    assert batch.rewards.tolist() == [1, 2, 3]
    assert "noise" not in batch


def test_a_minibatch_of_samples_has_their_rows_end_to_end():
    samples = Samples({"actions": torch.arange(6).view(3, 2)})
    assert samples.minibatch(torch.tensor([2, 0])).actions.tolist() == [4, 5, 0, 1]


def test_new_columns_become_plain_float32_tensors_and_change_the_form(batch):
    form = batch.form
    batch.add(bonus=np.array([0.5, 0, 0]), learned=torch.ones(2, 3, requires_grad=True).T)
    assert batch.bonus.dtype == torch.float32
    assert not batch.learned.requires_grad
    assert batch.learned.is_contiguous()
    assert batch.form != form


def test_an_assigned_column_keeps_its_type(batch):
    batch.rewards = [7, 8, 9]
    assert batch.rewards.tolist() == [7, 8, 9]
    assert batch.rewards.dtype == torch.float32


def test_a_misspelt_name_is_neither_read_nor_made(batch):
    with pytest.raises(AttributeError, match=r"no 'reward'.*Did you mean 'rewards'"):
        _ = batch.reward
    with pytest.raises(AttributeError, match=r"call add\(reward=\.\.\.\)"):
        batch.reward = torch.zeros(3)


@pytest.mark.parametrize("value", [1.0, torch.zeros(2), torch.zeros(1, 3)])
def test_a_column_of_the_wrong_length_is_refused(batch, value):
    with pytest.raises(InputError, match="each of 3 rows"):
        batch.add(bonus=value)
    with pytest.raises(InputError, match=r"must stay shaped \(3,\)"):
        batch.rewards = value
    assert "bonus" not in batch


def test_missing_next_observations_are_answered_with_how_to_get_them(batch):
    with pytest.raises(InputError, match="uses_next_observations"):
        _ = batch.next_observations


def test_a_rollouts_new_column_is_by_row_or_by_value(steps):
    steps.add(by_row=torch.ones(4, 6, 5), by_value=torch.ones(4, 2))
    assert (steps.by_row.shape, steps.by_value.shape) == ((4, 6, 5), (4, 2))
    for shape in ((24,), (6, 4), (4,)):
        with pytest.raises(InputError, match=r"time and rows, \(4, 6\)"):
            steps.add(bonus=torch.ones(shape))


def test_flattened_steps_come_time_by_time(steps):
    assert steps.flattened().observations.flatten().tolist() == list(range(24))


def test_flattened_steps_give_each_agent_its_teams_reward(steps):
    steps.rewards = torch.arange(8.0).view(4, 2)
    flat = steps.flattened()
    assert flat.minibatch(flat.all_rows()).rewards.tolist() == [row // 3 for row in range(24)]


@pytest.mark.parametrize("name", ["observations", "next_observations", "view", "columns", "form"])
def test_a_column_cannot_take_a_name_that_would_hide_it(batch, name):
    with pytest.raises(InputError, match=name):
        batch.add(**{name: torch.zeros(3)})
    with pytest.raises(InputError, match=name):
        setattr(batch, name, torch.zeros(3))

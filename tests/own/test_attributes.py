"""An algorithm's attributes come back through a real checkpoint file, or are named as lost."""

from collections import Counter, defaultdict, deque
from copy import deepcopy
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from touchline.algorithms.protocol.attributes import Attributes
from touchline.parts import Batch
from touchline.runs.storage.state_file import load_state, save_state


class Phase(Enum):
    EARLY = 1
    LATE = 2


@dataclass(frozen=True)
class Table:
    rows: np.ndarray


def built():
    network = nn.Linear(1, 1)
    network.temperature = 1.0
    recent = deque(maxlen=2)
    holder = SimpleNamespace(
        network=network, teacher=network, pool=[nn.Linear(1, 1), nn.Linear(1, 1)]
    )
    holder.rival = holder.pool[0]
    holder.queues = {"recent": recent}
    vars(holder).update(recent=recent, phase=Phase.EARLY, rule=min, table=Table(np.zeros(2)))
    return holder, Attributes(holder, {"network": network}, torch.device("cpu"))


def resumed(change):
    """The holder after `change`, a new one that has loaded its state, and what that lost."""
    holder, attributes = built()
    change(holder)
    save_state(attributes.save(), Path("state"))
    fresh, attributes = built()
    return holder, fresh, attributes.load(load_state(Path("state")))


def test_a_later_copy_does_not_overwrite_what_first_stood_there():
    def change(holder):
        holder.teacher = deepcopy(holder.network)
        nn.init.constant_(holder.teacher.weight, 7)

    _, fresh, lost = resumed(change)
    assert (fresh.teacher.weight.item(), lost) == (7, [])
    assert fresh.network.weight.item() != 7


def test_references_lead_to_the_same_objects_again():
    def change(holder):
        holder.rival = holder.pool[1]
        holder.pool.append(deepcopy(holder.pool[1]))
        holder.recent.extend([1, 2, 3])

    holder, fresh, lost = resumed(change)
    assert fresh.rival is fresh.pool[1]
    assert [each.weight.item() for each in fresh.pool] == [
        each.weight.item() for each in holder.pool
    ]
    assert fresh.queues["recent"] is fresh.recent
    assert (list(fresh.recent), lost) == ([2, 3], [])


def test_plain_data_keeps_its_types():
    def change(holder):
        holder.phase = Phase.LATE
        holder.visits = Counter({(0, 1): 2})
        holder.lists = defaultdict(list, a=[np.float32(0.5), {1, 2}])
        holder.kept = [Batch({"x": torch.ones(2)}), Batch({"x": torch.zeros(1)})]
        holder.network.temperature = 0.5
        holder.network.bias.requires_grad_(False)

    holder, fresh, lost = resumed(change)
    assert (fresh.phase, fresh.visits[0, 1], fresh.visits[9, 9], lost) == (Phase.LATE, 2, 0, [])
    assert (fresh.lists, fresh.lists["new"]) == (holder.lists | {"new": []}, [])
    assert Batch.concatenated(fresh.kept).x.tolist() == [1, 1, 0]
    assert (fresh.network.temperature, fresh.network.bias.requires_grad) == (0.5, False)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("rule", lambda holder: setattr(holder, "rule", max)),
        ("table", lambda holder: holder.table.rows.fill(1)),
        ("new", lambda holder: setattr(holder, "new", nn.Linear(1, 1))),
        (
            "new",
            lambda holder: setattr(holder, "new", torch.optim.SGD(holder.network.parameters())),
        ),
        ("recent", lambda holder: holder.recent.append(object())),
    ],
)
def test_what_cannot_come_back_is_named(name, change):
    assert [path.rpartition(".")[2] for path in resumed(change)[2]] == [name]

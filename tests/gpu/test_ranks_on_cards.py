"""Ranks with a pretend GPU each. gloo stands in for NCCL, and takes only what that would."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch.distributed as dist
from pretend_gpu import Card, pretend
from rank_processes import own_rank, succeeded
from toy_ranks import short, state_of

from touchline import InputError


class PretendNCCL:
    Options = SimpleNamespace

    def __init__(self, store, rank, count, options):
        self.group = dist.ProcessGroupGloo(store, rank, count, options._timeout)

    def allreduce(self, tensors):
        (tensor,) = tensors
        assert tensor.is_cuda
        assert (tensor.device.index or 0) == own_rank()
        on_host = tensor.cpu()
        self.group.allreduce([on_host]).wait()
        tensor.copy_(on_host)
        return SimpleNamespace(wait=lambda: None)


@contextmanager
def two_cards():
    nccl = {"ProcessGroupNCCL": PretendNCCL, "is_nccl_available": lambda: True}
    with patch.multiple(dist, create=True, **nccl), pretend(Card(), Card()) as cards:
        yield cards


@pytest.mark.parametrize(
    ("algo", "env", "options"),
    [
        ("ppo", "CartPole-v1", {"exchange": "gradients", "compile": "on", "normalize": True}),
        pytest.param("mappo", "mpe/simple_spread", {"compile": "on"}, marks=pytest.mark.slow),
        pytest.param("crossq", "Pendulum-v1", {}, marks=pytest.mark.slow),
    ],
)
def test_each_rank_trains_the_one_model_on_its_own_card(on_ranks, algo, env, options):
    def on_a_card():
        with two_cards() as cards:
            run = short(algo, env, device="cuda", n_timesteps=96, **options)
            return state_of(run), cards.touched

    (first, first_cards), (second, second_cards) = succeeded(on_ranks(on_a_card))
    assert first == second
    assert (first_cards, second_cards) == ({0}, {1})


def test_ranks_do_not_share_a_card():
    with pretend(), pytest.raises(InputError, match="this machine has 1 for 2 ranks"):
        short("ppo", "CartPole-v1", device="auto", ranks=2)

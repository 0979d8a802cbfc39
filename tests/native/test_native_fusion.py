"""Random programs of views, arithmetic and changes in place, which no optimising may alter."""

import random

import pytest
import torch

from touchline.parts.hardware import using_threads
from touchline.parts.optimise.drivers.native import chunks, compile_natively

SHAPE = (4, 3, 18)


def a_view(tensor, draw):
    axis = draw.randrange(tensor.ndim)
    size = tensor.shape[axis]
    start = draw.randrange(size)
    views = [
        lambda: tensor,
        lambda: tensor.transpose(axis, -1),
        lambda: tensor.narrow(axis, start, draw.randint(1, size - start)),
        lambda: tensor.movedim(axis, 0)[start::2],
        lambda: tensor.reshape(draw.choice(divisors(tensor.numel())), 1, -1),
    ]
    return draw.choice(views)()


def divisors(number):
    return [each for each in range(1, number + 1) if number % each == 0]


def fitted(left, right):
    """Cut two tensors so that the second broadcasts over the first."""
    pairs = zip(left.shape, right.shape, strict=True)
    corner = tuple(slice(ours if theirs == 1 else min(ours, theirs)) for ours, theirs in pairs)
    return left[corner], right[corner]


def program(seed, *arguments):
    """All numbers stay small and whole, so that no order of summing can matter."""
    draw = random.Random(seed)
    values = list(arguments)
    for _ in range(10):
        left, right = fitted(*(a_view(draw.choice(values[-4:]), draw) for _ in range(2)))
        match draw.randrange(7):
            case 0:
                values.append(left - right)
            case 1:
                values.append((left * right).clamp(-9, 9))
            case 2:
                values.append(torch.where(left > right, left, -right))
            case 3:
                reduce = draw.choice([torch.sum, torch.amax])
                values.append(reduce(left, draw.randrange(3), keepdim=True).clamp(-9, 9))
            case 4:
                values.append(torch.cat([left, right.expand_as(left)], draw.randrange(3)))
            case 5:
                left.add_(right + 1)
            case 6:
                left.copy_(right * 2)
    return values[-2:]


def run_both_ways(seeds, program=program, shape=SHAPE):
    def programs(*tensors):
        pairs = zip(seeds, tensors[::2], tensors[1::2], strict=True)
        return [result for pair in pairs for result in program(*pair)]

    generator = torch.Generator().manual_seed(0)
    theirs = [torch.randint(-9, 10, shape, generator=generator).float() for _ in 2 * [*seeds]]
    ours = [tensor.clone() for tensor in theirs]
    native = compile_natively(programs, list(map(torch.zeros_like, ours)))
    if native._choice is not None:
        native._choice.uses_threads = True
    return [*native(ours), *ours], [*programs(*theirs), *theirs]


def test_random_programs_give_torchs_results_and_leave_their_arguments_as_it_does():
    torch.testing.assert_close(*run_both_ways(range(30)), rtol=0, atol=0)


def program_on_rows(seed, *arguments):
    """Most steps keep the rows [12, 12] apart, but some mix, shift or overwrite them."""
    draw = random.Random(seed)
    values = list(arguments)
    for _ in range(12):
        left, right = (draw.choice(values[-3:]) for _ in range(2))
        choices = (right.abs() % 12).long()
        steps = [
            lambda x, y, _: x @ y,
            lambda x, y, _: x.t() @ y,
            lambda x, y, _: x - y.sum(1, keepdim=True),
            lambda x, y, _: x - y.amax(0),
            lambda x, y, _: x * y.t(),
            lambda x, y, _: x + torch.cat([y[1:], y[:1]]),
            lambda x, y, _: torch.stack([x, y]).amin(0) + torch.cat([x, y], 1)[:, 5:17],
            lambda x, y, _: x * 2 + torch.arange(12)[:, None],
            lambda x, _, index: x.gather(draw.randrange(2), index),
            lambda x, y, index: x.scatter_add(draw.randrange(2), index, y),
            lambda x, y, _: x.add_(y + 1),
            lambda x, y, _: (x[1:].copy_(y[:-1] * 2), x)[1],
        ]
        values.append(draw.choice(steps)(left, right, choices).clamp(-9, 9))
    return values[-2:]


@pytest.fixture
def groups(monkeypatch):
    """Has even tiny tensors cut into chunks, and lists the groups of steps that are made."""
    for name, size in (("_LEAST_SIZE", 12), ("_CHUNK_FOR_PRODUCTS", 24), ("_CHUNK_FOR_LOOPS", 36)):
        monkeypatch.setattr(chunks, name, size)
    monkeypatch.setattr(chunks, "_LEAST_ROWS", 1)
    made = []
    finished = chunks._Group.finished
    monkeypatch.setattr(chunks._Group, "finished", lambda *x: made.append(x[0]) or finished(*x))
    return made


@pytest.mark.parametrize(("kind", "shape"), [(program, SHAPE), (program_on_rows, (12, 12))])
def test_random_programs_give_the_same_in_chunks_on_threads(groups, kind, shape):
    with using_threads(2):
        torch.testing.assert_close(*run_both_ways(range(16), kind, shape), rtol=0, atol=0)
    assert len(groups) > 5


def test_a_large_batchs_gradients_are_torchs_and_threads_change_no_bit():
    def gradients(x, first, second):
        weights = [each.detach().requires_grad_() for each in (first, second)]
        hidden = torch.nn.functional.layer_norm((x @ weights[0]).tanh(), [64])
        return torch.autograd.grad((hidden @ weights[1]).square().mean(), weights)

    generator = torch.Generator().manual_seed(0)
    arguments = [torch.randn(x, generator=generator) for x in ((3000, 18), (18, 64), (64, 5))]
    native = compile_natively(gradients, arguments)
    assert native._arena.numel() < 3 * 3000 * 64 * 4  # whole, its activations would take more
    first = native(arguments)
    torch.testing.assert_close(first, list(gradients(*arguments)), rtol=1e-4, atol=1e-4)
    native._choice.uses_threads = True
    with using_threads(3):
        assert all(map(torch.equal, first, native(arguments)))

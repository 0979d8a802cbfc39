"""Random programs of views, arithmetic and changes in place, which fusion must not alter."""

import random

import torch

from touchline.parts.optimise.drivers.native import compile_natively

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


def run_both_ways(seeds):
    def programs(*tensors):
        pairs = zip(seeds, tensors[::2], tensors[1::2], strict=True)
        return [result for pair in pairs for result in program(*pair)]

    generator = torch.Generator().manual_seed(0)
    theirs = [torch.randint(-9, 10, SHAPE, generator=generator).float() for _ in 2 * [*seeds]]
    ours = [tensor.clone() for tensor in theirs]
    native = compile_natively(programs, list(map(torch.zeros_like, ours)))
    return [*native(ours), *ours], [*programs(*theirs), *theirs]


def test_random_programs_give_torchs_results_and_leave_their_arguments_as_it_does():
    torch.testing.assert_close(*run_both_ways(range(30)), rtol=0, atol=0)

"""Each operation as native code, against torch. The cases of a group share one build."""

import math
from functools import cache

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from touchline.parts.optimise.drivers.native import compile_natively, library

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 1e-40, 1e-20, -1e30, 3e38, math.inf, -math.inf, math.nan]


class Inputs(dict):
    __getattr__ = dict.__getitem__


def inputs(seed):
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator)

    def whole(low, high, *shape):
        return torch.randint(low, high, shape, generator=generator)

    holes = normal(7, 37)
    holes[1, 3] = holes[1, 35] = holes[5, 36] = math.nan
    holes[2, 20] = math.inf
    holes[3, :] = -math.inf
    return Inputs(
        x=normal(7, 37),
        y=normal(7, 37),
        turned=normal(37, 7).t(),
        cube=normal(3, 5, 18),
        row=normal(37),
        column=normal(7, 1),
        one=normal(),
        long=normal(2, 300),
        holes=holes,
        ties=whole(-2, 3, 7, 37).float(),
        special=torch.tensor(SPECIAL),
        double=normal(7, 37).double(),
        ints=whole(-9, 10, 7, 37),
        small=whole(0, 256, 7, 37).byte(),
        mask=normal(7, 37) > 0,
        rows=whole(0, 7, 11),
        picks=whole(0, 37, 7, 4),
    )


def gradient(function, name="x"):
    """The function's value, and the gradient of a sum of it with unequal weights."""

    def case(t):
        leaf = t[name].detach().requires_grad_()
        value = function(leaf, t)
        weights = torch.arange(value.numel()).view(value.shape) % 5 - 1.5
        return value, *torch.autograd.grad((value * weights).sum(), leaf)

    return case


def changed_through_a_view(t):
    copy = t.x * 2
    before = copy + 1
    copy[2:4, ::3].mul_(t.one).add_(1)
    copy.t()[5].zero_()
    return before, copy


def changed_after_it_was_read(t):
    square = t.x[:, :7].clone()
    turned = square.t() * 2
    square[1:] += turned[1:]
    shifted = square[:-1] + 1
    square[1:] = shifted
    return square


def changed_as_a_whole(t):
    copy = t.x + 1
    view = copy[3]
    before = view * 2
    copy.sigmoid_().clamp_(min=0.6).masked_fill_(t.mask, 3).addcmul_(t.y, t.y, value=0.5)
    return before, view


def squared_again_and_again(t):
    value = t.x.sigmoid()
    for _ in range(30):
        value = value * value * 0.5 + 0.25
    return value


def gru(x, t):
    weights = (t.long.view(-1)[:444].view(12, 37), t.y[:4, :12].t(), t.row[:12], t.row[12:24])
    return torch.gru_cell(x, t.y[:, :4], *weights)


UNARY = "neg abs sign reciprocal relu sigmoid exp expm1 log log1p tanh sqrt rsqrt square floor ceil"
UNARY += " trunc round sin cos tan asin acos atan sinh cosh asinh acosh atanh erf erfc log2 log10"
UNARY += " exp2 lgamma isnan isinf isfinite nan_to_num logical_not"
BINARY = "add sub mul div maximum minimum eq ne lt le gt ge logical_and logical_or logical_xor"
BINARY += " atan2 pow"
ACTIVATIONS = "Tanh ReLU ELU SELU CELU GELU SiLU Mish LeakyReLU Softplus Softsign Hardtanh ReLU6"
ACTIVATIONS += " Sigmoid LogSigmoid Hardswish Hardsigmoid Tanhshrink Hardshrink Softshrink"

GROUPS = {
    "special values": {
        **{name: lambda t, name=name: getattr(torch, name)(t.special) for name in UNARY.split()},
        **{
            name: lambda t, name=name: getattr(torch, name)(t.special[:, None], t.special)
            for name in BINARY.split()
        },
        "powers": lambda t: [t.special**power for power in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.7)],
        "clamp": lambda t: (t.special.clamp(-1, 2), t.special.clamp(max=t.special[:, None])),
        "times zero": lambda t: t.special * 0,
        "hidden by where": lambda t: torch.where(t.special.isfinite(), t.special, 7),
        "sum": lambda t: (t.holes.sum(0), t.holes.sum(1), t.holes.norm()),
        "amax": lambda t: (t.holes.amax(0), t.holes.amax(1), t.holes.amin(1), t.holes.max()),
        "argmax": lambda t: (t.holes.argmax(1), t.holes.argmin(0), *t.holes.min(1)),
        "softmax": lambda t: (t.holes.log_softmax(1), t.holes.softmax(1), t.holes.logsumexp(1)),
        "sort": lambda t: (
            *t.holes.sort(stable=True),
            *t.special.sort(stable=True, descending=True),
        ),
        "product": lambda t: (t.holes @ t.y.t(), t.holes.t() @ t.y),
        "cumsum": lambda t: t.holes.cumsum(1),
    },
    "types and layouts": {
        "broadcast": lambda t: t.x * t.row + t.column - t.one,
        "strides": lambda t: t.turned[1::2, 3:30:4] - t.x[:3, :7],
        "permuted": lambda t: (t.cube.permute(2, 0, 1) + 1).flatten(1).exp(),
        "regrouped": lambda t: (t.cube + t.row[:18]).view(9, 30)[2:, 5:25] * 2,
        "diagonal": lambda t: (t.x + t.row).diagonal(2) + t.x.unfold(1, 5, 3).sum((1, 2)),
        "alpha": lambda t: (t.x.add(t.y, alpha=0.3), t.x.sub(2, alpha=3), 1 - t.x, 2 / t.x),
        "lerp": lambda t: (t.x.lerp(t.y, 0.1), t.x.lerp(t.y, 0.9), t.x.lerp(t.y, t.column)),
        "doubles": lambda t: ((t.double * 0.1 + t.x).exp().sum(1), t.double.tanh().float()),
        "integers": lambda t: (t.ints * 3 - 1, t.ints.abs(), t.ints / 2, t.ints.clamp(-2, 2.5)),
        "remainders": lambda t: (t.ints % 4, t.ints // 4, t.x % -0.7, t.x // 0.3),
        "truncated": lambda t: (t.ints.fmod(4), t.ints.div(4, rounding_mode="trunc"), t.x.fmod(1)),
        "bytes": lambda t: (t.small + t.small, t.small / 255, 3 - t.small, ~t.small, t.small.sum()),
        "truth": lambda t: (t.mask + (t.x > 0), ~t.mask & (t.y < 0), t.mask * t.x, t.mask.sum(1)),
        "casts": lambda t: ((t.x * 5).long(), t.ties.bool(), t.ints.bool().float(), t.ints.int()),
        "mixed comparison": lambda t: (t.ints > 0.5, t.ints == t.ties, t.x < t.double),
        "made": lambda t: (torch.full((3,), 2.5), torch.ones(2, 2), t.ints.new_full((2,), -3)),
        "ranges": lambda t: (torch.arange(9, -4, -3), torch.arange(0.5, 2, 0.25), torch.eye(3)),
        "linspace": lambda t: torch.linspace(-10, 10, 51),
        "cat": lambda t: (torch.cat([t.x, t.column, t.ints], 1), torch.cat([t.x[:0], t.turned])),
        "stack": lambda t: torch.stack([t.x, t.turned], -1),
        "repeat": lambda t: (t.column.repeat(2, 1, 3), t.row.repeat_interleave(2)),
        "flip and roll": lambda t: (t.x.flip(0, 1), t.x.roll(3, 1)),
        "triangles": lambda t: (t.x.tril(), t.x.triu(2)),
        "pad": lambda t: (F.pad(t.x, (1, 2), value=4.0), F.pad(t.cube, (-2, 3, 0, -1))),
        "empty": lambda t: (t.x[:0] + 1, t.x[:, :0].sum(1), t.x[:, :0] @ t.y[:0]),
        "an argument itself": lambda t: (t.turned, t.one),
        "changed through a view": changed_through_a_view,
        "changed after it was read": changed_after_it_was_read,
        "changed as a whole": changed_as_a_whole,
        "a long chain": squared_again_and_again,
    },
    "reductions and indices": {
        "sum": lambda t: [t.cube.sum(dims) for dims in (0, 1, -1, (0, 2), (1, 2), None)],
        "kept": lambda t: (t.turned.sum(1, keepdim=True), t.cube.mean((0, 1), keepdim=True)),
        "short": lambda t: (t.x[:, :2].sum(1), t.x[:3].amax(0), t.column.sum(1), t.one.sum()),
        "expanded": lambda t: t.column.expand(7, 20).sum(1),
        "spread": lambda t: (t.x.var(1), t.x.std(), t.x.var(0, correction=0), *torch.std_mean(t.x)),
        "norms": lambda t: [t.x.norm(order, 1) for order in (0, 1, 2, 3, math.inf)],
        "first of ties": lambda t: (t.ties.argmax(1), t.ties.argmin(), *t.ties.max(0, True)),
        "of integers": lambda t: (t.ints.amax(1), t.ints.min(), t.ints.argmax(-1), t.small.amin(1)),
        "any and all": lambda t: ((t.x > 2).any(1), (t.x > -1).all(0), t.mask.any(), t.mask.all()),
        "cumsum": lambda t: (t.cube.cumsum(1), t.mask.cumsum(-1)),
        "sort": lambda t: (*t.ties.sort(stable=True), *t.cube.sort(1, descending=True)),
        "long sort": lambda t: (*t.long.round().sort(stable=True), *t.long.sort(descending=True)),
        "topk": lambda t: (*t.x.topk(3), *t.x.topk(2, 0, largest=False)),
        "index_select": lambda t: (
            t.turned.index_select(0, t.rows),
            t.mask.index_select(1, t.rows),
        ),
        "gather": lambda t: (t.x.gather(1, t.picks), t.turned.gather(-1, t.picks[:3, ::2])),
        "scatter": lambda t: (t.x.scatter(1, t.picks, 2.0), t.x.scatter_add(1, t.picks, t.y)),
        "index": lambda t: (t.x[t.rows], t.x[:, t.picks - 37], t.x[t.rows[:4], t.picks.int()]),
        "indices apart": lambda t: (t.cube[t.rows % 3, :, t.rows], t.cube[:, t.rows % 5, t.rows]),
        "index_put": lambda t: t.x.index_put((t.rows,), t.row, accumulate=True),
        "one_hot": lambda t: F.one_hot(t.rows, 7),
        "vectors": lambda t: (t.x @ t.row, t.row @ t.row, torch.outer(t.row, t.row)),
        "addmm": lambda t: torch.addmm(t.column, t.x, t.y.t(), beta=0.5, alpha=2),
        "einsum": lambda t: torch.einsum("abc,adc->abd", t.cube, t.cube),
    },
    "gradients of layers": {
        **{
            name: gradient(lambda x, t, name=name: getattr(nn, name)()(3 * x))
            for name in ACTIVATIONS.split()
        },
        "linear": gradient(lambda x, t: F.linear(t.y, x, t.column[:, 0]).tanh() @ x),
        "layer_norm": gradient(lambda x, t: F.layer_norm(x, [37], x[0], x[1])),
        "bare layer_norm": gradient(lambda x, t: F.layer_norm(x, [5, 18]), "cube"),
        "softmax": gradient(lambda x, t: x.softmax(0) + x.log_softmax(1)),
        "normalize": gradient(lambda x, t: F.normalize(x)),
        "embedding": gradient(lambda x, t: F.embedding(t.rows, x)),
        "gru": gradient(gru),
    },
    "gradients of losses": {
        "mse": gradient(lambda x, t: F.mse_loss(x, t.y) + F.l1_loss(x, t.y)),
        "huber": gradient(lambda x, t: F.huber_loss(x, t.y) + F.smooth_l1_loss(x, t.y, beta=0.5)),
        "huber by row": gradient(lambda x, t: F.huber_loss(t.y, x, reduction="none", delta=0.4)),
        "cross_entropy": gradient(lambda x, t: F.cross_entropy(x, t.picks[:, 0])),
        "binary": gradient(lambda x, t: F.binary_cross_entropy_with_logits(x, t.mask.float())),
        "kl": gradient(lambda x, t: F.kl_div(x, t.y.softmax(1), reduction="batchmean")),
        "cosine": gradient(lambda x, t: F.cosine_similarity(x, t.y)),
        "logsumexp": gradient(lambda x, t: x.logsumexp(1)),
        "ties": gradient(lambda x, t: x.amin(0) + x.max(0).values + x.minimum(-x)[0], "ties"),
        "clamp": gradient(lambda x, t: x.clamp(-1, 1) + x.abs(), "ties"),
        "slices": gradient(lambda x, t: torch.cat([x[1, 2:20:3], x[:, 0], x.split(5, 1)[2][0]])),
        "gather": gradient(lambda x, t: x.gather(1, t.picks)),
        "index": gradient(lambda x, t: x[torch.arange(7), t.picks[:, 0]]),
        "index_select": gradient(lambda x, t: x.index_select(0, t.rows)),
        "sort": gradient(lambda x, t: x.sort().values[:, :30].cumsum(1)),
        "diagonal": gradient(lambda x, t: x.diagonal(1)),
        "std": gradient(lambda x, t: (x - x.mean()) / x.std()),
    },
}


def as_list(result):
    return [result] if isinstance(result, torch.Tensor) else list(result)


@cache
def native_results(group):
    """The group is compiled on one set of numbers, and run on another."""
    owners = []

    def all_cases(*tensors):
        given = Inputs(zip(inputs_seen, tensors, strict=True))
        results = {name: as_list(case(given)) for name, case in GROUPS[group].items()}
        owners.extend(name for name, each in results.items() for _ in each)
        return [tensor for each in results.values() for tensor in each]

    inputs_seen = inputs(0)
    results = compile_natively(all_cases, list(inputs_seen.values()))(list(inputs(1).values()))
    return list(zip(owners, results, strict=True))


@pytest.mark.parametrize(
    ("group", "name"), [(group, name) for group, cases in GROUPS.items() for name in cases]
)
def test_an_operation_gives_what_torch_does(group, name):
    got = [tensor for owner, tensor in native_results(group) if owner == name]
    expected = as_list(GROUPS[group][name](inputs(1)))
    torch.testing.assert_close(got, expected, rtol=2e-5, atol=1e-5, equal_nan=True)


def test_our_own_functions_are_right_to_a_few_units_in_the_last_place():
    functions = (torch.exp, torch.expm1, torch.log, torch.log1p, torch.tanh)
    sizes = torch.cat([torch.logspace(-44, 38.5, 20_000), torch.linspace(0, 90, 20_000)])
    numbers = torch.cat([sizes, -sizes])
    native = compile_natively(lambda x: [function(x) for function in functions], [numbers])
    for function, got in zip(functions, native([numbers]), strict=True):
        exact = function(numbers.double()).float()
        torch.testing.assert_close(got, exact, rtol=4 * 2**-23, atol=2e-38, equal_nan=True)


@pytest.mark.parametrize("without", [None, "-mno-avx512f", "-mno-avx"])
def test_products_of_all_sizes_and_layouts_are_exact_on_small_whole_numbers(without, monkeypatch):
    if without:  # narrower vectors have other tiles
        monkeypatch.setitem(library._FLAGS_FOR_MACHINE, "x86_64", ("-march=native", without))
    generator = torch.Generator().manual_seed(0)
    sides = torch.tensor([1, 2, 5, 6, 7, 15, 16, 17, 32, 48, 63, 64, 65, 100, 256, 257, 530])
    sizes = sides[torch.randint(len(sides), (60, 3), generator=generator)].tolist()
    pool = torch.randint(-4, 5, (2, 1060, 1060), generator=generator).float()

    def products(pool):
        def matrix(layout, rows, columns):
            plain = pool[0, 1:, 3:]
            views = (plain, plain.t(), pool[1, ::2, ::2], plain[:1].expand(530, -1))
            return views[layout % 4][:rows, :columns]

        flat = [matrix(i, m, k) @ matrix(i // 4, k, n) for i, (m, n, k) in enumerate(sizes)]
        return [*flat, pool[:, :9, :70] @ pool[:, :33, :70].mT, pool[:, :40, :5] @ pool[:, :5, :3]]

    native = compile_natively(products, [torch.zeros_like(pool)])
    torch.testing.assert_close(native([pool]), products(pool), rtol=0, atol=0)

"""What a native function promises beyond its arithmetic: repeats, refusals and its cache."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

from touchline.parts.hardware import using_threads
from touchline.parts.optimise.drivers.native import (
    CannotCompile,
    compile_natively,
    compiler_version,
    huddle,
    library,
)
from touchline.parts.optimise.drivers.native.threads import ThreadChoice

OUTSIDE = torch.ones(3)


@pytest.fixture
def builds(monkeypatch):
    """The source of each function that is built from here on."""
    compile_natively(torch.neg, [torch.ones(1)])  # so that the runtime is in the cache
    sources = []
    build = library._build

    def spy(source, *rest):
        sources.append(source)
        build(source, *rest)

    monkeypatch.setattr(library, "_build", spy)
    return sources


def test_neither_alignment_nor_threads_change_a_bit():
    def function(x, weight):
        hidden = (x @ weight.t()).tanh()
        return hidden.t() @ x, hidden.sum(0), hidden.exp().sum(1), (x * x + 0.3).sum()

    def shifted(tensor, offset):
        return torch.empty(tensor.numel() + offset)[offset:].view(tensor.shape).copy_(tensor)

    generator = torch.Generator().manual_seed(0)
    arguments = [torch.randn(shape, generator=generator) for shape in ((301, 277), (150, 277))]
    native = compile_natively(function, arguments)
    first = native(arguments)
    for offset, threads in ((1, 1), (3, 2), (8, 3), (0, 5)):
        native._choice.uses_threads = True
        with using_threads(threads):
            again = native([shifted(argument, offset) for argument in arguments])
        assert all(map(torch.equal, first, again))


def test_threads_are_used_while_they_pay():
    choice = ThreadChoice()
    for threaded in (0.4, 9.0, 0.4):  # another program comes and goes; one thread always takes 1
        total = 0
        for _ in range(5000):
            seconds = threaded if choice.uses_threads else 1.0
            choice.note(seconds)
            total += seconds
        assert total < 5000 * min(threaded, 1) * 1.15


def cores_of_the_team():
    found = []
    huddle._in_a_team(lambda: found.append(len(os.sched_getaffinity(0))), 2)
    return sorted(found)


@pytest.mark.skipif(huddle._CORES < 2, reason="needs two cores, and Linux")
def test_threads_that_huddle_give_the_same_bits_and_get_their_cores_back():
    x = torch.randn(600, 300, generator=torch.Generator().manual_seed(0))
    cores = len(os.sched_getaffinity(0))
    with using_threads(2):
        apart = x.sum(), x.t() @ x
        huddle.huddle()
        try:
            assert cores_of_the_team() == [1, cores]
            assert all(map(torch.equal, apart, (x.sum(), x.t() @ x)))
        finally:
            huddle.disperse()
        assert cores_of_the_team() == [cores, cores]
    assert "idle crowd" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.skipif(huddle._CORES < 2, reason="needs two cores, and Linux")
def test_an_eager_run_tries_huddling_and_leaves_no_thread_bound(train, monkeypatch):
    moves = []
    move_team = huddle._move_team
    monkeypatch.setattr(huddle, "_move_team", lambda cores: moves.append(cores) or move_team(cores))
    monkeypatch.setattr(ThreadChoice, "note", lambda *_: None)  # as if threads never paid
    train(compile="off", num_threads=2, n_timesteps=64, n_epochs=1)
    assert (len(moves[0]), moves[-1]) == (1, os.sched_getaffinity(0))


def test_arguments_are_changed_by_a_call_and_not_by_compiling_whatever_their_strides():
    def function(total, amount):
        before = total * 1
        total.add_(amount)
        return before

    total = torch.zeros(2, 3)
    amount = torch.arange(6.0).view(2, 3)
    native = compile_natively(function, [total, amount])
    assert not total.any()
    results = [native([total, amount])[0] for _ in range(2)]
    assert [each.sum() for each in (*results, total)] == [0, 15, 30]
    spaced = torch.zeros(2, 6)
    native([spaced[:, ::2], amount.t().contiguous().t()])
    assert spaced.tolist() == [[0, 0, 1, 0, 2, 0], [3, 0, 4, 0, 5, 0]]
    for wrong in (amount[:1], amount.double()):
        with pytest.raises(CannotCompile, match="shape or type"):
            native([total, wrong])


def test_an_index_out_of_range_is_an_error_before_anything_is_changed():
    def function(x, selected, gathered, scattered, indexed, put):
        total = x.index_select(0, selected) + x.gather(0, gathered) + x[indexed]
        x.add_(x.scatter(0, scattered, 1.0) + x.index_put((put,), total))
        return total

    x = torch.ones(4)
    fine = [torch.tensor([0, 3]) for _ in range(5)]
    native = compile_natively(function, [x, *fine])
    for place, lowest in enumerate([0, 0, 0, -4, -4]):
        for wrong in (4, lowest - 1, 2**40):
            with pytest.raises(IndexError):
                native([x, *fine[:place], torch.tensor([0, wrong]), *fine[place + 1 :]])
    assert x.tolist() == [1, 1, 1, 1]
    assert native([x, *fine])[0].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x + torch.randn_like(x), "draws random numbers"),
        (lambda x: x + OUTSIDE, "not one of its weights"),
        (lambda x: x + torch.tensor(2.0), "not one of its weights"),
        (lambda x: x * x.tolist()[0], "reads a tensor's value"),
        (lambda x: x * float(x.numpy().sum()), "reads a tensor's value"),
        (lambda x: x if x.sum() > 0 else -x, "reads a tensor's value"),
        (lambda x: x[x > 0], "depends on the data"),
        (lambda x: torch.conv1d(x[None], x[None, None]), "operation convolution is not"),
        (lambda x: x.digamma(), "operation digamma is not"),
        (lambda x: x.bfloat16() * 2, "bfloat16"),
        (lambda x: x.view(torch.int32) + 1, "int32"),
        (lambda x: x.long() % x.long(), "positive constant"),
        (lambda x: x.view(2), "RuntimeError: shape"),
    ],
)
def test_what_cannot_be_compiled_is_refused_in_one_line(function, reason):
    state = torch.get_rng_state()
    with pytest.raises(CannotCompile, match=reason) as caught:
        compile_natively(function, [torch.ones(3)])
    assert "\n" not in str(caught.value)
    assert torch.equal(torch.get_rng_state(), state)


def test_other_numbers_need_no_build_and_nothing_of_the_users_is_in_the_source(builds):
    x = torch.arange(23.0)
    for scale, limit in ((1234.5, 3), (0, 0.25), (7, 7)):

        def secret_name(secret_argument, scale=scale, limit=limit):
            return secret_argument.clamp(max=limit) * scale

        assert torch.equal(compile_natively(secret_name, [x])([x])[0], secret_name(x))
    (source,) = builds
    assert "secret" not in source
    assert "1234" not in source


def test_a_chain_of_operations_and_its_sum_are_one_loop(builds):
    compile_natively(lambda x: ((x * 2 + 1).exp().t() - 3).square().sum(), [torch.ones(19, 21)])
    (source,) = builds
    assert source.count("LOOP loop") == 3  # the others clear the total and return it


def test_a_damaged_entry_is_built_again_and_harms_no_loaded_function(builds):
    x = torch.arange(29.0)
    before = set(library.cache_folder().iterdir())
    first = compile_natively(torch.square, [x])
    (entry,) = set(library.cache_folder().iterdir()) - before
    whole = entry.read_bytes()
    for damaged in (b"", whole[:5000], whole[:-1] + bytes([whole[-1] ^ 1])):
        entry.write_bytes(damaged)
        assert torch.equal(compile_natively(torch.square, [x])([x])[0], x * x)
    compile_natively(torch.square, [x])
    assert len(builds) == 4
    assert torch.equal(first([x])[0], x * x)


def test_the_compiler_is_the_one_in_the_environment(monkeypatch):
    script = Path("grumpy").absolute()
    script.write_text("#!/bin/sh\necho Grumpy 1.0\necho note >&2\necho 'error: no' >&2\nexit 1\n")
    script.chmod(0o755)
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("CC", str(script))
    assert compiler_version().endswith("Grumpy 1.0")
    with pytest.raises(CannotCompile, match=r"^grumpy failed: error: no$"):
        compile_natively(torch.neg, [torch.ones(1)])
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert compiler_version() == "missing"


@pytest.mark.slow
def test_torchs_own_compiler_is_not_imported():
    program = """
import sys, torch, touchline
from touchline.parts.optimise.drivers.native import compile_natively
def step(x):
    x.requires_grad_()
    return torch.autograd.grad(torch.layer_norm(x, [4]).log_softmax(1).abs().sum(), x)
compile_natively(step, [torch.ones(2, 4)])
assert "sympy" not in sys.modules
options = {"compile": "on", "device": "cpu", "eval_freq": 0, "verbose": 0, "save_freq": 100}
touchline.train("ppo", "CartPole-v1", n_timesteps=256, **options)
print([name for name in ("torch._dynamo", "torch._inductor") if name in sys.modules])
"""
    answer = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert answer.stdout == "[]\n", answer.stderr

"""Compiles a function of tensors ahead of time with AOTInductor, and caches the result on disk.

Unlike with `torch.compile`, a cached step loads in milliseconds, and a call checks no guards.
"""

import hashlib
import logging
import os
import platform
import shutil
import subprocess
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

Native = Callable[[list[Tensor]], list[Tensor]]

logger = logging.getLogger("touchline")

_OPTIONS = {
    "cpp.use_decompose_tanh": True,  # through exp, which is several times quicker
    "aot_inductor.precompile_headers": False,  # costs more than it saves for one file
    "aot_inductor.compile_wrapper_opt_level": "O0",
    "pattern_matcher": False,  # it would undo `_affine`
    "cpp.vec_isa_ok": True,  # else a test program is built for each of the CPU's instruction sets
}
_THIN = 4
_this_thread = threading.local()


class CannotCompile(Exception):
    """An update cannot be compiled. The text is the reason, in a few words."""


def find_compiler() -> str | None:
    return shutil.which(
        os.environ.get("CXX", "clang++" if platform.system() == "Darwin" else "g++")
    )


def compiler_version() -> str:
    compiler = find_compiler()
    return "missing" if compiler is None else _version_of(compiler)


@cache
def _version_of(compiler: str) -> str:
    try:
        answer = subprocess.run([compiler, "--version"], capture_output=True, check=False)
    except OSError:
        return "broken"
    return answer.stdout.decode(errors="replace").partition("\n")[0] or "unknown"


def seconds_compiling() -> float:
    """Return the time that this thread has spent on tracing, building and loading steps."""
    return getattr(_this_thread, "seconds", 0.0)


def cache_folder() -> Path:
    return Path(os.environ.get("TOUCHLINE_CACHE") or Path.home() / ".cache" / "touchline")


def compile_natively(function: Callable[..., Any], arguments: list[Tensor]) -> Native:
    """Compile `function` for contiguous arguments of these shapes.

    The function may change its arguments in place. This call does not change them.
    """
    if find_compiler() is None:
        raise CannotCompile("there is no C++ compiler (see `touchline doctor`)")
    started = time.monotonic()
    try:
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.simplefilter("ignore")  # torch's own deprecations
            examples = tuple(argument.clone() for argument in arguments)
            graph = _trace(function, examples)
            package = cache_folder() / f"step-{_fingerprint(graph, examples)}.pt2"
            with suppress(OSError, RuntimeError):  # a damaged or unreadable one is built again
                if package.exists():
                    return _load(package)
            logger.info(
                "Compiling the update. Later runs with these settings will find it in %s.",
                package.parent,
            )
            with tempfile.TemporaryDirectory() as folder:
                built = Path(folder) / package.name
                _build(graph, examples, built)
                _add_to_cache(built, package)
                return _load(built)
    except CannotCompile:
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        raise CannotCompile(f"{type(error).__name__}: {first_line}") from error
    finally:
        _this_thread.seconds = seconds_compiling() + time.monotonic() - started


def _load(package: Path) -> Native:
    # The public loader wraps this one, and spends longer on the arguments than a small step takes.
    return torch._C._aoti.AOTIModelPackageLoader(str(package), "model", True, 1, -1).run


def _trace(function: Callable[..., Any], examples: tuple[Tensor, ...]) -> torch.fx.GraphModule:
    from torch.fx.experimental.proxy_tensor import make_fx

    aten = torch.ops.aten
    products = {aten.mm.default: _thin_product, aten.bmm.default: _thin_product}
    graph = make_fx(
        function, products | {aten.addmm.default: _affine, aten.baddbmm.default: _affine}
    )(*examples)
    for node in graph.graph.nodes:
        if node.op == "get_attr":  # its value would be baked in, unseen by the fingerprint
            raise CannotCompile("the network uses a tensor that is not one of its weights")
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            raise CannotCompile("the network draws random numbers")
    return graph


def _thin_product(left: Tensor, right: Tensor) -> Any:
    """Write a product with a very short side, at which BLAS is slow, as arithmetic that fuses."""
    if min(*left.shape[-2:], right.shape[-1]) > _THIN:
        return NotImplemented
    if left.shape[-1] <= _THIN:
        # Copied once, so that its rows can be read as vectors. `contiguous` would be elided.
        if right.stride(-1) > 1:
            right = torch.stack(right.unbind(-2), -2)
        return sum(
            left[..., index, None] * right[..., None, index, :] for index in range(left.shape[-1])
        )
    return (left[..., None] * right[..., None, :, :]).sum(-2)


def _affine(bias: Tensor, left: Tensor, right: Tensor, **scales: float) -> Any:
    """Add the bias along with the activation. BLAS would first copy it into every row."""
    return NotImplemented if scales else left @ right + bias


def _fingerprint(graph: torch.fx.GraphModule, examples: tuple[Tensor, ...]) -> str:
    """Hash the traced operations themselves, so that a changed loss never meets stale code."""
    machine = platform.platform(), dict(torch.cpu.get_capabilities()), torch.get_num_threads()
    shapes = [(example.shape, example.stride(), example.dtype) for example in examples]
    return hashlib.sha256(
        repr((graph.code, shapes, _OPTIONS, torch.__version__, machine)).encode()
    ).hexdigest()[:32]


def _build(graph: torch.fx.GraphModule, examples: tuple[Tensor, ...], package: Path) -> None:
    from torch._inductor import aoti_compile_and_package

    program = torch.export.export(graph, examples)
    aoti_compile_and_package(program, package_path=str(package), inductor_configs=dict(_OPTIONS))


def _add_to_cache(built: Path, package: Path) -> None:
    """The cache only saves time, so the state of its disk must not decide how a run trains."""
    try:
        package.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=package.parent) as folder:
            shutil.copyfile(built, Path(folder) / package.name).replace(package)
    except OSError as error:
        logger.warning(
            "The compiled update cannot be kept in %s: %s.", package.parent, error.strerror
        )

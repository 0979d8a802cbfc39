"""Builds C source into a library with the system's compiler, and keeps the result on disk."""

import ctypes
import hashlib
import logging
import os
import platform
import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

from touchline.parts.optimise.drivers.native.program import CannotCompile

# Raise it with any change to the generated code that alters a result's last bits.
_GENERATOR_VERSION = 2
# None of these lets the compiler reorder arithmetic, or assume that numbers are finite.
_FLAGS = ("-std=gnu11", "-O2", "-ftree-vectorize", "-fno-math-errno", "-fno-trapping-math")
_FLAGS_FOR_MACHINE = {
    "x86_64": ("-march=native", "-mprefer-vector-width=512"),
    "aarch64": ("-mcpu=native",),
}
_DIGEST_BYTES = 32

logger = logging.getLogger("touchline")


def wanted_compiler() -> str:
    """Return the compiler's name. One for C++ serves as well, since it is told that this is C."""
    return os.environ.get("CXX") or os.environ.get("CC") or "cc"


def find_compiler() -> str | None:
    """Return the compiler's path, or None if it is not installed."""
    return shutil.which(wanted_compiler())


def compiler_version() -> str:
    """Name what turns a trace into machine code, on which a result's last bits depend."""
    compiler = find_compiler()
    if compiler is None:
        return "missing"
    return f"Touchline's generator {_GENERATOR_VERSION} with {_version_of(compiler)}"


@cache
def _version_of(compiler: str) -> str:
    try:
        answer = subprocess.run([compiler, "--version"], capture_output=True, check=False)
    except OSError:
        return "broken"
    return answer.stdout.decode(errors="replace").partition("\n")[0] or "unknown"


def cache_folder() -> Path:
    """Return the folder in which built libraries are kept."""
    return Path(os.environ.get("TOUCHLINE_CACHE") or Path.home() / ".cache" / "touchline")


def load_library(kind: str, source: str, *own_flags: str) -> ctypes.CDLL:
    """Load the library of this source from the cache, or build it."""
    flags = [*_FLAGS, *_FLAGS_FOR_MACHINE.get(platform.machine(), ()), *own_flags]
    machine = platform.platform(), dict(torch.cpu.get_capabilities())
    key = hashlib.sha256(repr((source, flags, compiler_version(), machine)).encode()).hexdigest()
    entry = cache_folder() / f"{kind}-{key[:32]}.bin"
    # A private copy is loaded, as a change to a loaded file would crash the process.
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "library.so"
        if content := _read_entry(entry):
            library.write_bytes(content)
        else:
            _build(source, flags, library)
            _write_entry(entry, library.read_bytes())
        return ctypes.CDLL(str(library))


def _build(source: str, flags: list[str], library: Path) -> None:
    compiler = find_compiler() or wanted_compiler()
    command = [compiler, *flags, "-shared", "-fPIC", "-x", "c", "-", "-o", str(library), "-lm"]
    answer = subprocess.run(command, input=source.encode(), capture_output=True, check=False)
    if answer.returncode:
        lines = answer.stderr.decode(errors="replace").splitlines()
        errors = [line for line in lines if "error" in line] or lines or ["it gave no reason"]
        raise CannotCompile(f"{Path(compiler).name} failed: {errors[0]}")


def _read_entry(entry: Path) -> bytes | None:
    """An entry is a digest and then a library. Loading a damaged one could crash the process."""
    with suppress(OSError):
        stored = entry.read_bytes()
        content = stored[_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() == stored[:_DIGEST_BYTES]:
            return content
    return None


def _write_entry(entry: Path, content: bytes) -> None:
    """The cache only saves time, so the state of its disk must not decide how a run trains."""
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
            draft = Path(folder) / entry.name
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(entry)
    except OSError as error:
        logger.warning("Compiled code cannot be kept in %s: %s.", entry.parent, error.strerror)

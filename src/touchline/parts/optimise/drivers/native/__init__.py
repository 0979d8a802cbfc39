"""Runs a function of tensors as native code, by way of C.

- `tracing` runs the function once, and sees each of torch's operations.
- `decompositions` writes operations in terms of a few primitives.
- `primitives` adds those to a `recording`, as the loops and calls of a `program`.
- `fusion` merges loops, and `chunks` cuts large ones to fit the cache.
- `source` writes them as C, with elementwise.h. Products and sorting are in runtime.c.
- `library` builds that, and caches it.
- `function` calls it, with `threads` while they pay. `huddle` keeps torch's own from waiting.
- replay.c, which is handwritten, reads a batch from a replay's store.
"""

from touchline.parts.optimise.drivers.native.function import (
    NativeFunction,
    compile_natively,
    load_handwritten,
    seconds_compiling,
)
from touchline.parts.optimise.drivers.native.huddle import disperse
from touchline.parts.optimise.drivers.native.library import (
    cache_folder,
    compiler_version,
    find_compiler,
    wanted_compiler,
)
from touchline.parts.optimise.drivers.native.program import CannotCompile
from touchline.parts.optimise.drivers.native.threads import ThreadChoice
from touchline.parts.optimise.drivers.native.tracing import called_back

__all__ = [
    "CannotCompile",
    "NativeFunction",
    "ThreadChoice",
    "cache_folder",
    "called_back",
    "compile_natively",
    "compiler_version",
    "disperse",
    "find_compiler",
    "load_handwritten",
    "seconds_compiling",
    "wanted_compiler",
]

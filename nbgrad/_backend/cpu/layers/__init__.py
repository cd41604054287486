"""The hand-written loops of the layers. See `launch.prepare_jobs`.

Their modules import Numba, so a plan names its loop as text, and `loop` finds it.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable

# Of a convolution: the positions that are summed in registers together, those in a job of the
# outputs, and those in one pass for the gradient of the weight.
TILE, CHUNK, PANEL = 6, 96, 192
PATCHES = 48  # that Winograd's method transforms together
BLOCK = 96  # of attention: the queries in a tile, and the keys


@functools.cache
def vector_bytes() -> int:
    """The width of the vectors that the loops work on."""
    import llvmlite.binding as llvm

    return 64 if llvm.get_host_cpu_features().get("avx512f") else 32


def loop(name: str) -> Callable[..., None]:
    """The function that `name`, such as "softmax.forward", stands for."""
    module, function = name.split(".")
    found: Callable[..., None] = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    return found

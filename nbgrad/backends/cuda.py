"""Switches that let PyTorch trade precision for speed on a GPU. nbgrad always keeps precision."""

from importlib.util import find_spec
from types import SimpleNamespace

__all__ = ["is_built", "matmul"]

matmul = SimpleNamespace(allow_tf32=False)


def is_built() -> bool:
    """Return whether numba-cuda is installed, with or without a GPU."""
    return find_spec("numba_cuda") is not None

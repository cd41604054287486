"""The switches of PyTorch's libraries. nbgrad uses none of those, so setting one does nothing."""

from .._core.lookup import serve as _serve
from . import cuda, cudnn, mps

_serve(__name__)

__all__ = ["cuda", "cudnn", "mps"]

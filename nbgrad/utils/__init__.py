"""Utilities for training."""

from .._core.lookup import serve as _serve
from . import checkpoint
from ._torch_op import as_torch_op

_serve(__name__)

__all__ = ["as_torch_op", "checkpoint"]

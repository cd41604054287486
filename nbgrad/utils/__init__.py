"""Utilities for training."""

from . import checkpoint
from ._torch_op import as_torch_op

__all__ = ["as_torch_op", "checkpoint"]

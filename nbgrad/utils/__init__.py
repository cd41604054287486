"""Utilities for training."""

from ._torch_op import as_torch_op

__all__ = ["as_torch_op"]

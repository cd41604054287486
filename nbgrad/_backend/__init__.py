"""Kernels and memory. Nothing above this layer touches a buffer except through it."""

from __future__ import annotations

from typing import Any

from .._core.devices import device
from . import cpu


def backend_for(place: device) -> Any:
    """The module that serves a device. `cpu/__init__.py` lists what one provides."""
    return cpu

"""Kernels and memory. Nothing above this layer touches a buffer except through it."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from .._core.devices import CPU, device
from . import cpu


@functools.cache
def _cuda() -> Any:
    return importlib.import_module(".cuda", __name__)


def backend_for(place: device) -> Any:
    """The module that serves a device. `cpu/__init__.py` lists what one provides."""
    return cpu if place is CPU else _cuda()

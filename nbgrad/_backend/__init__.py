"""Kernels and memory. Nothing above this layer touches a buffer except through it."""

from __future__ import annotations

import functools
from typing import Any

from .._core.devices import CPU, device
from .._core.interrupts import import_whole
from . import cpu


@functools.cache
def _cuda() -> Any:
    return import_whole(f"{__name__}.cuda")


def backend_for(place: device) -> Any:
    """The module that serves a device. `cpu/__init__.py` lists what one provides."""
    return cpu if place is CPU else _cuda()

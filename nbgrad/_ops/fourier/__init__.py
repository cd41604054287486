"""Fourier transforms: `nbgrad.fft`, and the short-time transform."""

from . import short_time, transforms  # noqa: F401

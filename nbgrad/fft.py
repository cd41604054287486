"""Discrete Fourier transforms, as in `torch.fft`. They run on the CPU."""

from ._ops.publish import NAMESPACES as _NAMESPACES

globals().update(_NAMESPACES["fft"])
__all__ = sorted(_NAMESPACES["fft"])

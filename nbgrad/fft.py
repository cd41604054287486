"""Discrete Fourier transforms, as in `torch.fft`. They run on the CPU."""

from ._core.lookup import serve as _serve
from ._ops.publish import NAMESPACES as _NAMESPACES

globals().update(_NAMESPACES["fft"])
__all__ = sorted(_NAMESPACES["fft"])
_serve(__name__)

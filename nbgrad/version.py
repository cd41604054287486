"""nbgrad's version. It is not built against CUDA or ROCm, so those have none."""

from . import __version__

__all__ = ["__version__", "cuda", "debug", "hip"]

cuda = hip = None
debug = False

"""The compiler behind `@kernel`, which differentiates array loops.

`syntax` and `statements` read a function into the program of `ir`, by way of `emitter` and
`arrays`. `tangent` and `reverse` differentiate programs, `tuning` prepares their inner loops for
vector lanes, and `source` prints them for Numba. `execution` runs the result on NumPy arrays,
`functions` joins it to the graph, and `jitted` makes it callable from `@njit` code.
"""

from .entry import Kernel, kernel

__all__ = ["Kernel", "kernel"]

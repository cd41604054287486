"""The table of elementwise ops. Importing it fills `expr.OPS`.

A rule saves no value that PyTorch lets users overwrite, which is why some rules recompute a
result that they could have asked for.
"""

from . import activations, arithmetic, exponential, logic, parts, rounding, special, trigonometric

__all__ = [
    "activations",
    "arithmetic",
    "exponential",
    "logic",
    "parts",
    "rounding",
    "special",
    "trigonometric",
]

"""Differentiable sparse, banded and nonlinear solves, and functions for SciPy's solvers."""

from ._banded import solve_banded
from ._callables import Dynamics, Objective, Residuals
from ._implicit import ConvergenceError, fixed_point, root
from ._sparse import SparsePattern

__all__ = [
    "ConvergenceError",
    "Dynamics",
    "Objective",
    "Residuals",
    "SparsePattern",
    "fixed_point",
    "root",
    "solve_banded",
]

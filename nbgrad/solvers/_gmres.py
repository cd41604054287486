"""GMRES. SciPy's orthogonalises in a Python loop, which costs more than the products do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
_LONGEST, _ROUNDS = 500, 4


def _round(times: Callable[[Vector], Vector], b: Vector, tol: float) -> Any:
    size, most = np.linalg.norm(b), min(len(b), _LONGEST)
    basis, projected = np.empty((most + 1, len(b))), np.zeros((most + 1, most))
    basis[0], normal = b / size, np.ones(most + 1)  # `normal @ projected` is kept at zero
    for k in range(1, most + 1):
        w, column = times(basis[k - 1]), projected[:, k - 1]
        for _ in range(2):  # once is not enough to stay orthogonal
            parts = basis[:k] @ w
            w, column[:k] = w - parts @ basis[:k], column[:k] + parts
        column[k] = np.linalg.norm(w)
        if not np.isfinite(column[k]):
            return np.nan
        basis[k], normal[k] = w / column[k], -(normal[:k] @ column[:k]) / column[k]
        if not size / np.linalg.norm(normal[: k + 1]) > tol:  # that is the residual's norm
            break
    return np.linalg.lstsq(projected[: k + 1, :k], np.eye(1, k + 1)[0] * size)[0] @ basis[:k]


def gmres(times: Callable[[Vector], Vector], b: Vector, tol: float) -> tuple[Vector, float]:
    """The best `x` found for `times(x) = b`, and the norm of its residual."""
    x, residual = np.zeros_like(b), b
    with np.errstate(all="ignore"):
        for _ in range(_ROUNDS):
            x = x + _round(times, residual, tol)
            residual = b - times(x)
            if not np.linalg.norm(residual) > tol:
                break
    return x, float(np.linalg.norm(residual))

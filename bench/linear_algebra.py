"""Fourier transforms and linear algebra, forward and backward."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .harness import Case, Job, Section, in_both, measure

# The function, and the shape and dtype of its input.
FUNCTIONS: dict[str, tuple[Callable[..., Any], tuple[int, ...], str]] = {
    "fft2": (lambda lib, x: lib.fft.fft2(x), (27, 32, 32), "complex64"),
    "ifft2": (lambda lib, x: lib.fft.ifft2(x), (16, 256, 256), "complex64"),
    "irfft(rfft)": (lambda lib, x: lib.fft.irfft(lib.fft.rfft(x)), (16, 128), "float64"),
    "solve": (lambda lib, x: lib.linalg.solve(x, x[..., 0, :]), (500, 5, 5), "float64"),
    "cholesky": (lambda lib, x: lib.linalg.cholesky(x @ x.T), (200, 200), "float64"),
    "eigvalsh": (lambda lib, x: lib.linalg.eigvalsh(x + x.T), (100, 100), "float64"),
}


def job(lib: Any, function: Callable[..., Any], shape: tuple[int, ...], dtype: str) -> Job:
    """The result, and its gradient for fixed weights."""
    rng = np.random.default_rng(0)
    x = lib.tensor(rng.normal(size=shape).astype(dtype), requires_grad=True)
    weights = lib.tensor(rng.normal(size=function(lib, x).shape).astype(dtype))

    def step() -> list[Any]:
        y = function(lib, x)
        return [y, *lib.autograd.grad(y, x, weights)]

    return Job(step)


def run() -> Section:
    """Every function."""
    return Section(
        [
            measure(
                Case(
                    f"{name}, {' x '.join(map(str, shape))} {dtype}", in_both(job, f, shape, dtype)
                )
            )
            for name, (f, shape, dtype) in FUNCTIONS.items()
        ]
    )

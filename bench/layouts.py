"""Operands that are broadcast or transposed, reductions along one axis, and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .harness import Case, Job, Section, in_both, measure

# Of two 1024 x 1024 float32 matrices. Each line is also valid NumPy, given its `lib`.
FORMULAS: dict[str, Callable[..., Any]] = {
    "a + row": lambda lib, a, b: a + b[0],
    "a * column": lambda lib, a, b: a * b[:, :1],
    "a + b.T": lambda lib, a, b: a + b.T,
    "exp of every second column": lambda lib, a, b: lib.exp(a[:, ::2]),
    "a ** b": lambda lib, a, b: a**b,
    "sum along rows": lambda lib, a, b: a.sum(1),
    "sum down columns": lambda lib, a, b: a.sum(0),
    "max": lambda lib, a, b: a.max(),
    "a @ b": lambda lib, a, b: a @ b,
    "tanh(a @ b), 256 rows": lambda lib, a, b: lib.tanh(a[:256] @ b / 1024),
}


def job(lib: Any, formula: Callable[..., Any]) -> Job:
    """Forward only."""
    arrays = np.random.default_rng(0).uniform(0.5, 1.5, (2, 1024, 1024)).astype(np.float32)
    a, b = arrays if lib is np else map(lib.tensor, arrays)
    return Job(lambda: [formula(lib, a, b)])


def run() -> Section:
    """Every formula."""
    return Section(
        [
            measure(Case(name, in_both(job, f) | {"numpy": lambda f=f: job(np, f)}))  # type: ignore[misc]
            for name, f in FORMULAS.items()
        ]
    )

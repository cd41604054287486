"""Scans, sorting, searching, contractions and distances."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .harness import Case, Job, Section, in_both, measure

# Of two 512 x 512 float32 matrices, and one of indices into their rows.
FORMULAS: dict[str, Callable[..., Any]] = {
    "cumsum along rows": lambda lib, a, b, i: a.cumsum(1),
    "cumsum down columns": lambda lib, a, b, i: a.cumsum(0),
    "cumprod": lambda lib, a, b, i: a.cumprod(1),
    "logcumsumexp": lambda lib, a, b, i: a.logcumsumexp(1),
    "cummax": lambda lib, a, b, i: a.cummax(1).values,
    "sort": lambda lib, a, b, i: a.sort().values,
    "topk, 10": lambda lib, a, b, i: a.topk(10).values,
    "median": lambda lib, a, b, i: a.median(1).values,
    "quantile": lambda lib, a, b, i: a.quantile(0.9, 1),
    "searchsorted": lambda lib, a, b, i: lib.searchsorted(lib.arange(512.0) / 256, a),
    "unique": lambda lib, a, b, i: i.unique(),
    "bincount": lambda lib, a, b, i: i.flatten().bincount(),
    "histc": lambda lib, a, b, i: a.histc(64, 0, 2),
    "scatter_reduce, amax": lambda lib, a, b, i: a.scatter_reduce(1, i, b, "amax"),
    "einsum, batched": lambda lib, a, b, i: lib.einsum(
        "bqhd,bkhd->bhqk", a.view(8, 128, 4, 64), b.view(8, 128, 4, 64)
    ),
    "einsum, 4 x 4": lambda lib, a, b, i: lib.einsum("ij,kj->ik", a[:4, :4], b[:4, :4]),
    "cdist, 3 coordinates": lambda lib, a, b, i: lib.cdist(a[:, :3], b[:, 3:6] + 1),
    "cdist, 512 coordinates": lambda lib, a, b, i: lib.cdist(a, b),
    "cdist, p=1": lambda lib, a, b, i: lib.cdist(a[:, :32], b[:, :32], 1),
    "flip": lambda lib, a, b, i: a.flip(1),
    "repeat_interleave": lambda lib, a, b, i: a.repeat_interleave(2, 1),
}


def job(lib: Any, formula: Callable[..., Any]) -> Job:
    """Forward only."""
    generator = np.random.default_rng(0)
    a, b = map(lib.tensor, generator.uniform(0.9, 1.1, (2, 512, 512)).astype(np.float32))
    i = lib.tensor(generator.integers(0, 512, (512, 512)))
    return Job(lambda: [formula(lib, a, b, i)])


def run() -> Section:
    """Every formula."""
    return Section([measure(Case(name, in_both(job, f), 1e-3)) for name, f in FORMULAS.items()])

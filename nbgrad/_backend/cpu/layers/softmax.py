"""Softmax and its logarithm along rows, of which each job takes `share`.

A row's last vector is stored whole where it can be: the next row then overwrites the excess.
"""

from __future__ import annotations

import math
from typing import Any

from . import vectors as v

HELPERS = (v,)
LOWEST = -math.inf


def forward(job: int, x: Any, out: Any, rows: int, width: int, share: int, is_log: int) -> None:
    """Normalise each row."""
    last = min(rows, (job + 1) * share)
    for row in range(job * share, last):
        start, end, limit = row * width, (row + 1) * width, last * width
        peaks = others = v.load_until(x, start, end, LOWEST)
        i = start + v.lanes(x)
        while i < end:
            peaks, others = others, v.larger(peaks, v.load_until(x, i, end, LOWEST))
            i += v.lanes(x)
        peak = v.largest(v.larger(peaks, others))
        pairs, tail = v.widen(v.zero_pair(x)), end - width % (2 * v.lanes(x))
        for i in range(start, tail, 2 * v.lanes(x)):  # two polynomials at once hide the latency
            both = v.exp(v.load_pair(x, i) - peak)
            pairs = pairs + v.widen(both)
            if not is_log:
                v.store(out, i, both)
        totals = v.widen(v.zeros(x))
        for i in range(tail, end, v.lanes(x)):
            terms = v.exp(v.load_until(x, i, end, LOWEST) - peak)
            totals = totals + v.widen(terms)
            if not is_log:
                v.store_until(out, i, limit, terms)
        total = v.total(pairs) + v.total(totals)
        if is_log:
            shift = math.log(total)
            for i in range(start, end, v.lanes(x)):
                v.store_until(out, i, limit, v.load_until(x, i, limit, 0) - peak - shift)
        else:
            scale = 1 / total
            for i in range(start, end, v.lanes(x)):
                v.store_until(out, i, limit, v.load_until(out, i, limit, 0) * scale)


def backward(
    job: int, grad: Any, result: Any, out: Any, rows: int, width: int, share: int, is_log: int
) -> None:
    """The gradient of the input."""
    last = min(rows, (job + 1) * share)
    for row in range(job * share, last):
        start, end, limit = row * width, (row + 1) * width, last * width
        totals = v.widen(v.zeros(grad))
        for i in range(start, end, v.lanes(grad)):
            g = v.load_until(grad, i, end, 0)
            totals = totals + v.widen(g if is_log else g * v.load_until(result, i, end, 0))
        total = v.total(totals)
        for i in range(start, end, v.lanes(grad)):
            g, y = v.load_until(grad, i, limit, 0), v.load_until(result, i, limit, 0)
            v.store_until(out, i, limit, g - v.exp(y) * total if is_log else y * (g - total))

"""The largest element of each window, and sparse matrices applied along a dimension."""

from __future__ import annotations

import math
from typing import Any

from . import vectors as v


def largest(
    job: int, x: Any, table: Any, out: Any, indices: Any, planes: int, share: int, size: int,
    depth: int, height: int, width: int, deep: int, tall: int, wide: int,
) -> None:  # fmt: skip
    """Pool `share` planes of `size`, one in each lane. The first maximum wins, or the last NaN.

    For each dimension in turn, the table has the offset and the length of each window. The last
    three numbers are the steps within a window.
    """
    last, count = min(planes, (job + 1) * share), depth * height * width
    rows, columns = v.at(table, 2 * depth), v.at(table, 2 * (depth + height))
    for plane in range(job * share, last, v.lanes(x)):
        source, valid = v.at(x, plane * size), min(v.lanes(x), last - plane)
        for line in range(depth * height):
            layer, row = 2 * (line // height), 2 * (line % height)
            for column in range(width):
                corner = table[layer] + rows[row] + columns[2 * column]
                best, places = v.zeros(x) - math.inf, v.widen(v.zeros(x)) + corner
                for a in range(table[layer + 1]):
                    for b in range(rows[row + 1]):
                        for c in range(columns[2 * column + 1]):
                            i = corner + a * deep + b * tall + c * wide
                            new = v.gather(v.at(source, i), size, valid)
                            places = v.if_beaten(places, i, best, new)
                            best = v.if_beaten(best, new, best, new)
                first = plane * count + line * width + column
                v.scatter(v.at(out, first), count, valid, best)
                v.scatter(v.at(indices, first), count, valid, places)


def largest_1d(
    plane: int, x: Any, out: Any, indices: Any,
    size: int, count: int, kernel: int, stride: int, before: int,
) -> None:  # fmt: skip
    """`largest` for one signal, whose windows slide and each hold some of it."""
    source = v.at(x, plane * size)
    for window in range(count):
        low = window * stride - before
        place = start = max(low, 0)
        best = source[start]
        for i in range(start + 1, min(low + kernel, size)):
            new = source[i]
            wins = (new > best) | (new != new)
            place, best = i if wins else place, new if wins else best
        out[plane * count + window], indices[plane * count + window] = best, place


def scatter(
    job: int, grad: Any, indices: Any, out: Any, planes: int, share: int, size: int, count: int
) -> None:
    """Add each plane's `count` values at their indices, in a plane of zeros."""
    for plane in range(job * share, min(planes, (job + 1) * share)):
        target = v.at(out, plane * size)
        for i in range(0, size, v.lanes(out)):
            v.store_until(target, i, size, v.zeros(out))
        for j in range(plane * count, (plane + 1) * count):
            if 0 <= indices[j] < size:  # the user may hold the indices too
                target[indices[j]] += grad[j]


def mix(
    job: int, x: Any, bounds: Any, columns: Any, weights: Any, out: Any,
    outer: int, share: int, size: int, count: int, inner: int,
) -> None:  # fmt: skip
    """Map (outer, size, inner) to (outer, count, inner), by a matrix stored as compressed rows."""
    last = min(outer, (job + 1) * share)
    for line in range(job * share, last):
        source, target = v.at(x, line * size * inner), v.at(out, line * count * inner)
        limit = (last - line) * count * inner  # a vector may run over what is written later
        for row in range(count):
            for i in range(0, inner, v.lanes(x)):
                total = v.zeros(x)
                for k in range(bounds[row], bounds[row + 1]):
                    part = v.load_until(v.at(source, columns[k] * inner), i, inner, 0)
                    total = v.fma(part, weights[k], total)
                v.store_until(target, row * inner + i, limit, total)


def mix_last(
    job: int, x: Any, bounds: Any, columns: Any, weights: Any, out: Any,
    outer: int, share: int, size: int, count: int, inner: int,
) -> None:  # fmt: skip
    """`mix` where `inner` is 1. It takes four lines at once, or the last one repeatedly."""
    last = min(outer, (job + 1) * share) - 1
    for a in range(job * share, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        x0, x1, x2, x3 = v.at(x, a * size), v.at(x, b * size), v.at(x, c * size), v.at(x, d * size)
        for row in range(count):
            s0 = s1 = s2 = s3 = v.total(v.zeros(x))
            for k in range(bounds[row], bounds[row + 1]):
                w, i = weights[k], columns[k]
                s0, s1, s2, s3 = s0 + w * x0[i], s1 + w * x1[i], s2 + w * x2[i], s3 + w * x3[i]
            out[a * count + row], out[b * count + row] = s0, s1
            out[c * count + row], out[d * count + row] = s2, s3

"""A 3 x 3 convolution by Winograd's method, which gets 2 x 2 outputs from 16 products, not 36.

Each 4 x 4 patch of the input and each filter is transformed to 16 numbers. For each of the 16, the
sum over channels is a matrix product, and the outputs are sums and differences of those.
"""

from __future__ import annotations

from typing import Any

from . import PATCHES, TILE
from . import vectors as v
from .convolution import accumulate, exchange, spread

_POSITIONS, _SUMS, _ROOM = 2 * PATCHES + TILE, 16 * (PATCHES + 1) * 32, 4 * PATCHES * 32


def filters(job: int, packed: Any, out: Any, inputs: int, flipped: int) -> None:
    """Transform a block of packed filters, to (block, 16, inputs, channel in the block)."""
    block, rows = 2 * v.lanes(out), v.scratch(out, 384)
    step, apart = -block if flipped else block, inputs * block
    for c in range(inputs):
        taps = v.at(packed, ((job * inputs + c) * 9 + 8 * flipped) * block)
        for i in range(3):
            a, b = v.load_pair(taps, 3 * i * step), v.load_pair(taps, (3 * i + 1) * step)
            last = v.load_pair(taps, (3 * i + 2) * step)
            _put(
                v.at(rows, 4 * i * block),
                block,
                a,
                (a + last + b) * 0.5,
                (a + last - b) * 0.5,
                last,
            )
        for j in range(4):
            a, b = v.load_pair(rows, j * block), v.load_pair(rows, (4 + j) * block)
            last = v.load_pair(rows, (8 + j) * block)
            target = v.at(out, (job * 16 + j) * apart + c * block)
            _put(target, 4 * apart, a, (a + last + b) * 0.5, (a + last - b) * 0.5, last)


def _put(to: Any, step: int, a: Any, b: Any, c: Any, d: Any) -> None:
    v.store(to, 0, a)
    v.store(to, step, b)
    v.store(to, 2 * step, c)
    v.store(to, 3 * step, d)


def outputs(
    job: int, x: Any, weights: Any, bias: Any, table: Any, out: Any, room: Any,
    samples: int, size: int, inputs: int, channels: int, x_plane: int, x_row: int,
    plane: int, width: int, share: int, line: int, biased: int,
) -> None:  # fmt: skip
    """A job is `share` patches. It has room for `PATCHES` transformed ones, in rows of `line`.

    The table has each patch's start, its first output's place, and whether it has a second column
    (bit 0) and row (bit 1). Then come the numbers up to `inputs`.
    """
    lanes, block, apart = v.lanes(x), 2 * v.lanes(x), (PATCHES + 1) * line
    starts, corners = v.scratch(table, _POSITIONS), v.scratch(table, _POSITIONS)
    shapes, lines = v.scratch(table, _POSITIONS), v.scratch(table, _POSITIONS)
    places, sums, tile = v.scratch(table, _POSITIONS), v.scratch(x, _SUMS), v.scratch(x, _ROOM)
    room, last, gap = (
        v.at(room, job * 16 * apart),
        min(samples * size, (job + 1) * share),
        (PATCHES + 1) * block,
    )
    for first in range(job * share, last, PATCHES):
        count = min(PATCHES, last - first)
        ahead = inputs // count + 1 if inputs * channels > 4096 else 0
        spread(starts, table, size, inputs * x_plane, first, count)
        spread(corners, v.at(table, size), size, channels * plane, first, count)
        spread(shapes, v.at(table, 2 * size), size, 0, first, count)
        for p in range(count + TILE):
            lines[p] = min(p, count - 1) * line
        for c in range(0, inputs, lanes):
            for p in range(count):
                for i in range(4):
                    row, valid = v.at(x, c * x_plane + starts[p] + i * x_row), inputs - c
                    d0, d1 = v.gather(row, x_plane, valid), v.gather(v.at(row, 1), x_plane, valid)
                    d2 = v.gather(v.at(row, 2), x_plane, valid)
                    d3 = v.gather(v.at(row, 3), x_plane, valid)
                    _put(v.at(tile, 4 * i * lanes), lanes, d0 - d2, d1 + d2, d2 - d1, d1 - d3)
                for j in range(4):
                    d0, d1 = v.load(tile, j * lanes), v.load(tile, (4 + j) * lanes)
                    d2, d3 = v.load(tile, (8 + j) * lanes), v.load(tile, (12 + j) * lanes)
                    target = v.at(room, j * apart + p * line + c)
                    _put(target, 4 * apart, d0 - d2, d1 + d2, d2 - d1, d1 - d3)
        for channel in range(0, channels, block):
            valid = min(block, channels - channel)
            for e in range(16):
                panel, source = (
                    v.at(weights, (channel * 16 + e * block) * inputs),
                    v.at(room, e * apart),
                )
                for p in range(PATCHES):
                    v.store(sums, e * gap + p * block, v.zero_pair(x))
                for p in range(0, count, TILE):
                    for k in range(p * ahead, min(inputs, (p + TILE) * ahead)):
                        v.prefetch(panel, (inputs + k) * block)  # the next panel
                    target = v.at(sums, e * gap + p * block)
                    accumulate(target, source, v.at(lines, p), v.at(table, 3 * size), panel, inputs)
            for c in range(0, block, lanes):
                shift = v.load_until(v.at(bias, channel), c, valid if biased else 0, 0)
                v.store(tile, 2 * PATCHES * block + c, shift)
            for i in range(2):
                n, sign, shifts = 0, 1.0 - 2 * i, v.load_pair(tile, 2 * PATCHES * block)
                for p in range(count):
                    if i == 0 or shapes[p] & 2:
                        m = v.at(sums, 4 * i * gap + p * block)
                        a, b = _column(m, 0, gap, sign), _column(m, 1, gap, sign) + shifts
                        c2, d = _column(m, 2, gap, sign), _column(m, 3, gap, sign)
                        v.store(tile, n * block, a + b + c2)
                        v.store(tile, (n + 1) * block, b - c2 - d)
                        places[n] = corners[p] + i * width
                        places[n + 1] = places[n] + 1
                        n += 1 + (shapes[p] & 1)
                exchange(tile, block, v.at(out, channel * plane), plane, valid, places, n, 0)


def _column(m: Any, j: int, gap: int, sign: float) -> Any:
    """An element, plus or minus the two below it."""
    below = v.load_pair(m, (4 + j) * gap) + v.load_pair(m, (8 + j) * gap)
    return v.fma(below, sign, v.load_pair(m, j * gap))

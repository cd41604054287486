"""Convolution as sums of products, with all geometry in tables of offsets.

A term of an output element reads the padded input at `starts[p] + offsets[k]`, where `p` is the
element's position in its plane and `k` counts channels and taps. The element lies at `places[p]`.
Positions are numbered on through the batch, so small images fill a tile as large ones do.

The wide loops run their vectors across channels of the output, in blocks of a pair of vectors.
The narrow ones run them along rows, for groups with few channels: there a position stands for the
`counts[p]` elements of one vector. Weights are packed as (group, block, k, channel in the block).
"""

from __future__ import annotations

from typing import Any

from . import CHUNK, PANEL, TILE
from . import vectors as v

_WIDEST = 32  # elements in a pair of vectors, on any processor
_ROOM, _PANEL_ROOM, _POSITIONS = CHUNK * _WIDEST, PANEL * _WIDEST, PANEL + TILE


def pad(
    job: int, x: Any, rows: Any, out: Any,
    planes: int, share: int, height: int, width: int, size: int, slack: int,
) -> None:  # fmt: skip
    """Copy the rows of `share` planes to the offsets in `rows`, within planes of zeros."""
    last = min(planes, (job + 1) * share)
    limit = last * size + (slack if last == planes else 0)
    done = job * share * size
    for plane in range(job * share, last):
        for row in range(height):
            source, start = v.at(x, (plane * height + row) * width), plane * size + rows[row]
            while done < start:
                v.store_until(out, done, limit, v.zeros(x))
                done += v.lanes(x)
            for i in range(0, width, v.lanes(x)):  # any excess is zeros, ahead of the later rows
                v.store_until(out, start + i, limit, v.load_until(source, i, width, 0))
                done = start + i + v.lanes(x)
    for i in range(done, limit, v.lanes(x)):
        v.store_until(out, i, limit, v.zeros(x))


def spread(to: Any, table: Any, size: int, step: int, first: int, count: int) -> None:
    """Entries of a table that repeats, `step` higher each time. The last fills up a tile."""
    base, p = first // size * step, first % size
    for j in range(count):
        to[j] = base + table[p]
        p += 1
        if p == size:
            base, p = base + step, 0
    for j in range(count, count + TILE):
        to[j] = to[count - 1]


def exchange(
    tile: Any, block: int, planes: Any, step: int, valid: int, places: Any, count: int, fills: int
) -> None:
    """Fill or empty `tile[j * block + c]`, which stands for `planes[c * step + places[j]]`."""
    side, j = v.side(tile), 0
    if not fills and count > 1 and places[1] > places[0] + 1:  # planes compete for the cache
        for c in range(valid):
            for i in range(count):
                planes[c * step + places[i]] = tile[i * block + c]
        return
    while j < count:
        line, column = v.at(tile, j * block), v.at(planes, places[j])
        if valid >= side and j + side <= count and places[j + side - 1] - places[j] == side - 1:
            for c in range(0, valid, side):
                c = min(c, valid - side)
                if fills:
                    v.transpose(v.at(line, c), block, v.at(column, c * step), step)
                else:
                    v.transpose(v.at(column, c * step), step, v.at(line, c), block)
            j += side
            continue
        if fills:
            v.copy(line, 1, column, step, valid)
        else:
            v.copy(column, step, line, 1, valid)
        j += 1


def pack(
    job: int, weight: Any, taps: Any, out: Any,
    terms: int, block: int, blocks: int, channels: int, step: int, group_step: int,
) -> None:  # fmt: skip
    """A job is a block. The weight of a channel's term is at `channel * step + taps[k]`."""
    first, panel = job % blocks * block, v.at(out, job * terms * block)
    valid, source = min(block, channels - first), job // blocks * group_step + first * step
    if valid < block:
        for i in range(0, terms * block, v.lanes(out)):
            v.store(panel, i, v.zeros(out))
    exchange(panel, block, v.at(weight, source), step, valid, taps, terms, 1)


def unpack(
    job: int, parts: Any, taps: Any, out: Any, dbias: Any,
    terms: int, block: int, blocks: int, channels: int, count: int, part_step: int,
) -> None:  # fmt: skip
    """Sum `count` packed gradients into the weight's form.

    Each block has `TILE` more rows, for a tile to run over into, and the last is for the bias.
    """
    first, panel = job % blocks * block, v.at(parts, job * (terms + TILE) * block)
    sums, target = v.scratch(out, _ROOM), v.at(out, (job // blocks * channels + first) * terms)
    valid = min(block, channels - first)
    for c in range(valid):
        shift = 0.0
        for part in range(count):
            shift += panel[part * part_step + (terms + TILE - 1) * block + c]
        dbias[job // blocks * channels + first + c] = shift
    for start in range(0, terms, CHUNK):
        size = min(CHUNK, terms - start)
        for i in range(0, size * block, v.lanes(out)):
            total = v.zeros(out)
            for part in range(count):
                source = v.at(panel, part * part_step + start * block)
                total = total + v.load_until(source, i, size * block, 0)
            v.store(sums, i, total)
        exchange(sums, block, target, terms, valid, v.at(taps, start), size, 0)


def accumulate(tile: Any, x: Any, rows: Any, offsets: Any, panel: Any, count: int) -> None:
    """Add to each of a tile's six pairs the sum of `x[rows[j] + offsets[k]] * panel[k]`."""
    block = 2 * v.lanes(x)
    x0, x1, x2 = v.at(x, rows[0]), v.at(x, rows[1]), v.at(x, rows[2])
    x3, x4, x5 = v.at(x, rows[3]), v.at(x, rows[4]), v.at(x, rows[5])
    s0 = s1 = s2 = s3 = s4 = s5 = v.zero_pair(x)
    for k in range(count):
        pair, i = v.load_pair(panel, k * block), offsets[k]
        s0, s1, s2 = v.fma(pair, x0[i], s0), v.fma(pair, x1[i], s1), v.fma(pair, x2[i], s2)
        s3, s4, s5 = v.fma(pair, x3[i], s3), v.fma(pair, x4[i], s4), v.fma(pair, x5[i], s5)
    v.store(tile, 0, s0 + v.load_pair(tile, 0))
    v.store(tile, block, s1 + v.load_pair(tile, block))
    v.store(tile, 2 * block, s2 + v.load_pair(tile, 2 * block))
    v.store(tile, 3 * block, s3 + v.load_pair(tile, 3 * block))
    v.store(tile, 4 * block, s4 + v.load_pair(tile, 4 * block))
    v.store(tile, 5 * block, s5 + v.load_pair(tile, 5 * block))


def wide_outputs(
    job: int, x: Any, packed: Any, bias: Any, table: Any, out: Any,
    samples: int, size: int, terms: int, groups: int, channels: int, x_step: int, plane: int,
    blocks: int, biased: int,
) -> None:  # fmt: skip
    """A job is a block of channels at `CHUNK` positions."""
    block, number = 2 * v.lanes(x), job % (groups * blocks)
    group, first = number // blocks, job // (groups * blocks) * CHUNK
    count, channel = min(CHUNK, samples * size - first), number % blocks * block
    valid, channel = min(block, channels - channel), group * channels + channel
    starts, places = v.scratch(table, _POSITIONS), v.scratch(table, _POSITIONS)
    spread(starts, table, size, groups * x_step, first, count)
    spread(places, v.at(table, size), size, groups * channels * plane, first, count)
    tile = v.scratch(x, _ROOM)
    for c in range(0, block, v.lanes(x)):
        shift = v.load_until(v.at(bias, channel), c, valid if biased else 0, 0)
        for j in range(CHUNK):
            v.store(tile, j * block + c, shift)
    x, run = v.at(x, group * x_step), terms // (terms // 192 + 1) + 1
    k = 0
    while k < terms:  # in runs whose weights stay in the first cache
        panel, offsets = v.at(packed, (number * terms + k) * block), v.at(table, 2 * size + k)
        for j in range(0, count, TILE):
            if k == 0:  # the processor does not foresee writes to so many planes
                for c in range(j * block // CHUNK, min(valid, (j + TILE) * block // CHUNK)):
                    for i in range(0, count, block):
                        v.prefetch(out, (channel + c) * plane + places[i])
            accumulate(
                v.at(tile, j * block), x, v.at(starts, j), offsets, panel, min(run, terms - k)
            )
        k += run
    exchange(tile, block, v.at(out, channel * plane), plane, valid, places, count, 0)


def wide_weights(
    job: int, x: Any, grad: Any, table: Any, parts: Any,
    samples: int, size: int, terms: int, groups: int, channels: int, x_step: int, plane: int,
    blocks: int, share: int,
) -> None:  # fmt: skip
    """A job is a block of channels in one part, which sums over `share` positions."""
    block, number = 2 * v.lanes(x), job % (groups * blocks)
    group, part, channel = number // blocks, job // (groups * blocks), number % blocks * block
    valid, channel = min(block, channels - channel), group * channels + channel
    starts, places = v.scratch(table, _POSITIONS), v.scratch(table, _POSITIONS)
    sums, panel = v.at(parts, job * (terms + TILE) * block), v.scratch(x, _PANEL_ROOM)
    for k in range(terms + TILE):
        v.store(sums, k * block, v.zero_pair(x))
    for j in range(PANEL if valid < block else 0):
        v.store(panel, j * block, v.zero_pair(x))
    x, last = v.at(x, group * x_step), min(samples * size, (part + 1) * share)
    for first in range(part * share, last, PANEL):
        count = min(PANEL, last - first)
        spread(starts, table, size, groups * x_step, first, count)
        spread(places, v.at(table, size), size, groups * channels * plane, first, count)
        exchange(panel, block, v.at(grad, channel * plane), plane, valid, places, count, 1)
        for k in range(0, terms, TILE):
            accumulate(v.at(sums, k * block), x, v.at(table, 2 * size + k), starts, panel, count)
        total, place = v.zero_pair(x), (terms + TILE - 1) * block
        for j in range(count):
            total = total + v.load_pair(panel, j * block)
        v.store(sums, place, total + v.load_pair(sums, place))


def narrow_outputs(
    job: int, x: Any, packed: Any, bias: Any, table: Any, out: Any,
    samples: int, size: int, terms: int, groups: int, channels: int, x_step: int, plane: int,
    blocks: int, stride: int, out_stride: int, biased: int,
) -> None:  # fmt: skip
    """A job is one of `blocks` runs of channels, at `CHUNK` positions."""
    first, every, lanes = job // blocks * CHUNK, groups * channels, v.lanes(x)
    count, offsets = min(CHUNK, samples * size - first), v.at(table, 3 * size)
    starts, places = v.scratch(table, _POSITIONS), v.scratch(table, _POSITIONS)
    counts, tile = v.scratch(table, _POSITIONS), v.scratch(x, _ROOM)
    spread(starts, table, size, groups * x_step, first, count)
    spread(places, v.at(table, size), size, every * plane, first, count)
    spread(counts, v.at(table, 2 * size), size, 0, first, count)
    limits = v.scratch(table, _POSITIONS)
    for j in range(count - 1, -1, -1):
        end = places[j] + counts[j]
        limits[j] = limits[j + 1] if j + 1 < count and places[j + 1] == end else end
    for channel in range(job % blocks * every // blocks, (job % blocks + 1) * every // blocks):
        source, weights = v.at(x, channel // channels * x_step), v.at(packed, channel * terms)
        shift, target = v.zeros(x) + (bias[channel] if biased else 0.0), v.at(out, channel * plane)
        for j in range(0, count, TILE):
            x0, x1 = v.at(source, starts[j]), v.at(source, starts[j + 1])
            x2, x3 = v.at(source, starts[j + 2]), v.at(source, starts[j + 3])
            x4, x5 = v.at(source, starts[j + 4]), v.at(source, starts[j + 5])
            s0 = s1 = s2 = s3 = s4 = s5 = shift
            for k in range(terms):
                w, i = weights[k], offsets[k]
                s0, s1 = v.fma(v.load(x0, i), w, s0), v.fma(v.load(x1, i), w, s1)
                s2, s3 = v.fma(v.load(x2, i), w, s2), v.fma(v.load(x3, i), w, s3)
                s4, s5 = v.fma(v.load(x4, i), w, s4), v.fma(v.load(x5, i), w, s5)
            v.store(tile, j * lanes, s0)
            v.store(tile, (j + 1) * lanes, s1)
            v.store(tile, (j + 2) * lanes, s2)
            v.store(tile, (j + 3) * lanes, s3)
            v.store(tile, (j + 4) * lanes, s4)
            v.store(tile, (j + 5) * lanes, s5)
        for j in range(count):
            if stride == 1 and out_stride == 1:  # it may run over those that follow it
                v.store_until(target, places[j], limits[j], v.load(tile, j * lanes))
            else:
                vector = v.at(tile, j * lanes)
                v.copy(v.at(target, places[j]), out_stride, vector, stride, counts[j])


def narrow_weights(
    job: int, x: Any, grad: Any, table: Any, parts: Any,
    samples: int, size: int, terms: int, groups: int, channels: int, x_step: int, plane: int,
    blocks: int, stride: int, out_stride: int, share: int,
) -> None:  # fmt: skip
    """A job is one of `blocks` runs of channels in one part, which sums over `share` positions."""
    part, every, lanes = job // blocks, groups * channels, v.lanes(x)
    low, high = job % blocks * every // blocks, (job % blocks + 1) * every // blocks
    starts, places = v.scratch(table, _POSITIONS), v.scratch(table, _POSITIONS)
    counts, panel = v.scratch(table, _POSITIONS), v.scratch(x, _PANEL_ROOM)
    parts, offsets = v.at(parts, part * every * (terms + TILE)), v.at(table, 3 * size)
    for k in range(low * (terms + TILE), high * (terms + TILE)):
        parts[k] = 0
    last = min(samples * size, (part + 1) * share)
    for first in range(part * share, last, PANEL):
        count = min(PANEL, last - first)
        spread(starts, table, size, groups * x_step, first, count)
        spread(places, v.at(table, size), size, every * plane, first, count)
        spread(counts, v.at(table, 2 * size), size, 0, first, count)
        for channel in range(low, high):
            total = v.zeros(x)
            for j in range(count):
                row = v.at(grad, channel * plane + places[j])
                v.store(panel, j * lanes, v.load_until(row, 0, counts[j] if stride == 1 else 0, 0))
                if stride != 1:
                    v.copy(v.at(panel, j * lanes), stride, row, 1, counts[j])
            for j in range(count):
                total = total + v.load(panel, j * lanes)
            parts[(channel + 1) * (terms + TILE) - 1] += v.total(total)
            source = v.at(x, channel // channels * x_step)
            for k in range(0, terms, 5):
                x0, x1 = v.at(source, offsets[k]), v.at(source, offsets[k + 1])
                x2, x3 = v.at(source, offsets[k + 2]), v.at(source, offsets[k + 3])
                x4 = v.at(source, offsets[k + 4])
                s0 = s1 = s2 = s3 = s4 = v.zeros(x)
                for j in range(count):  # a lane that is not in use must not bring in a NaN
                    g, i = v.load(panel, j * lanes), starts[j]
                    s0 = v.fma(v.unless_zero(v.load(x0, i), g), g, s0)
                    s1 = v.fma(v.unless_zero(v.load(x1, i), g), g, s1)
                    s2 = v.fma(v.unless_zero(v.load(x2, i), g), g, s2)
                    s3 = v.fma(v.unless_zero(v.load(x3, i), g), g, s3)
                    s4 = v.fma(v.unless_zero(v.load(x4, i), g), g, s4)
                sums = v.at(parts, channel * (terms + TILE) + k)
                sums[0], sums[1] = sums[0] + v.total(s0), sums[1] + v.total(s1)
                sums[2], sums[3] = sums[2] + v.total(s2), sums[3] + v.total(s3)
                sums[4] += v.total(s4)

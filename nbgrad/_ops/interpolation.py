"""Changing the resolution of images: `interpolate`, and moving pixels to and from channels."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.layout import Layout, Shape
from .._core.state import plans, remember
from .._graph.nodes import Label
from .._graph.tensor import Tensor, as_tensor_argument
from .basic import cast_to, copy_as
from .jobs import row_major_of
from .publish import publish
from .resampling import Matrix, Resampling, adaptive_ranges, banded, means
from .views import reshaped
from .windows import Sizes, frozen, per_dim, require_planes

# The number of dimensions that each mode needs. The others take one to three, and have no corners.
_SMOOTH = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}
_BLOCKY = ("nearest", "nearest-exact", "area")


def cubic_near(x: Any, a: float = -0.75) -> Any:
    """The weight of cubic convolution, for arrays or tensors of distances up to 1."""
    return ((a + 2) * x - (a + 3)) * x * x + 1


def cubic_far(x: Any, a: float = -0.75) -> Any:
    """The same for distances from 1 to 2."""
    return (((x - 5) * x + 8) * x - 4) * a


# For antialiasing: each filter's reach, and its value at the distances within that.
_FILTERS: dict[str, tuple[int, Callable[[Any], Any]]] = {
    "bilinear": (1, lambda x: 1 - x),
    "bicubic": (2, lambda x: np.where(x < 1, cubic_near(x, -0.5), cubic_far(x, -0.5))),
    "lanczos": (3, lambda x: np.sinc(x) * np.sinc(x / 3)),
}


def _filtered(mode: str, size: int, count: int, step: float) -> Matrix:
    """Weighted means, by a filter that is widened to the spacing of the outputs."""
    (reach, weigh), width = _FILTERS[mode], max(step, 1)
    centres = step * (np.arange(count)[:, None] + 0.5)
    starts = np.maximum(np.trunc(centres - reach * width + 0.5), 0)
    columns = starts + np.arange(min(2 * math.ceil(reach * width) + 1, size))
    distances = np.abs(columns - centres + 0.5) / width
    present = (columns < size) & (distances < reach)
    weights = np.where(present, weigh(distances), 0)
    totals = weights.sum(1, keepdims=True)
    return banded(size, columns, weights / np.where(totals == 0, 1, totals), present)


def _matrix(mode: str, size: int, count: int, scale: Any, corners: bool, antialias: bool) -> Matrix:
    places = np.arange(count)[:, None]
    if mode == "area":
        starts, ends = adaptive_ranges(size, count)
        return means(size, starts, ends, ends - starts)
    step = (
        (size - 1) / max(count - 1, 1) * (count > 1)
        if corners
        else 1 / scale
        if scale
        else size / count
    )
    if mode in _BLOCKY:  # PyTorch rounds in float32, which decides the ties
        sources = (places + 0.5 * (mode != "nearest")).astype(np.float32) * np.float32(step)
        return banded(size, np.minimum(np.floor(sources), size - 1), 1.0)
    if size == count and (antialias or mode != "bicubic"):
        return banded(size, places, 1.0)
    if antialias:
        return _filtered(mode, size, count, step)
    sources = places * step if corners else (places + 0.5) * step - 0.5
    if mode != "bicubic":
        sources = np.clip(sources, 0, size - 1)
    low = np.floor(sources)
    t = sources - low
    weights = [1 - t, t]
    if mode == "bicubic":
        low, weights = (
            low - 1,
            [cubic_far(t + 1), cubic_near(t), cubic_near(1 - t), cubic_far(2 - t)],
        )
    return banded(size, np.clip(low + np.arange(len(weights)), 0, size - 1), np.hstack(weights))


def _plan(
    x: Layout, mode: str, size: Any, scale: Any, corners: Any, recompute: Any, antialias: bool
) -> Resampling:
    sizes, ndim = x.shape[2:], x.ndim - 2
    if mode in _BLOCKY and corners is not None:
        raise ValueError(f"align_corners can only be set with the modes {', '.join(_SMOOTH)}")
    if (size is None) == (scale is None):
        raise ValueError("exactly one of size and scale_factor should be defined")
    if size is not None and recompute:
        raise ValueError("recompute_scale_factor is not meaningful with an explicit size.")
    for given in (size, scale):
        if isinstance(given, tuple) and len(given) != ndim:
            raise ValueError(f"expected {given} to have one entry for each size in {list(sizes)}")
    if antialias and (mode not in _FILTERS or ndim != 2):
        raise ValueError(f"antialias needs a 4D input, and one of the modes {', '.join(_FILTERS)}")
    if mode == "lanczos" and (corners or not antialias):
        raise ValueError("the mode lanczos needs antialias=True, and does not take align_corners")
    if ndim not in ((1, 2, 3) if mode in _BLOCKY else (_SMOOTH.get(mode),)):
        raise NotImplementedError(f"interpolate(): there is no mode {mode!r} for {x.ndim}D input")
    require_planes("interpolate", x, ndim + 1)
    scales = scale if isinstance(scale, tuple) else (scale,) * ndim
    if size is None:
        size = [math.floor(n * factor) for n, factor in zip(sizes, scales, strict=True)]
    along = zip(sizes, per_dim("interpolate", "size", size, ndim), scales, strict=True)
    matrices = [
        _matrix(mode, n, count, None if recompute else factor, corners, antialias)
        for n, count, factor in along
    ]
    name = f"Upsample{mode.title().replace('-', '')}{ndim}DBackward0"
    return Resampling(Label("interpolate", name), x, matrices)


@publish("functional")
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resample the dimensions after (N, C) to `size`, or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic" or
    "lanczos". `align_corners` keeps the outermost pixels' centres in place, not their edges.
    """
    is_bytes = as_tensor_argument(input, "interpolate")._layout.dtype is dtypes.uint8
    x, scale = cast_to(input, dtypes.float32) if is_bytes else input, scale_factor
    if scale is not None:
        scale = tuple(map(float, scale)) if isinstance(scale, Sequence) else float(scale)
    key = (x._layout, mode, frozen(size), scale, align_corners, recompute_scale_factor, antialias)
    result: Tensor = (plans.get((_plan, key)) or remember(plans, (_plan, key), _plan(*key)))(x)
    return cast_to(result.round().clamp(0, 255), dtypes.uint8) if is_bytes else result


@publish("functional")
def upsample(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


@publish("functional")
def upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """`interpolate` to the nearest pixel."""
    return interpolate(input, size, scale_factor)


@publish("functional")
def upsample_bilinear(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """`interpolate` bilinearly, with the corners aligned."""
    return interpolate(input, size, scale_factor, "bilinear", True)


def _shuffled(x: Tensor, split: Shape, order: Shape, merged: Shape) -> Tensor:
    """A copy, with the last dimensions split, put in another order, and merged again."""
    lead = x._layout.shape[: -len(merged)]
    moved = reshaped(x, (math.prod(lead), *split)).permute(0, *(dim + 1 for dim in order))
    return reshaped(copy_as(moved, row_major_of(moved._layout)), (*lead, *merged))


def _image(op: str, x: Tensor, factor: int, powers: Shape) -> Shape:
    """The last three sizes, each divided by a power of the factor."""
    shape, factor = as_tensor_argument(x, op)._layout.shape[-3:], operator.index(factor)
    if len(shape) < 3 or factor < 1:
        raise RuntimeError(f"{op} expects at least 3 dimensions, and a positive factor")
    for size, power in zip(shape, powers, strict=True):
        if size % factor**power:
            raise RuntimeError(
                f"{op} expects {size} in {list(shape)} to be divisible by {factor**power}"
            )
    return tuple(size // factor**power for size, power in zip(shape, powers, strict=True))


@publish("function functional")
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Rearrange (..., C * r * r, H, W) as (..., C, H * r, W * r)."""
    (c, h, w), r = _image("pixel_shuffle", input, upscale_factor, (2, 0, 0)), int(upscale_factor)
    return _shuffled(input, (c, r, r, h, w), (0, 3, 1, 4, 2), (c, h * r, w * r))


@publish("function functional")
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Rearrange (..., C, H * r, W * r) as (..., C * r * r, H, W)."""
    c, h, w = _image("pixel_unshuffle", input, downscale_factor, (0, 1, 1))
    r = int(downscale_factor)
    return _shuffled(input, (c, h, r, w, r), (0, 2, 4, 1, 3), (c * r * r, h, w))


@publish("function functional")
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Divide the channels of (N, C, ...) into groups, and take one from each in turn."""
    shape, groups = (
        as_tensor_argument(input, "channel_shuffle")._layout.shape,
        operator.index(groups),
    )
    if len(shape) < 3 or groups < 1 or shape[1] % groups:
        raise RuntimeError(
            f"channel_shuffle expects at least 3 dimensions and channels divisible by groups, but "
            f"got {list(shape)} and groups={groups}"
        )
    return _shuffled(
        input, (groups, shape[1] // groups, math.prod(shape[2:])), (1, 0, 2), shape[1:]
    )

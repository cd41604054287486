"""The normalisation layers, as functions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._core.layout import Layout, Shape, as_shape
from .._core.state import plans, remember
from .._graph.nodes import Label
from .._graph.tensor import Tensor, as_tensor_argument
from .publish import publish
from .standardise import Norm

LAYER = Label("layer_norm", "NativeLayerNormBackward0")
RMS = Label("rms_norm", "FusedRmsNormBackward0")


def _layer(label: Label, tail: Shape, x: Layout, weight: Layout, bias: Layout) -> Norm:
    if not tail or x.shape[-len(tail) :] != tail:
        raise RuntimeError(
            f"Given normalized_shape={list(tail)}, expected input with those as its last "
            f"dimensions (at least one), but got input of size {list(x.shape)}"
        )
    rows, width = math.prod(x.shape[: -len(tail)]), math.prod(tail)
    norm = Norm(label, x, (rows, width), (1,), (width,), centred=label is LAYER)
    norm.check(tail, weight=weight, bias=bias)
    return norm


def _norm(label, tail, *tensors):  # type: ignore[no-untyped-def]
    layouts = [None if x is None else as_tensor_argument(x, label.op)._layout for x in tensors]
    key = (label, as_shape([tail]), *layouts)
    return plans.get(key) or remember(plans, key, _layer(*key))  # type: ignore[call-arg]


@publish("function functional")
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise over the last dimensions, then multiply by `weight` and add `bias`."""
    norm: Norm = _norm(LAYER, normalized_shape, input, weight, bias)
    return norm(input, weight, bias, eps)


@publish("function functional")
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide by the root mean square over the last dimensions. `eps` defaults to the dtype's."""
    norm: Norm = _norm(RMS, normalized_shape, input, weight, None)
    return norm(input, weight, None, float(np.finfo(input.dtype.numpy).eps) if eps is None else eps)

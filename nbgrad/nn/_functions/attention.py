"""Scaled dot-product attention."""

from __future__ import annotations

import math

from ..._backend.launch import counter
from ..._core import dtypes
from ..._core.layout import check_broadcasts_to, contiguous
from ..._graph.tensor import Tensor, as_tensor_argument
from ..._ops.basic import computed
from ..._ops.dropout import dropout
from ..._ops.publish import publish
from ..._scalar.expr import Expr
from ..._scalar.ops.logic import where as choose

_OP = "scaled_dot_product_attention"


def _causal_bias(lead: Expr) -> Expr:
    return choose(lead > 0, -math.inf, 0.0)


def _mask_bias(allowed: Expr) -> Expr:
    return choose(allowed, 0.0, -math.inf)


def bias_of(allowed: Tensor, dtype: dtypes.dtype) -> Tensor:
    """What to add to scores so that only the `allowed` ones count."""
    return computed(_mask_bias, contiguous(allowed.shape, dtype, allowed.device), allowed)


def _shared_heads(tensor: Tensor, heads: int) -> Tensor:
    *batch, own, length, width = tensor.shape
    if not own or heads % own:
        raise RuntimeError("Number of heads in key and value must divide the number of heads")
    return tensor.unsqueeze(-3).expand(*batch, own, heads // own, length, width).flatten(-4, -3)


def attention_weights(
    query: Tensor, key: Tensor, bias: Tensor | None, is_causal: bool, scale: float
) -> Tensor:
    """How much each query takes from each key. One that sees no key takes nothing."""
    scores = (query * scale) @ key.mT
    if is_causal:
        shape = scores._layout.shape[-2:]
        layout = contiguous(shape, scores.dtype, scores.device)
        causal = computed(_causal_bias, layout, counter(shape, (-1, 1)))
        if bias is None:
            return scores.add_(causal).softmax(-1)
        bias = bias + causal
    if bias is None:
        return scores.softmax(-1)
    check_broadcasts_to(bias.shape, scores.shape)
    blind = (bias == -math.inf).all(-1, True)
    return scores.add_(bias.masked_fill(blind, 0)).softmax(-1).masked_fill(blind, 0)


@publish("functional")
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Return `softmax(scale * query @ key.mT + attn_mask) @ value`.

    A bool mask is true where a key may be seen, and a query that sees none gives zeros. `scale`
    defaults to one over the root of the width. With `enable_gqa`, groups of heads share keys.
    """
    for name, each in (("query", query), ("key", key), ("value", value)):
        if as_tensor_argument(each, _OP, name)._layout.ndim < 2 + enable_gqa:
            raise RuntimeError(f"{_OP}(): {name} needs at least {2 + enable_gqa} dimensions")
    if enable_gqa:
        key, value = (_shared_heads(each, query.shape[-3]) for each in (key, value))
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    if attn_mask is not None:
        if as_tensor_argument(attn_mask, _OP, "attn_mask").dtype is dtypes.bool:
            attn_mask = bias_of(attn_mask, query.dtype)
        elif attn_mask.dtype not in (dtypes.float32, query.dtype):
            raise RuntimeError(f"{_OP}(): attn_mask must be bool, float32 or of the query's dtype")
    return dropout(attention_weights(query, key, attn_mask, is_causal, scale), dropout_p) @ value

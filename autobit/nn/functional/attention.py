"""Scaled dot-product attention."""

from __future__ import annotations

import math

from autobit.core import dtypes
from autobit.core.autocast import in_lower_precision, under_autocast
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Shape
from autobit.core.shapes import broadcast
from autobit.nn.functional import blocked_attention
from autobit.nn.functional.attention_weights import weights_of
from autobit.nn.functional.dropping import dropout
from autobit.ops.reductions.sums import narrowed, widened
from autobit.tensor import Tensor

__all__ = ["scaled_dot_product_attention"]

_OP = "scaled_dot_product_attention"


def _check_operands(query: Tensor, key: Tensor, value: Tensor) -> None:
    q, k, v = shapes = [list(layout_of(_OP, x).shape) for x in (query, key, value)]
    if not (query._dtype is key._dtype is value._dtype and query._dtype.is_floating_point):
        raise RuntimeError(
            f"{_OP}: query, key and value are {query._dtype}, {key._dtype} and {value._dtype}; "
            "give them the same floating-point dtype"
        )
    if min(map(len, shapes)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise RuntimeError(
            f"{_OP}: query, key and value have shapes {q}, {k} and {v}; "
            "pass [..., L, E], [..., S, E] and [..., S, V]"
        )


def _one_head_per_query_head(x: Tensor, query: Tensor) -> Tensor:
    if min(x.ndim, query.ndim) < 3 or not x.shape[-3] or query.shape[-3] % x.shape[-3]:
        raise RuntimeError(
            f"{_OP}: with enable_gqa, the number of heads (dimension -3) in key and value must "
            f"divide that in query, but the shapes are {list(x.shape)} and {list(query.shape)}"
        )
    *batch, heads, length, width = x.shape
    grouped = x.unsqueeze(-3).expand(*batch, heads, query.shape[-3] // heads, length, width)
    return grouped.flatten(-4, -3)


def _checked_mask(mask: Tensor, wanted: Shape, query: Tensor) -> Tensor:
    shape, dtype = layout_of(_OP, mask).shape, query._dtype
    if mask._dtype not in (dtypes.bool, dtypes.float32, dtype):
        raise RuntimeError(f"{_OP}: attn_mask is {mask._dtype}; pass bool, float32 or {dtype}")
    if broadcast(_OP, (wanted, shape)) != wanted:
        raise RuntimeError(
            f"{_OP}: attn_mask has shape {list(shape)}; pass one that broadcasts to {list(wanted)}"
        )
    return mask if mask._dtype is dtypes.bool else mask.to(dtype._compute)


@deferrable
@under_autocast(in_lower_precision)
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
    """`softmax(query @ key.mT * scale) @ value`. `scale` defaults to `1 / sqrt(query.size(-1))`.

    A bool `attn_mask` is True where a query may attend, and a float one is added to the scores.
    With `is_causal`, query i attends to keys 0 to i only. A query that may attend to nothing gets
    zeros. With `enable_gqa`, each head of `key` and `value` serves a group of heads of `query`.
    """
    _check_operands(query, key, value)
    key, value = widened(key), widened(value)
    if enable_gqa:
        key, value = (_one_head_per_query_head(x, query) for x in (key, value))
    scale = 1 / math.sqrt(query._layout.shape[-1] or 1) if scale is None else float(scale)
    (*own, length, _), (*others, keys, _) = query._layout.shape, key._layout.shape
    shape = (*broadcast(_OP, (own, others)), length, keys)
    mask = None if attn_mask is None else _checked_mask(attn_mask, shape, query)
    if dropout_p == 0 and blocked_attention.suits(shape, query, value, mask):
        batch = broadcast(_OP, (shape[:-2], value._layout.shape[:-2]))
        q, k, v = (x.expand(*batch, -1, -1) for x in (widened(query), key, value))
        return narrowed(blocked_attention.attend(q, k, v, mask, scale, is_causal), query)
    weights = weights_of(widened(query) @ key.mT, mask, scale, is_causal)
    return narrowed(dropout(weights, dropout_p) @ value, query)

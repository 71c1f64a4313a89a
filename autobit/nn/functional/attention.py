"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.autocast import in_lower_precision, under_autocast
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.shapes import broadcast
from autobit.dispatch import Factory, FusedOp
from autobit.nn.functional.dropping import dropout
from autobit.ops.pointwise.kind import ANY, Pointwise, Typing
from autobit.ops.reductions.extrema import AMAX
from autobit.ops.reductions.sums import SUM, narrowed, widened
from autobit.ops.shape_rules import mask_of
from autobit.tensor import Tensor

__all__ = ["scaled_dot_product_attention"]

_OP = "scaled_dot_product_attention"

_KEPT_LOGITS = Pointwise(
    "attention_kept_logits",
    lambda keep, x, scale: np.where(keep, x * scale, -np.inf),
    Typing(masks=1),
)
_BIASED_LOGITS = Pointwise("attention_biased_logits", lambda bias, x, scale: x * scale + bias, ANY)
# A row with nothing to attend to has a peak of -inf and a total of 0. It gets weights of 0.
_EXPONENTIALS = Pointwise(
    "attention_exp", lambda x, peak: np.exp(x - np.where(peak == -np.inf, 0, peak)), ANY
)
_SHARES = Pointwise("attention_shares", lambda e, total: e / np.where(total == 0, 1, total), ANY)
_LOGIT_GRAD = Pointwise(
    "attention_backward",
    lambda g, weights, mean, scale: (g - mean) * weights * scale,
    ANY,
    lambda weights, scale: weights * scale,
    lambda g, mean, scale: (g - mean) * scale,
    lambda weights, scale: weights * -scale,
    None,
)


def _along_rows(x: Tensor) -> dict[str, Any]:
    return {"dims": (x._layout.ndim - 1,), "keepdim": True, "dtype": x._dtype}


def _weights(scores: Tensor, mask: Tensor | None, *, scale: float) -> Tensor:
    """The softmax of the scaled and masked scores."""
    if mask is None:
        logits = scores * scale
    elif mask._dtype is dtypes.bool:
        logits = _KEPT_LOGITS(mask, scores, scale)
    else:
        logits = _BIASED_LOGITS(mask, scores, scale)
    exponentials = _EXPONENTIALS(logits, AMAX(logits, **_along_rows(logits)))
    return _SHARES(exponentials, SUM(exponentials, **_along_rows(logits)))


def _scores_grad(grad: Tensor, out: Tensor, scale: float) -> Tensor:
    return _LOGIT_GRAD(grad, out, SUM(grad * out, **_along_rows(out)), scale)


ATTENTION_WEIGHTS = FusedOp(
    "attention_weights", _weights, [_scores_grad, lambda grad, out: _scores_grad(grad, out, 1.0)]
)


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


def _checked_mask(mask: Tensor, scores: Tensor, dtype: dtypes.dtype) -> Tensor:
    shape = layout_of(_OP, mask).shape
    if mask._dtype not in (dtypes.bool, dtypes.float32, dtype):
        raise RuntimeError(f"{_OP}: attn_mask is {mask._dtype}; pass bool, float32 or {dtype}")
    if broadcast(_OP, (scores._layout.shape, shape)) != scores._layout.shape:
        raise RuntimeError(
            f"{_OP}: attn_mask has shape {list(shape)}; "
            f"pass one that broadcasts to {list(scores.shape)}"
        )
    return mask if mask._dtype is dtypes.bool else mask.to(scores._dtype)


_PAST = Factory("causal_mask", lambda *, shape: np.tri(*shape, dtype=bool), (), shape=mask_of)


def _causal(mask: Tensor | None, scores: Tensor) -> Tensor:
    past = _PAST(shape=scores._layout.shape[-2:], device=scores._layout.device)
    if mask is None:
        return past
    return mask & past if mask._dtype is dtypes.bool else mask.where(past, -math.inf)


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
    scores = widened(query) @ key.mT
    mask = None if attn_mask is None else _checked_mask(attn_mask, scores, query._dtype)
    weights = ATTENTION_WEIGHTS(scores, _causal(mask, scores) if is_causal else mask, scale=scale)
    return narrowed(dropout(weights, dropout_p) @ value, query)

"""Attention with several heads, and the projections around it."""

from __future__ import annotations

import math

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.nn.functional import blocked_attention
from autobit.nn.functional.attention_weights import weights_of
from autobit.nn.functional.dropping import dropout
from autobit.ops.copies.joining import cat
from autobit.ops.copies.padding import pad
from autobit.ops.products.matmul import linear
from autobit.ops.reductions.sums import narrowed, widened
from autobit.tensor import Tensor

__all__ = ["multi_head_attention_forward"]

_OP = "multi_head_attention_forward"


def _check_operands(query: Tensor, key: Tensor, value: Tensor, width: int, heads: int) -> None:
    q, k, v = (list(layout_of(_OP, x).shape) for x in (query, key, value))
    if (
        not (
            len(q) == len(k) in (2, 3)
            and k[:-1] == v[:-1]
            and q[1:-1] == k[1:-1]
            and q[-1] == width
        )
        or width % heads
    ):
        raise AssertionError(
            f"{_OP}: query, key and value have shapes {q}, {k} and {v}; pass [L, N, {width}], "
            f"[S, N, *] and [S, N, *], with or without N, and a width that {heads} heads divide"
        )
    if not query.is_floating_point():
        raise RuntimeError(
            f"{_OP}: query is {query.dtype}; softmax needs real floating-point scores"
        )


def _as_bias(name: str, mask: Tensor, query: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    """A mask as what is added to the scores."""
    if layout_of(_OP, mask).shape not in shapes:
        error = RuntimeError if name == "attn_mask" else AssertionError
        raise error(f"{_OP}: {name} has shape {tuple(mask.shape)}; pass one of {list(shapes)}")
    if mask.dtype is dtypes.bool:
        return query.new_zeros(mask.shape).masked_fill(mask, -math.inf)
    if not mask.is_floating_point():
        raise AssertionError(f"{_OP}: {name} is {mask.dtype}; pass bool or floating point")
    return mask.to(query.dtype)


def _merged(
    attn_mask: Tensor | None, padding: Tensor | None, q: Tensor, keys: int, batched: bool
) -> Tensor | None:
    """The sum of the masks, which broadcasts to (batch, heads, queries, keys)."""
    (batch, heads, queries, _), bias = q.shape, None
    if attn_mask is not None:
        bias = _as_bias("attn_mask", attn_mask, q, (queries, keys), (batch * heads, queries, keys))
        bias = bias.reshape(batch, heads, queries, keys) if bias.ndim == 3 else bias
    if padding is None:
        return bias
    padding = _as_bias("key_padding_mask", padding, q, (batch, keys) if batched else (keys,))
    padding = padding.reshape(batch, 1, 1, keys)
    return padding if bias is None else bias + padding


@deferrable
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The output of `nn.MultiheadAttention` for (length, batch, features), and its weights.

    A bool mask is True where attention is forbidden. `is_causal` only says that `attn_mask` is the
    causal one. `static_k` and `static_v`, of (batch * heads, length, features), replace the
    projected keys and values. A query that may attend to nothing gets weights of zero.
    """
    width, batched = embed_dim_to_check, layout_of(_OP, query).ndim == 3
    _check_operands(query, key, value, width, num_heads)
    if is_causal and attn_mask is None:
        raise RuntimeError(f"{_OP}: is_causal only describes attn_mask; pass the causal mask too")
    weights: tuple[Tensor | None, ...] = (q_proj_weight, k_proj_weight, v_proj_weight)
    if not use_separate_proj_weight:
        weights = (None,) if in_proj_weight is None else tuple(in_proj_weight.chunk(3))
    biases = (None,) * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
    batch, head_width = query.shape[1] if batched else 1, width // num_heads

    def by_heads(x: Tensor) -> Tensor:
        return widened(x).reshape(x.shape[0], batch, num_heads, head_width).permute(1, 2, 0, 3)

    def projected(
        x: Tensor, weight: Tensor | None, bias: Tensor | None, static: Tensor | None
    ) -> Tensor:
        if weight is None:
            raise AssertionError(f"{_OP}: a projection is None; pass in_proj_weight, or all three")
        return by_heads(linear(x, weight, bias) if static is None else static.transpose(0, 1))

    q, k, v = map(projected, (query, key, value), weights, biases, (None, static_k, static_v))
    keys = k.shape[2]
    mask = _merged(attn_mask, key_padding_mask, q, keys, batched)
    if bias_k is not None and bias_v is not None:
        k, v = (
            cat([x, by_heads(extra.expand(1, batch, width))], 2)
            for x, extra in ((k, bias_k), (v, bias_v))
        )
    elif bias_k is not bias_v:
        raise AssertionError(f"{_OP}: one of bias_k and bias_v is None; pass both or neither")
    if add_zero_attn:
        k, v = pad(k, (0, 0, 0, 1)), pad(v, (0, 0, 0, 1))
    if mask is not None and k.shape[2] > keys:
        mask = pad(mask, (0, k.shape[2] - keys))

    scale, shape = head_width**-0.5, (*q.shape[:-1], k.shape[2])
    is_whole = need_weights or (training and dropout_p) or not 0 <= dropout_p <= 1
    if is_whole or not blocked_attention.suits(shape, q, v, mask):
        scores = widened(q @ k.mT)  # autocast narrows a product
        shares = dropout(weights_of(scores, mask, scale, False), dropout_p, training)
        mixed = shares @ v
    else:
        mixed = blocked_attention.attend(q, k, v, mask, scale, False)
    mixed = narrowed(mixed, query).permute(2, 0, 1, 3).reshape(query.shape)
    output = linear(mixed, out_proj_weight, out_proj_bias)
    if not need_weights:
        return output, None
    shares = narrowed(shares.mean(1) if average_attn_weights else shares, output)
    return output, shares if batched else shares[0]

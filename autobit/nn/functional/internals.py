"""The private helpers of PyTorch's `nn.functional` that copies of its attention layer import."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.core import dtypes
from autobit.core.events import warn
from autobit.nn import _reduction
from autobit.ops.products.matmul import linear
from autobit.tensor import Tensor

_Reduction = _reduction


def _none_or_dtype(input: Tensor | None) -> dtypes.dtype | None:
    return None if input is None else input.dtype


def _canonical_mask(
    mask: Tensor | None,
    mask_name: str,
    other_type: dtypes.dtype | None,
    other_name: str,
    target_type: dtypes.dtype,
    check_other: bool = True,
) -> Tensor | None:
    """A mask as what is added to the scores: -inf where a bool one is True."""
    if mask is None:
        return None
    if mask.dtype is not dtypes.bool and not mask.is_floating_point():
        raise AssertionError(f"{mask_name} is {mask.dtype}; pass bool or floating point")
    if check_other and other_type not in (None, mask.dtype):
        warn(f"{mask_name} is {mask.dtype} and {other_name} is {other_type}; give them one dtype")
    if mask.is_floating_point():
        return mask
    return mask.new_zeros(mask.shape, dtype=target_type).masked_fill(mask, -math.inf)


def _in_projection(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    w_q: Tensor,
    w_k: Tensor,
    w_v: Tensor,
    b_q: Tensor | None = None,
    b_k: Tensor | None = None,
    b_v: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    return linear(q, w_q, b_q), linear(k, w_k, b_k), linear(v, w_v, b_v)


def _in_projection_packed(
    q: Tensor, k: Tensor, v: Tensor, w: Tensor, b: Tensor | None = None
) -> tuple[Tensor, ...]:
    """`_in_projection`, with the three weights in one tensor and the three biases in another."""
    return tuple(map(linear, (q, k, v), w.chunk(3), (None,) * 3 if b is None else b.chunk(3)))


def _mha_shape_check(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_padding_mask: Tensor | None,
    attn_mask: Tensor | None,
    num_heads: int,
) -> bool:
    """Whether the operands of attention have a batch dimension, once they are seen to agree."""
    ndim = query.ndim
    fits = ndim in (2, 3) and key.ndim == value.ndim == ndim
    fits = fits and (key_padding_mask is None or key_padding_mask.ndim == ndim - 1)
    if fits and attn_mask is not None and attn_mask.ndim != 2:
        by_head = (num_heads, len(query), len(key))
        fits = attn_mask.ndim == 3 and (ndim == 3 or attn_mask.shape == by_head)
    if not fits:
        given = query, key, value, key_padding_mask, attn_mask
        raise AssertionError(
            f"attention: query, key, value and the masks have shapes "
            f"{[x if x is None else list(x.shape) for x in given]}; pass [L, N, E], [S, N, *], "
            "[S, N, *], [N, S] and [L, S] or [N * heads, L, S], all with or without N"
        )
    return ndim == 3


def _check_key_padding_mask(key_padding_mask: Tensor, src_len: int, bsz: int) -> None:
    if key_padding_mask.shape[:2] != (bsz, src_len):
        raise AssertionError(
            f"key_padding_mask has shape {list(key_padding_mask.shape)}; pass {[bsz, src_len]}"
        )


def _verify_batch_size(size: Sequence[int]) -> None:
    if size[0] * math.prod(size[2:]) == 1:
        raise ValueError(f"shape {list(size)} has 1 value per channel; train on a larger batch")


def _verify_spatial_size(size: Sequence[int]) -> None:
    if math.prod(size[2:]) == 1:
        raise ValueError(f"shape {list(size)} has 1 spatial element; train on a larger input")

"""Attention for a block of queries at a time, so that its memory is linear in the length."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.core.layout import Array, Layout, allocate
from autobit.core.modes import differentiating
from autobit.dispatch import Op
from autobit.nn.functional import attention_weights as formulas
from autobit.ops.loops.scan import EACH, is_transformed, repeat
from autobit.tensor import Tensor

# The scores of a block stay in the cache. With few of them in all, blocks gain nothing.
_BLOCK_BYTES, _FEWEST_ROWS = 1 << 18, 24
_FEWEST_SCORES_OF_A_HEAD, _FEWEST_SCORES = 1 << 14, 1 << 19


class _Block(NamedTuple):
    """It takes the queries, keys and values, other tensors, any mask, and any positions."""

    work: Callable[..., None]
    scale: float
    has_mask: bool
    is_causal: bool

    def __call__(self, *tensors: Tensor) -> None:
        self.work(self, *tensors)

    def logits(self, query: Tensor, key: Tensor, masks: Sequence[Tensor]) -> Tensor:
        mask = masks[0] if self.has_mask else None
        if self.is_causal:
            mask = formulas.within(mask, masks[-2] >= masks[-1])
        return formulas.logits_of(query @ key.mT, mask, self.scale)


def _forward_block(
    block: _Block, query: Tensor, key: Tensor, value: Tensor, *others: Tensor
) -> None:
    out, peak, total, *masks = others
    logits = block.logits(query, key, masks)
    peak.copy_(logits.amax(-1, True))
    exponentials = formulas.EXPONENTIALS(logits, peak)
    total.copy_(exponentials.sum(-1, True))
    out.copy_(formulas.SHARES(exponentials @ value, total))


def _backward_block(
    block: _Block, query: Tensor, key: Tensor, value: Tensor, *others: Tensor
) -> None:
    grad, out, peak, total, of_query, of_key, of_value, *masks = others
    # The division by the total is made on the gradient, which is much the smaller.
    grad = formulas.SHARES(grad, total)
    mean = (grad * out).sum(-1, True)
    exponentials = formulas.EXPONENTIALS(block.logits(query, key, masks), peak)
    of_value.add_(exponentials.mT @ grad)
    of_scores = formulas.LOGIT_GRAD(grad @ value.mT, exponentials, mean, block.scale)
    of_query.copy_(of_scores @ key)
    of_key.add_(of_scores.mT @ query)


def _in_blocks(
    work: Callable[..., None],
    arrays: Sequence[tuple[Array, bool]],
    mask: Array | None,
    scale: float,
    is_causal: bool,
) -> None:
    """Each array comes with whether it has a row for each query. The first two are as they say."""
    (*batch, length, _), keys = arrays[0][0].shape, arrays[1][0].shape[-2]
    arrays, batch = [(x[None, None], is_cut) for x, is_cut in arrays], [1, 1, *batch]
    if mask is not None:
        arrays.append((np.broadcast_to(mask, (*batch, length, keys)), True))
    if is_causal:
        places = np.arange(length, dtype=np.int32)[:, None], np.arange(keys, dtype=np.int32)[None]
        arrays += [(np.broadcast_to(x, (*batch, *x.shape)), x is places[0]) for x in places]
    fitting = _BLOCK_BYTES // (keys * arrays[0][0].itemsize * _FEWEST_ROWS)
    most = _FEWEST_ROWS << max(fitting.bit_length() - 1, 0)
    rows = next(
        (n for n in range(min(3 * most // 2, length), most // 2, -1) if not length % n), most
    )
    body, whole = _Block(work, scale, mask is not None, is_causal), length - length % rows
    for start, count, height in (0, whole // rows, rows), (whole, 1, length - whole):
        if not count * height:
            continue
        # The longest dimension runs natively, and threads share another one, but never the blocks.
        counts = (*batch, count)
        *order, native = sorted(range(len(counts)), key=counts.__getitem__)
        order = [*sorted(order, key=lambda dim: dim < len(batch)), native]
        stacks = []
        for x, is_cut in arrays:
            part, step = (x[..., start:, :], height * x.strides[-2]) if is_cut else (x, 0)
            shape = (*(counts[n] for n in order), height if is_cut else x.shape[-2], x.shape[-1])
            steps = (*x.strides[:-2], step)
            strides = (*(steps[n] for n in order), *x.strides[-2:])
            stacks.append((np.lib.stride_tricks.as_strided(part, shape, strides), 0, EACH))
        repeat(body, stacks, *(counts[n] for n in order))


def _layouts(query: Layout, key: Layout, value: Layout, mask: Any, **params: Any) -> Any:
    widths = value.shape[-1], 1, 1
    return tuple([Layout.dense(query.dtype, (*query.shape[:-1], n)) for n in widths])


def _attend(
    query: Array, key: Array, value: Array, mask: Any, *, scale: float, is_causal: bool
) -> tuple[Array, ...]:
    """The result, and for each query the largest logit and the sum of the exponentials."""
    results = [allocate((*query.shape[:-1], n), query.dtype) for n in (value.shape[-1], 1, 1)]
    arrays = [(query, True), (key, False), (value, False), *((x, True) for x in results)]
    _in_blocks(_forward_block, arrays, mask, scale, is_causal)
    return tuple(results)


def _grads(
    query: Array, key: Array, value: Array, mask: Any, *rest: Array, scale: float, is_causal: bool
) -> tuple[Array, ...]:
    operands = query, key, value
    grads = tuple([np.zeros(x.shape, x.dtype) for x in operands])
    arrays = [*zip((*operands, *rest, *grads), (True, False, False, *[True] * 5, False, False))]
    _in_blocks(_backward_block, arrays, mask, scale, is_causal)
    return grads


_GRADS = Op(
    "blocked_attention_backward",
    _grads,
    shape=lambda *given, **params: tuple([Layout.dense(x.dtype, x.shape) for x in given[:3]]),
    can_fail=False,
)


def _backward(
    grads: list[Any],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: tuple[Tensor, ...],
    scale: float,
    is_causal: bool,
) -> tuple[Tensor | None, ...]:
    grad = grads[0]
    if not (differentiating() or is_transformed()):
        params = {"scale": scale, "is_causal": is_causal}
        return *_GRADS.results(query, key, value, mask, grad, *out, **params), None
    weights = formulas.weights_of(query @ key.mT, mask, scale, is_causal)
    of_scores = formulas.scores_grad(grad @ value.mT, weights, scale)
    return of_scores @ key, of_scores.mT @ query, weights.mT @ grad, None


_ATTEND = Op("blocked_attention", _attend, joint=_backward, shape=_layouts, can_fail=False)


def suits(shape: Sequence[int], query: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    """Whether to take scores of this shape in blocks."""
    return (
        shape[-2] * shape[-1] >= _FEWEST_SCORES_OF_A_HEAD
        and math.prod(shape) >= _FEWEST_SCORES
        and query._layout.shape[-1] * value._layout.shape[-1] > 0
        and not is_transformed()
        and not (mask is not None and mask.requires_grad)
    )


def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, is_causal: bool
) -> Tensor:
    """The three have the same leading dimensions."""
    result = _ATTEND.results(query, key, value, mask, scale=scale, is_causal=is_causal)[0]
    return result.clone() if result.requires_grad else result  # the caller is free to change it

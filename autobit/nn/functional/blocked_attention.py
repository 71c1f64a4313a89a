"""Attention for a block of queries at a time, so that its memory is linear in the length."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autobit.core.deferring import Frozen
from autobit.core.layout import Array, Layout
from autobit.core.modes import differentiating
from autobit.dispatch import Op
from autobit.nn.functional import attention_weights as formulas
from autobit.ops.as_programs import compiled, plainly_on
from autobit.ops.creation.ranges import arange
from autobit.ops.loops.scan import is_transformed
from autobit.tensor import Tensor

# With fewer, blocks gain nothing.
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


def _whole(block: _Block, layouts: Sequence[Layout], *operands: Any) -> tuple[Array, ...]:
    """All the queries as one block, for a call that is not lowered."""

    def run(query: Tensor, key: Tensor, value: Tensor, mask: Any, *others: Tensor) -> list[Tensor]:
        results, masks = [query.new_zeros(x.shape) for x in layouts], [mask] * block.has_mask
        if block.is_causal:
            masks += arange(query.shape[-2])[:, None], arange(key.shape[-2])
        block(query, key, value, *others, *results, *masks)
        return results

    return plainly_on(run, *operands)


def _layouts(query: Layout, key: Layout, value: Layout, mask: Any, *, blocks: Frozen) -> Any:
    """The result, and for each query the largest logit and the sum of the exponentials."""
    widths = value.shape[-1], 1, 1
    return tuple([Layout.dense(query.dtype, (*query.shape[:-1], n)) for n in widths])


def _attend(query: Array, key: Array, value: Array, mask: Any, *, blocks: Frozen) -> Any:
    return _run(_ATTEND, query, key, value, mask, blocks=blocks)


def _run(op: Op, *operands: Any, blocks: Frozen) -> tuple[Array, ...]:
    assert op.shape is not None
    widths = tuple([x.shape[-1] for x in operands[:3] if x is not None])
    found = compiled(op, operands, {"blocks": blocks}, widths)
    layouts = (None if x is None else Layout.of(x) for x in operands)
    return found or _whole(blocks[0], op.shape(*layouts, blocks=blocks), *operands)


_GRADS: Op = Op(
    "blocked_attention_backward",
    lambda *operands, blocks: _run(_GRADS, *operands, blocks=blocks),
    shape=lambda *given, blocks: tuple([Layout.dense(x.dtype, x.shape) for x in given[:3]]),
    can_fail=False,
    lowering="loops.attention",
)


def _backward(
    grads: list[Any],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: tuple[Tensor, ...],
    blocks: Frozen,
) -> tuple[Tensor | None, ...]:
    grad, (block,) = grads[0], blocks
    if not (differentiating() or is_transformed()):
        blocks = Frozen([block._replace(work=_backward_block)])
        return *_GRADS.results(query, key, value, mask, grad, *out, blocks=blocks), None
    weights = formulas.weights_of(query @ key.mT, mask, block.scale, block.is_causal)
    of_scores = formulas.scores_grad(grad @ value.mT, weights, block.scale)
    return of_scores @ key, of_scores.mT @ query, weights.mT @ grad, None


_ATTEND: Op = Op(
    "blocked_attention",
    _attend,
    joint=_backward,
    shape=_layouts,
    can_fail=False,
    lowering="loops.attention",
)


def suits(shape: Sequence[int], query: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    """Whether to take scores of this shape in blocks."""
    return (
        shape[-2] * shape[-1] >= _FEWEST_SCORES_OF_A_HEAD
        and math.prod(shape) >= _FEWEST_SCORES
        and query._layout.shape[-1] * value._layout.shape[-1] > 0
        and not (is_transformed() or query.is_cuda)
        and not (mask is not None and mask.requires_grad)
    )


def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, is_causal: bool
) -> Tensor:
    """The three have the same leading dimensions."""
    blocks = Frozen([_Block(_forward_block, scale, mask is not None, is_causal)])
    result = _ATTEND.results(query, key, value, mask, blocks=blocks)[0]
    return result.clone() if result.requires_grad else result  # the caller is free to change it

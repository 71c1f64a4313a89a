"""Vectors for indices: rows of a table, or one-hot."""

from __future__ import annotations

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Shape
from autobit.core.shapes import as_int
from autobit.dispatch import FusedOp
from autobit.ops.creation.ranges import arange
from autobit.ops.indexing.primitives import INDEX, as_int64, as_result, put_
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.reductions.numpy_keywords import second_names
from autobit.ops.reductions.sums import narrowed, widened
from autobit.tensor import Tensor

__all__ = ["embedding", "one_hot"]


def _rows(weight: Tensor, index: Tensor) -> Tensor:
    return as_result(INDEX(weight, index, blame="embedding", wraps=False))


def _table_grad(
    grad: Tensor, weight_shape: Shape, index: Tensor, padding: int | None, averaged: bool
) -> Tensor:
    total = grad.new_zeros(weight_shape)
    put_("embedding", total, (index,), grad, accumulate=np.add)
    if padding is not None:
        total[padding].zero_()
    if not averaged:
        return total
    uses = index.new_zeros(weight_shape[0], 1)
    put_("embedding", uses, (index,), index.new_ones(()), accumulate=np.add)
    return total / uses.clamp_min(1)


EMBEDDING = FusedOp(
    "embedding",
    lambda weight, index, *, padding, averaged: _rows(weight, index),
    [_table_grad, None],
)


def padding_row(op: str, padding_idx: int | None, rows: int) -> int | None:
    """`padding_idx` counted from the front."""
    if padding_idx is None:
        return None
    if not -rows <= (row := as_int(op, "padding_idx", padding_idx)) < rows:
        raise AssertionError(f"{op}: padding_idx is {row}; pass one within the {rows} embeddings")
    return row % rows


def renormalise(table: Tensor, index: Tensor, max_norm: float, norm_type: float) -> None:
    rows = widened(_rows(table, index))
    norms = rows.norm(norm_type, -1, keepdim=True)
    shortened = WHERE(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    put_("embedding", table, (index,), narrowed(shortened, table))


@deferrable
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The row of `weight` for each index in `input`. Row `padding_idx` gets no gradient.

    With `max_norm`, each row used is first shortened to that norm, in `weight` itself. With
    `scale_grad_by_freq`, a row's gradient is divided by the number of times that it was used.
    `sparse` changes no value: the gradient is dense, and `SparseAdam` moves its nonzero rows.
    """
    layout_of("embedding", input)
    shape = layout_of("embedding", weight).shape
    if len(shape) != 2:
        raise RuntimeError(f"embedding: weight has shape {list(shape)}; pass a 2-D table")
    if input._dtype is not dtypes.int64 and input._dtype is not dtypes.int32:
        raise RuntimeError(f"embedding: the indices are {input._dtype}; convert them with .long()")
    index, padding = as_int64(input), padding_row("embedding", padding_idx, shape[0])
    if max_norm is not None:
        renormalise(weight.detach(), index, max_norm, norm_type)
    return EMBEDDING(weight, index, padding=padding, averaged=bool(scale_grad_by_freq))


@second_names(input="tensor")
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension that is 1 at each index and 0 elsewhere, in int64.

    By default it is just long enough for the largest index.
    """
    size, count = layout_of("one_hot", tensor).size, as_int("one_hot", "num_classes", num_classes)
    if tensor._dtype is not dtypes.int64:
        raise RuntimeError(f"one_hot: the indices are {tensor._dtype}; convert them with .long()")
    if count == -1 and size:
        count = max(int(tensor.max()) + 1, 1)
    if count < 1:
        raise RuntimeError(
            f"one_hot: num_classes is {count} for {size} indices; pass a positive number"
        )
    classes = arange(count, device=tensor.device)
    checked = INDEX(classes, tensor, blame="one_hot", wraps=False)
    return (checked.contiguous().unsqueeze(-1) == classes).long()

"""Giving a tensor another number of elements, in place."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from autobit.core.base import layout_of
from autobit.core.device import contiguous_format, memory_format as Format, order_for
from autobit.core.layout import Layout, Shape, dense_strides
from autobit.core.shapes import as_shape

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["resize_as_"]


def _resize(op: str, input: Tensor, shape: Shape, order: Shape | None, reorder: bool) -> Tensor:
    if shape == input._layout.shape and not reorder:
        return input
    if input.requires_grad:
        raise RuntimeError(f"{op}: cannot resize a tensor that requires grad; use reshape")
    stored = input._storage.layout.span // input.itemsize - input.storage_offset()
    memory, count = input.as_strided((max(stored, 0),), (1,)), math.prod(shape)
    if count > stored:
        kept, memory = memory, input.new_zeros(count)
        memory[: len(kept)] = kept
    return input.set_(memory, 0, shape, dense_strides(shape, 1, order))


def resize_(
    input: Tensor,
    *sizes: Any,
    size: Sequence[int] | None = None,
    memory_format: Format | None = None,
) -> Tensor:
    """Read the tensor's memory densely under a new shape, whatever its strides were.

    If that is too small, the tensor moves to a larger copy of it, and its views stay behind.
    """
    shape = as_shape("resize_", sizes if size is None else (*sizes, size))
    same_ndim = Layout.dense(input._layout.dtype, shape)
    order = order_for("resize_", same_ndim, memory_format or contiguous_format)
    return _resize("resize_", input, shape, order, memory_format is not None)


def resize_as_(
    input: Tensor, the_template: Tensor, *, memory_format: Format | None = None
) -> Tensor:
    """`resize_` to the shape of another tensor."""
    op = "resize_as_"
    layout_of(op, input)
    template = layout_of(op, the_template)
    order = order_for(op, template, memory_format or contiguous_format)
    return _resize(op, input, template.shape, order, memory_format is not None)


class Methods:
    resize_ = resize_
    resize_as_ = resize_as_

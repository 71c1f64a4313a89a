"""New tensors of a given shape that hold one value. Their keywords are `creation.Options`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from autobit.core import dtypes
from autobit.core.base import Number, layout_of
from autobit.core.device import contiguous_format, memory_format, order_for, preserve_format
from autobit.core.layout import Array, Layout, Shape, allocate
from autobit.core.promotion import category_of_number
from autobit.core.shapes import as_int, as_ints, as_shape
from autobit.dispatch import Factory
from autobit.ops.copies.writes import check_fits, number_as
from autobit.ops.creation.options import Creation, Options, as_number, shape_given

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "eye",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "scalar_tensor",
    "zeros",
    "zeros_like",
]


def _full(value: Number, *, shape: Shape, dtype: dtypes.dtype, order: Shape | None) -> Array:
    array = allocate(shape, dtype._numpy, order)
    array.fill(value if type(value) is int and 0 <= value <= 1 else number_as(value, dtype))
    return array


def as_asked(
    *operands: Any, shape: Shape, dtype: dtypes.dtype, order: Shape | None, **rest: Any
) -> Layout:
    """The shape rule of a factory that is told the layout of its result."""
    return Layout.dense(dtype._numpy, shape, order)


FULL = Factory(
    "full", _full, (), shape=as_asked, can_fail=False, lowering="elementwise.copy_or_fill"
)


def filled_like(input: Tensor, value: int, shape: Shape) -> Tensor:
    """`new_full` for backward formulas, whose arguments need no checks."""
    return FULL(value, shape=shape, dtype=input._dtype, order=None, device=input._layout.device)


def _filled(new: Creation, value: Number, shape: Shape, order: Shape | None = None) -> Tensor:
    return new.finish(FULL(value, shape=shape, dtype=new.dtype, order=order, device=new.device))


def _fill_value(new: Creation, given: Number | Tensor) -> Number:
    if type(given) is int and 0 <= given <= 1:
        return given  # every dtype holds these
    value = as_number(new.op, "the value", given)
    check_fits(new.op, value, new.dtype)
    return value


def _like(
    op: str, input: Tensor, value: Number | Tensor, format: memory_format, options: Options
) -> Tensor:
    layout = layout_of(op, input)
    new = Creation(op, options, input._dtype, input._layout.device)
    return _filled(
        new, _fill_value(new, value), layout.shape, order_for(op, layout, format or preserve_format)
    )


def empty(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    memory_format: memory_format = contiguous_format,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor whose values are not specified."""
    shape, new = shape_given("empty", sizes, size), Creation("empty", options)
    if memory_format is preserve_format:
        raise RuntimeError("empty: preserve_format has no tensor to follow; use empty_like")
    same_ndim = Layout.dense(new.dtype._numpy, shape)
    return _filled(new, 0, shape, order_for("empty", same_ndim, memory_format or contiguous_format))


def zeros(
    *sizes: int | Sequence[int], size: Sequence[int] | None = None, **options: Unpack[Options]
) -> Tensor:
    """A tensor of zeros, as in `zeros(2, 3)` or `zeros((2, 3), dtype=int64)`."""
    return _filled(Creation("zeros", options), 0, shape_given("zeros", sizes, size))


def ones(
    *sizes: int | Sequence[int], size: Sequence[int] | None = None, **options: Unpack[Options]
) -> Tensor:
    """A tensor of ones, as in `ones(2, 3)` or `ones((2, 3), dtype=int64)`."""
    return _filled(Creation("ones", options), 1, shape_given("ones", sizes, size))


def full(size: Sequence[int], fill_value: Number | Tensor, **options: Unpack[Options]) -> Tensor:
    """A tensor that holds one value everywhere. By default, the value decides the dtype."""
    value = as_number("full", "the value", fill_value)
    new = Creation("full", options, dtypes.default_of(category_of_number("full", value)))
    return _filled(new, _fill_value(new, value), as_shape("full", (size,)))


def scalar_tensor(s: Number | Tensor, **options: Unpack[Options]) -> Tensor:
    """A 0-dim tensor, by default of the default dtype whatever the number's type."""
    new = Creation("scalar_tensor", options)
    return _filled(new, _fill_value(new, s), ())


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """An `n` by `m` matrix with ones on its diagonal. It is square by default."""
    new = Creation("eye", options)
    shape = as_shape("eye", (as_int("eye", "n", n), as_int("eye", "m", n if m is None else m)))
    matrix = FULL(0, shape=shape, dtype=new.dtype, order=None, device=new.device)
    matrix.diagonal().fill_(1)
    return new.finish(matrix)


def _strided(new: Creation, size: Sequence[int], stride: Sequence[int]) -> Tensor:
    shape, steps = as_shape(new.op, (size,)), as_ints(new.op, (stride,))
    if len(steps) != len(shape) or min(steps, default=0) < 0:
        raise RuntimeError(
            f"{new.op}: strides {list(steps)} do not suit shape {list(shape)}; "
            "pass one for each dimension, none negative"
        )
    count = Layout(dtypes.uint8._numpy, shape, steps).span
    memory = FULL(0, shape=(count,), dtype=new.dtype, order=None, device=new.device)
    return new.finish(memory.as_strided(shape, steps).detach())


def empty_strided(size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]) -> Tensor:
    """`empty`, with these strides, counted in elements."""
    return _strided(Creation("empty_strided", options), size, stride)


def empty_permuted(
    size: Sequence[int], physical_layout: Sequence[int], **options: Unpack[Options]
) -> Tensor:
    """`empty`, with the dimensions in this order in memory, the outermost first."""
    op = "empty_permuted"
    shape, order = as_shape(op, (size,)), as_ints(op, (physical_layout,))
    if sorted(order) != list(range(len(shape))):
        raise RuntimeError(
            f"{op}: physical_layout is {list(order)}; name each of the {len(shape)} dimensions once"
        )
    return _filled(Creation(op, options), 0, shape, order)


def empty_like(
    input: Tensor, *, memory_format: memory_format = preserve_format, **options: Unpack[Options]
) -> Tensor:
    """`empty`, with the shape, dtype, device and memory order of `input`."""
    return _like("empty_like", input, 0, memory_format, options)


def zeros_like(
    input: Tensor, *, memory_format: memory_format = preserve_format, **options: Unpack[Options]
) -> Tensor:
    """`zeros`, with the shape, dtype, device and memory order of `input`."""
    return _like("zeros_like", input, 0, memory_format, options)


def ones_like(
    input: Tensor, *, memory_format: memory_format = preserve_format, **options: Unpack[Options]
) -> Tensor:
    """`ones`, with the shape, dtype, device and memory order of `input`."""
    return _like("ones_like", input, 1, memory_format, options)


def full_like(
    input: Tensor,
    fill_value: Number | Tensor,
    *,
    memory_format: memory_format = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """`full`, with the shape, dtype, device and memory order of `input`."""
    return _like("full_like", input, fill_value, memory_format, options)


def new_empty(
    input: Tensor,
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`empty`, by default of this tensor's dtype and on its device."""
    new = Creation("new_empty", options, input._dtype, input._layout.device)
    return _filled(new, 0, shape_given("new_empty", sizes, size))


def new_zeros(
    input: Tensor,
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`zeros`, by default of this tensor's dtype and on its device."""
    new = Creation("new_zeros", options, input._dtype, input._layout.device)
    return _filled(new, 0, shape_given("new_zeros", sizes, size))


def new_ones(
    input: Tensor,
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`ones`, by default of this tensor's dtype and on its device."""
    new = Creation("new_ones", options, input._dtype, input._layout.device)
    return _filled(new, 1, shape_given("new_ones", sizes, size))


def new_full(
    input: Tensor, size: Sequence[int], fill_value: Number | Tensor, **options: Unpack[Options]
) -> Tensor:
    """`full`, by default of this tensor's dtype and on its device."""
    new = Creation("new_full", options, input._dtype, input._layout.device)
    return _filled(new, _fill_value(new, fill_value), as_shape("new_full", (size,)))


def new_empty_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]
) -> Tensor:
    """`empty_strided`, by default of this tensor's dtype and on its device."""
    return _strided(
        Creation("new_empty_strided", options, input._dtype, input._layout.device), size, stride
    )


class Methods:
    _filled_like = filled_like
    new_empty = new_empty
    new_empty_strided = new_empty_strided
    new_full = new_full
    new_ones = new_ones
    new_zeros = new_zeros

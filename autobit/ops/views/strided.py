"""Views given by raw strides, whose elements may overlap. See Note [In place on a view]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.bits import apply_bits
from autobit.core.base import layout_of, offset_of, window_on
from autobit.core.dtypes import FROM_NUMPY
from autobit.core.layout import Array, Layout, Shape, Window, dense_strides, restrided
from autobit.core.levels import Batch
from autobit.core.modes import current
from autobit.core.shapes import as_int, as_ints, as_shape, wrap_dim
from autobit.dispatch import Op, Operands, Params, ViewOp
from autobit.ir.scalar.expression import identity
from autobit.ops.shape_rules import same_order
from autobit.ops.views.dimensions import in_place_view
from autobit.tape.views import base_of, check_window, is_sealed

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["as_strided"]


class WindowOp(ViewOp):
    """Any view of the source's storage: `window` at `offset` bytes from the source's start.

    `whole` is the source's own layout.
    """

    @staticmethod
    def shape(x: Layout, *, window: Layout, offset: int, **params: Any) -> Window:
        return Window(window, offset)

    def bits_after(self, bits: int, params: Params) -> int:
        return params["window"].bits

    def execute(self, operands: Operands, params: Params) -> Any:
        (source,) = operands
        return window_on(source._storage, params["window"], offset_of(source) + params["offset"])


def _scatter_window(x: Array, *, window: Layout, offset: int, whole: Layout) -> Array:
    memory, stored = np.zeros(whole.span, np.uint8), apply_bits(x, window.bits)
    if window.overlaps_itself():
        # Steps of one component, since a complex window may start on an odd one.
        step = x.real.itemsize
        slots = Layout(x.dtype, ((whole.span - x.itemsize) // step + 1,), (step,)).over(memory)
        np.add.at(slots, (window.offsets().ravel() + offset) // step, np.ravel(stored))
    else:
        window.over(memory, offset)[...] = stored
    # The sum is dense, and has no negative zero where the window did not reach.
    return apply_bits(whole.over(memory), whole.bits) + 0.0


def from_window(grad: Tensor, window: Layout, offset: int, whole: Layout) -> Tensor:
    """The adjoint of taking a window of a tensor that has the layout `whole`."""
    return FROM_WINDOW(grad, window=window, offset=offset, whole=whole)


def take_window(input: Tensor, window: Layout, offset: int) -> Tensor:
    return WINDOW(input, window=window, offset=offset, whole=input._layout)


def laid_out(input: Tensor, layout: Layout) -> Tensor:
    """A copy that shows the same values through these strides and bits, with zeros in any gaps."""
    dtype = FROM_NUMPY[layout.dtype]
    memory = input.new_zeros(-(-layout.span // dtype.itemsize), dtype=dtype)
    return take_window(memory, layout, 0).detach().copy_(input)


def _batch_windows(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    """The samples' memories lie end to end."""
    step = params["whole"].span
    stacked = {
        name: own.replace(shape=(level.size, *own.shape), strides=(step, *own.strides))
        for name, own in (("window", params["window"]), ("whole", params["whole"]))
    }
    return op(level.batch_of(operands[0]), **params | stacked)


WINDOW = WindowOp(
    "as_strided",
    identity,
    from_window,
    of_any_layout=lambda x, *, window, offset, whole: take_window(
        laid_out(x, whole), window, offset
    ),
)
FROM_WINDOW = Op(
    "as_strided_adjoint",
    _scatter_window,
    [lambda grad, window, offset, whole: take_window(laid_out(grad, whole), window, offset)],
    shape=lambda x, *, window, offset, whole: same_order(whole),
    can_fail=False,
    linear="first",
    lowering="indexed.from_window",
    takes_narrow_floats=True,
    batching=_batch_windows,
)


def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A view of the tensor's storage with any shape, strides and offset, counted in elements."""
    layout = layout_of("as_strided", input)
    shape, steps = as_shape("as_strided", (size,)), as_ints("as_strided", (stride,))
    start = input.storage_offset() if storage_offset is None else storage_offset
    start = as_int("as_strided", "storage_offset", start)
    window = Layout(layout.dtype, shape, tuple(n * layout.itemsize for n in steps), input._bits)
    available = input._storage.layout.span
    absurd = max((math.prod(filter(None, shape)), *steps)) >= 2**59
    if (
        len(shape) != len(steps)
        or min((*steps, start)) < 0
        or absurd
        or (window.span and start * layout.itemsize + window.span > available)
    ):
        raise RuntimeError(
            f"as_strided: size {list(shape)}, stride {list(steps)} and offset {start} are out of "
            f"bounds for a storage of {available // layout.itemsize} elements; pass one stride for "
            "each size, none negative, that stay inside it"
        )
    offset = start * layout.itemsize - offset_of(input)
    source, base = input, base_of(input)
    if current.recording and input.requires_grad:
        inside = layout.is_dense and 0 <= offset <= layout.nbytes - window.span
        if base is not None and not (inside or is_sealed(input)):
            # The window may show elements that are not the input's; their gradient is the base's.
            source, offset = base, offset + offset_of(input) - offset_of(base)
        check_window("as_strided", take_window(source.detach(), window, offset), source)
    return take_window(source, window, offset)


def _unfolded(layout: Layout, dim: int, size: int, step: int) -> Layout:
    shape, strides = list(layout.shape), list(layout.strides)
    if not shape:
        return layout.replace(shape=(size,), strides=(layout.dtype.itemsize,))
    shape[dim] = (shape[dim] - size) // step + 1
    strides[dim] *= step if shape[dim] > 1 else 1
    return layout.replace(shape=(*shape, size), strides=(*strides, layout.strides[dim]))


def _unfold(x: Array, *, dim: int, size: int, step: int) -> Array:
    window = _unfolded(Layout.of(x), dim, size, step)
    return restrided(x, window.shape, window.strides)


def _fold(grad: Tensor, x_shape: Shape, dim: int, size: int, step: int) -> Tensor:
    whole = Layout(grad._layout.dtype, x_shape, dense_strides(x_shape, grad._dtype.itemsize))
    return from_window(grad, _unfolded(whole, dim, size, step), 0, whole)


UNFOLD = ViewOp("unfold", _unfold, _fold, shape=lambda x, **params: Window(_unfolded(x, **params)))


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows of `size` along a dimension, `step` apart, in a new last dimension."""
    shape = layout_of("unfold", input).shape
    dim = wrap_dim("unfold", dimension, len(shape))
    size, step = as_int("unfold", "size", size), as_int("unfold", "step", step)
    length = shape[dim] if shape else 1
    if not 0 <= size <= length or step < 1:
        raise RuntimeError(
            f"unfold: got size {size} and step {step}; pass a size in [0, {length}] and a step "
            "of at least 1"
        )
    return UNFOLD(input, dim=dim, size=size, step=step)


class Methods:
    _from_window = from_window
    _laid_out = laid_out
    _window = take_window
    as_strided = as_strided
    as_strided_ = in_place_view(as_strided)
    unfold = unfold

"""The two ops that move data by index, of which all indexing, gathering and scattering is made.

Both take int64 indices that broadcast together and index the leading dimensions. `pick` and `put`
apply them to any dimensions. The kernels check the bounds, and `blame` the public op.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import Number, TensorBase, device_of
from autobit.core.layout import Shape
from autobit.core.levels import Batch
from autobit.core.shapes import broadcast
from autobit.dispatch import Op, Operands, Params, UpdateOp
from autobit.ops.copies.conversion import converted
from autobit.ops.copies.writes import InPlace, check_fits, compute, warn_of_lost_imaginary_part
from autobit.ops.creation.filled import FULL
from autobit.ops.creation.ranges import ARANGE, arange
from autobit.ops.views.dimensions import PERMUTE
from autobit.ops.views.reshaping import VIEW
from autobit.tape.nodes import next_turn
from autobit.tape.views import as_own
from autobit.targets.numpy import scatter

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Indices = Sequence["Tensor"]


def _index_adjoint(
    grad: Tensor, x_shape: Shape, indices: Indices, blame: str, wraps: bool
) -> list[Tensor | None]:
    total = grad.new_zeros(x_shape)
    put_(blame, total, indices, grad, accumulate=np.add, wraps=wraps)
    return [total, *[None] * len(indices)]


def _put_adjoints(
    grad: Tensor,
    needs: Sequence[bool],
    indices: Indices,
    accumulate: np.ufunc | None,
    blame: str,
    wraps: bool,
) -> list[Tensor | None]:
    if accumulate not in (None, np.add):
        raise NotImplementedError(f"{blame}: only sums have a derivative; detach the operands")
    checks: dict[str, Any] = {"blame": blame, "wraps": wraps}
    kept, written = grad, INDEX(grad, *indices, **checks) if needs[1] else None
    if accumulate is None:
        if needs[0]:
            kept = INDEX_PUT(grad, grad.new_zeros(()), *indices, accumulate=None, **checks)
        if written is not None:
            written = _without_overwritten(written, grad._layout.shape, indices, checks)
    return [kept, written, *[None] * len(indices)]


def _without_overwritten(
    written: Tensor, shape: Shape, indices: Indices, checks: dict[str, Any]
) -> Tensor:
    """Zero the gradient of each value that a later one replaced, at a repeated index."""
    places = broadcast(checks["blame"], [index._layout.shape for index in indices])
    if math.prod(places) < 2:
        return written
    count = ARANGE(0, 1, count=math.prod(places), dtype=dtypes.int64, device=written.device)
    turns = VIEW(count, shape=places)
    last = INDEX_PUT(
        turns.new_zeros(shape[: len(indices)]), turns, *indices, accumulate=None, **checks
    )
    lost = INDEX(last, *indices, **checks) != turns
    return written.masked_fill(with_ndim(lost, written._layout.ndim), 0)


def _batch_indices(level: Batch, indices: Indices) -> list[Tensor]:
    """Indices of a batch, led by one that gives each sample its own slice."""
    ndim = max([index._layout.ndim for index in indices])
    samples = arange(level.size, device=device_of(indices))
    return [with_ndim(samples, ndim + 1), *[level.aligned(x, ndim) for x in indices]]


def _batch_index(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    source, indices = operands[0], _batch_indices(level, operands[1:])
    if level.has(source):
        return op(level.batch_of(source), *indices, **params)
    return op(source, *indices[1:], **params)


def batch_scatter(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    target, values, *indices = operands
    ndim = max([index._layout.ndim for index in indices]) + target._layout.ndim - len(indices)
    batch = level.batch_of(target)
    return op(batch, level.aligned(values, ndim), *_batch_indices(level, indices), **params)


INDEX = Op(
    "index",
    scatter.take,
    joint=_index_adjoint,
    shape=scatter.take_layout,
    takes_host_indices=True,
    selects=True,
    linear="first",
    batching=_batch_index,
    lowering="indexed.index",
    takes_narrow_floats=True,
)
INDEX_PUT = UpdateOp(
    "index_put",
    scatter.put,
    joint=_put_adjoints,
    takes_host_indices=True,
    shape=scatter.put_layout,
    batching=batch_scatter,
    lowering="indexed.index_put",
)


def with_ndim(input: Tensor, ndim: int) -> Tensor:
    """The tensor with enough trailing dimensions of size 1."""
    shape = input._layout.shape
    return input if len(shape) >= ndim else VIEW(input, shape=shape + (1,) * (ndim - len(shape)))


def as_int64(index: Tensor) -> Tensor:
    if index._dtype is dtypes.int64:
        return index
    if index._dtype is dtypes.uint64:
        raise IndexError("a large uint64 index would read as negative; convert it with .long()")
    return converted(index, dtypes.int64, None)


def as_values(op: str, value: Tensor | Number, dtype: dtypes.dtype) -> Tensor:
    """A number or a tensor, as a tensor of the dtype that it is written to."""
    if not isinstance(value, TensorBase):
        check_fits(op, value, dtype)
        return FULL(value, shape=(), dtype=dtype, order=None)
    warn_of_lost_imaginary_part(op, value._dtype, dtype)
    return value if value._dtype is dtype else converted(value, dtype, None)


def as_result(fresh: Tensor, order: Shape | None = None) -> Tensor:
    """A view of new memory that nothing else holds, as a tensor of its own in this memory order."""
    if not (fresh._layout.is_contiguous if order is None else fresh._layout.is_dense_in(order)):
        return converted(fresh, fresh._dtype, order)
    return as_own(fresh)


def to_front(input: Tensor, dims: Shape) -> Tensor:
    """The tensor with these ascending dimensions first."""
    if not dims or dims[-1] == len(dims) - 1:
        return input
    rest = [dim for dim in range(input._layout.ndim) if dim not in dims]
    return PERMUTE(input, dims=(*dims, *rest))


def from_front(input: Tensor, count: int, place: int) -> Tensor:
    """The tensor with its first `count` dimensions moved to start at `place`."""
    if not place:
        return input
    end = count + place
    return PERMUTE(input, dims=(*range(count, end), *range(count), *range(end, input._layout.ndim)))


def pick(op: str, input: Tensor, dim: int, index: Tensor, order: Shape | None = None) -> Tensor:
    """The slices of one dimension at a vector of indices, none negative."""
    picked = INDEX(to_front(input, (dim,)), index, blame=op, wraps=False)
    return as_result(from_front(picked, 1, dim), order)


def put_(
    op: str,
    target: Tensor,
    indices: Indices,
    values: Tensor,
    *,
    accumulate: np.ufunc | None = None,
    wraps: bool = False,
) -> None:
    """`INDEX_PUT`, in place."""
    out = InPlace(op, target, next_turn())
    compute(INDEX_PUT, out, target, values, *indices, accumulate=accumulate, blame=op, wraps=wraps)

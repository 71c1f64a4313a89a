"""The largest and smallest elements, and where they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase, layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Array, Layout, Shape
from autobit.core.levels import Batch
from autobit.core.shapes import Dims, as_int, reduced_shape
from autobit.dispatch import Op, Operands, Params
from autobit.ops.copies.writes import Out, deliver, deliver_all
from autobit.ops.pointwise.kind import Binary, Pointwise, Typing
from autobit.ops.pointwise.selection import WHERE, maximum, minimum
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.reductions.sums import SUM, Reduction, reduced_dims, with_kept_dims
from autobit.ops.shape_rules import indices_of
from autobit.tape.views import as_own

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["amax", "amin", "aminmax", "argmax", "argmin", "max", "min"]


class Picked(NamedTuple):
    """Elements picked along a dimension, and the positions that they had there."""

    values: Tensor
    indices: Tensor


class Extremes(NamedTuple):
    """The smallest and the largest elements."""

    min: Tensor
    max: Tensor


def deliver_picked(
    op: str, values: Tensor, indices: Tensor, out: Sequence[Tensor] | None
) -> Picked:
    if isinstance(out, (tuple, list)) and len(out) == 2:
        check_index_out(op, out[1])
    return Picked(*deliver_all(op, (values, indices), out))


def picked_at(
    op: str, input: Tensor, dim: int, indices: Tensor, keepdim: bool, out: Sequence[Tensor] | None
) -> Picked:
    """The result of a reduction that has found one position along `dim`, kept in `indices`."""
    values = input.gather(dim, indices)
    if not keepdim:
        values, indices = as_own(values.squeeze(dim)), as_own(indices.squeeze(dim))
    return deliver_picked(op, values, indices, out)


def check_index_out(op: str, out: Out) -> None:
    if isinstance(out, TensorBase) and out._dtype is not dtypes.int64:
        raise RuntimeError(f"{op}: out for the indices is {out._dtype}; pass an int64 tensor")


def check_ordered(op: str, input: Tensor) -> None:
    if layout_of(op, input).kind == "c":
        raise RuntimeError(
            f"{op}: got {input._dtype}, but complex numbers have no order; take .abs() or .real"
        )


def contested_dims(op: str, input: Tensor, dim: Dims | None) -> Shape:
    """`reduced_dims`, for a reduction that needs an order and at least one candidate."""
    check_ordered(op, input)
    dims = reduced_dims(op, input, dim)
    if not input._layout.size and any(input._layout.shape[d] == 0 for d in dims):
        error = RuntimeError if dim is None and not op.startswith("arg") else IndexError
        raise error(
            f"{op}: shape {list(input.shape)} has no elements along dimensions {list(dims)}; "
            "reduce only dimensions of non-zero size"
        )
    return dims


_IS_EXTREME = Pointwise(
    "is_extreme", lambda x, extreme: (x == extreme) | np.isnan(x), Typing(result="bool")
)


def _share_among_ties(grad: Tensor, x: Tensor, out: Tensor, dims: Shape) -> Tensor:
    shape = x._layout.shape
    winners = _IS_EXTREME(x, with_kept_dims(out, shape, dims))
    ties = SUM(winners, dims=dims, keepdim=grad._layout.ndim == len(shape), dtype=dtypes.int64)
    return WHERE(winners, with_kept_dims(grad / ties, shape, dims), 0)


def _arg_extreme(x: Array, *, dim: int | None, keepdim: bool, largest: bool) -> Array:
    found = (np.argmax if largest else np.argmin)(x, dim, keepdims=keepdim)
    return np.asarray(found, np.int64, order="C")


def _arg_extreme_layout(x: Layout, *, dim: int | None, keepdim: bool, largest: bool) -> Layout:
    dims = tuple(range(x.ndim)) if dim is None else (dim,)
    return indices_of(reduced_shape(x.shape, dims, keepdim))


def _batch_arg_extreme(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    (x,), dim = operands, params["dim"]
    batch, layout = level.batch_of(x), x._layout
    if dim is not None and layout.ndim:
        return op(batch, **params | {"dim": dim % layout.ndim + 1})
    found = op(batch.reshape(level.size, layout.size), **params | {"dim": 1})
    return found.view(level.size, *[1] * (layout.ndim * params["keepdim"]))


AMAX = Reduction("amax", np.maximum, _share_among_ties)
AMIN = Reduction("amin", np.minimum, _share_among_ties)
ARG_EXTREME = Op(
    "arg_extreme",
    _arg_extreme,
    (),
    shape=_arg_extreme_layout,
    can_fail=False,
    batching=_batch_arg_extreme,
    lowering="reductions.arg_extreme",
)


def _extreme(op: str, fold: Reduction, input: Tensor, dim: Dims | None, keepdim: bool) -> Tensor:
    dims = contested_dims(op, input, dim)
    return fold(input, dims=dims, keepdim=bool(keepdim), dtype=input._dtype)


@deferrable
@numpy_keywords
def amax(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, out: Out = None
) -> Tensor:
    """The largest element over some dimensions, or all. Ties share the gradient equally."""
    return deliver("amax", _extreme("amax", AMAX, input, dim, keepdim), out)


@deferrable
@numpy_keywords
def amin(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, out: Out = None
) -> Tensor:
    """The smallest element over some dimensions, or all. Ties share the gradient equally."""
    return deliver("amin", _extreme("amin", AMIN, input, dim, keepdim), out)


@numpy_keywords
def aminmax(
    input: Tensor,
    *,
    dim: int | None = None,
    keepdim: bool = False,
    out: Sequence[Tensor] | None = None,
) -> Extremes:
    """`(amin, amax)` over one dimension, or all."""
    both = [_extreme("aminmax", fold, input, dim, keepdim) for fold in (AMIN, AMAX)]
    return Extremes(*deliver_all("aminmax", both, out))


def _position(op: str, input: Tensor, dim: int | None, keepdim: bool, *, largest: bool) -> Tensor:
    dims = contested_dims(op, input, None if dim is None else as_int(op, "dim", dim))
    along = dims[0] if len(dims) == 1 else None
    return ARG_EXTREME(input, dim=along, keepdim=bool(keepdim), largest=largest)


@deferrable
@numpy_keywords
def argmax(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Out = None
) -> Tensor:
    """The index of the first largest element, or first NaN. Without `dim`, in row-major order."""
    check_index_out("argmax", out)
    return deliver("argmax", _position("argmax", input, dim, keepdim, largest=True), out)


@deferrable
@numpy_keywords
def argmin(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Out = None
) -> Tensor:
    """The index of the first smallest element, or first NaN. Without `dim`, in row-major order."""
    check_index_out("argmin", out)
    return deliver("argmin", _position("argmin", input, dim, keepdim, largest=False), out)


def _any_form(
    op: str,
    fold: Reduction,
    pairwise: Binary,
    input: Tensor,
    second: Any,
    keepdim: bool,
    dim: Any,
    other: Tensor | None,
    out: Any,
) -> Tensor | Picked:
    if second is not None:
        if dim is not None or other is not None:
            raise TypeError(f"{op}: got two second arguments; pass a dim or a second tensor")
        # A tensor is a dimension if it is named so, or if `keepdim` follows it.
        is_other = isinstance(second, TensorBase) and not keepdim
        dim, other = (None, second) if is_other else (second, None)
    if (dim is None and keepdim) or (dim is not None and other is not None):
        raise TypeError(f"{op}: pass a dim with or without keepdim, a second tensor, or neither")
    if other is not None:
        return pairwise(input, other, out=out)
    if dim is None:
        return deliver(op, _extreme(op, fold, input, None, False), out)
    indices = _position(op, input, dim, True, largest=fold is AMAX)
    return picked_at(op, input, dim, indices, keepdim, out)


@overload
def max(input: Tensor, other: Tensor = ..., *, out: Out = None) -> Tensor: ...
@overload
def max(
    input: Tensor, dim: int, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> Picked: ...
@deferrable  # type: ignore[misc]
@numpy_keywords
def max(
    input: Tensor,
    dim_or_other: Any = None,
    keepdim: bool = False,
    *,
    dim: Any = None,
    other: Any = None,
    out: Any = None,
) -> Tensor | Picked:
    """The largest element; with `dim`, `(values, indices)` along it; with a tensor, `maximum`."""
    return _any_form("max", AMAX, maximum, input, dim_or_other, keepdim, dim, other, out)


@overload
def min(input: Tensor, other: Tensor = ..., *, out: Out = None) -> Tensor: ...
@overload
def min(
    input: Tensor, dim: int, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> Picked: ...
@deferrable  # type: ignore[misc]
@numpy_keywords
def min(
    input: Tensor,
    dim_or_other: Any = None,
    keepdim: bool = False,
    *,
    dim: Any = None,
    other: Any = None,
    out: Any = None,
) -> Tensor | Picked:
    """The smallest element; with `dim`, `(values, indices)` along it; with a tensor, `minimum`."""
    return _any_form("min", AMIN, minimum, input, dim_or_other, keepdim, dim, other, out)


class Methods:
    amax = amax
    amin = amin
    aminmax = aminmax
    argmax = argmax
    argmin = argmin
    max = max
    min = min

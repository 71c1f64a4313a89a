"""Sums and their relatives: folds of some dimensions with one ufunc."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from autobit.bits import BitPolicy
from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Array, Layout, Shape
from autobit.core.shapes import Dims, as_shape, reduced_shape, wrap_dims
from autobit.dispatch import Op, Traits
from autobit.ir.scalar.expression import identity
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.views.dimensions import EXPAND
from autobit.ops.views.reshaping import VIEW, reshaped
from autobit.targets.numpy.pointwise import Formula
from autobit.targets.numpy.reduce import fold_of
from autobit.targets.numpy.wide_folds import WideFold

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["all", "any", "count_nonzero", "nansum", "sum"]


class Reduction(Op):
    """Folds `term(x)` over `dims` with a ufunc, into `dtype`, reading through the bits."""

    dim_params, can_fail, lowering = ("dims",), False, "reductions.reduction"

    def __init__(
        self,
        name: str,
        ufunc: np.ufunc,
        *rule: Callable[..., Any],
        term: Formula = identity,
        **traits: Unpack[Traits],
    ) -> None:
        def kernel(
            x: Array, *, dims: Shape, keepdim: bool, dtype: dtypes.dtype, bits: list[int]
        ) -> Array:
            return fold_of(ufunc, x, bits[0], dims, keepdim, dtype._numpy, term).fresh(x)

        def shape(x: Layout, *, dims: Shape, keepdim: bool, dtype: dtypes.dtype) -> Layout:
            return Layout.dense(dtype._numpy, reduced_shape(x.shape, dims, keepdim))

        traits["shape"] = shape
        super().__init__(name, kernel, rule, bits=BitPolicy.NATIVE, **traits)
        self.ufunc, self.term = ufunc, term


class WideReduction(Op):
    """A `WideFold` over `dims` of an inexact operand `x`, which no step on the way overflows."""

    dim_params, can_fail, lowering = ("dims",), False, "reductions.wide_reduction"

    def __init__(
        self, name: str, total: WideFold, *rule: Callable[..., Any], **traits: Unpack[Traits]
    ) -> None:
        def kernel(
            x: Array, *, dims: Shape, keepdim: bool, divisor: float, bits: Sequence[int] = (0,)
        ) -> Array:
            return total.compute(x, bits[0], dims, keepdim, divisor)

        def shape(x: Layout, *, dims: Shape, keepdim: bool, divisor: float) -> Layout:
            return Layout.dense(total.dtypes(x.dtype)[1], reduced_shape(x.shape, dims, keepdim))

        traits["shape"] = shape
        super().__init__(name, kernel, rule, bits=BitPolicy.NATIVE, **traits)
        self.total = total


def reduced_dims(op: str, input: Tensor, dim: Dims | None) -> Shape:
    """The sorted dimensions that `dim` names. None and an empty list name all of them."""
    ndim = layout_of(op, input).ndim
    dims = () if dim is None else wrap_dims(op, dim, ndim)
    return tuple(sorted(dims) if dims and ndim else range(ndim))


def with_kept_dims(reduced: Tensor, shape: Shape, dims: Shape) -> Tensor:
    """A reduction's result or gradient, shaped to broadcast against its operand of `shape`."""
    if reduced._layout.ndim in (0, len(shape)):
        return reduced
    return VIEW(reduced, shape=tuple([1 if dim in dims else n for dim, n in enumerate(shape)]))


def spread(reduced: Tensor, shape: Shape, dims: Shape) -> Tensor:
    """The adjoint of a sum: a view that repeats `reduced` along `dims`."""
    return EXPAND(with_kept_dims(reduced, shape, dims), shape=shape)


def in_dtype(op: str, input: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    """The operand of an op whose `dtype=` converts it first."""
    layout_of(op, input)
    return input if dtype is None else input.to(dtype=dtypes.as_dtype(op, dtype))


def total_dtype(input: Tensor, dtype: dtypes.dtype | None) -> dtypes.dtype:
    """The dtype of a sum or product, after `in_dtype`. Integers widen unless a dtype was given."""
    stays = dtype or dtypes.is_inexact(input._dtype) or input._dtype is dtypes.uint64
    return input._dtype if stays else dtypes.int64


def reduced_count(shape: Shape, dims: Shape) -> int:
    """How many elements a reduction over `dims` folds into each result."""
    return math.prod([shape[dim] for dim in dims])


def widened(input: Tensor) -> Tensor:
    """A narrow float as float32, for the steps of an op that should round only once."""
    return input.float() if input._dtype._is_narrow else input


def narrowed(result: Tensor, input: Tensor) -> Tensor:
    """A result computed from `widened(input)`, in the precision of `input`."""
    return result.to(input._dtype) if input._dtype._is_narrow else result


SUM = Reduction(
    "sum", np.add, lambda grad, x_shape, dims: spread(grad, x_shape, dims), linear="first"
)
ALL = Reduction("all", np.logical_and)
ANY_TRUE = Reduction("any", np.logical_or)


@deferrable
@numpy_keywords
def sum(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """The sum over some dimensions, or all. Bools and integers sum to int64."""
    dims, input = reduced_dims("sum", input, dim), in_dtype("sum", input, dtype)
    total = SUM(input, dims=dims, keepdim=bool(keepdim), dtype=total_dtype(input, dtype))
    return deliver("sum", total, out)


@numpy_keywords
def nansum(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """The sum of the elements that are not NaN."""
    dims = reduced_dims("nansum", input, dim)
    terms = WHERE(input.isnan(), False, input)
    return deliver("nansum", sum(terms, dims, keepdim, dtype=dtype), out)


@numpy_keywords
def count_nonzero(input: Tensor, dim: Dims | None = None) -> Tensor:
    """How many elements are not zero."""
    dims = reduced_dims("count_nonzero", input, dim)
    return SUM(input.bool(), dims=dims, keepdim=False, dtype=dtypes.int64)


def _truth(op: Reduction, input: Tensor, dim: Dims | None, keepdim: bool, out: Out) -> Tensor:
    dims = reduced_dims(op.name, input, dim)
    if isinstance(dim, (tuple, list)) and not dim:
        dims = ()  # here, unlike in a sum, an empty list names no dimension
    result = op(input, dims=dims, keepdim=bool(keepdim), dtype=dtypes.bool)
    return deliver(op.name, result.byte() if input._dtype is dtypes.uint8 else result, out)


@numpy_keywords
def all(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, out: Out = None
) -> Tensor:
    """Whether every element is nonzero. The result is bool, except that uint8 stays uint8."""
    return _truth(ALL, input, dim, keepdim, out)


@numpy_keywords
def any(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, out: Out = None
) -> Tensor:
    """Whether some element is nonzero. The result is bool, except that uint8 stays uint8."""
    return _truth(ANY_TRUE, input, dim, keepdim, out)


def sum_to_size(input: Tensor, *sizes: Any, size: Dims | None = None) -> Tensor:
    """Undo a broadcast from `size`, by summing."""
    shape = input._layout.shape
    wanted = as_shape("sum_to_size", sizes if size is None else (*sizes, size))
    extra = len(shape) - len(wanted)
    if extra < 0 or builtins.any(
        want not in (1, have) for want, have in zip(wanted, shape[extra:])
    ):
        raise RuntimeError(
            f"sum_to_size: size {list(wanted)} is not expandable to {list(shape)}; "
            "pass a size that broadcasts to the tensor's"
        )
    if wanted and wanted == shape:
        return input
    return unbroadcast(input, wanted)


@functools.lru_cache(maxsize=1024)
def _broadcast_dims(shape: Shape, wanted: Shape) -> tuple[Shape, bool]:
    """The dimensions that a broadcast from `wanted` made, and whether it had some of them."""
    extra = len(shape) - len(wanted)
    inner = [dim for dim, want in enumerate(wanted, extra) if want != shape[dim]]
    return (*range(extra), *inner), bool(inner)


def unbroadcast(input: Tensor, wanted: Shape) -> Tensor:
    """`sum_to_size`, for a shape that is known to fit."""
    dims, keepdim = _broadcast_dims(input._layout.shape, wanted)
    total = SUM(input, dims=dims, keepdim=keepdim, dtype=total_dtype(input, None))
    return total if total._layout.ndim == len(wanted) else reshaped(total, wanted)


class Methods:
    _unbroadcast = unbroadcast
    all = all
    any = any
    count_nonzero = count_nonzero
    nansum = nansum
    sum = sum
    sum_to_size = sum_to_size

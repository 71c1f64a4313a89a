"""Sums and their relatives: folds of some dimensions with one ufunc."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import array_of
from autobit.core.bits import BitPolicy
from autobit.core.layout import Array, Shape
from autobit.core.shapes import Dims, as_shape, wrap_dims
from autobit.dispatch import Op
from autobit.kernels.reduce import reduce
from autobit.ops.reshaping import VIEW, reshaped
from autobit.ops.views import EXPAND
from autobit.ops.writes import Out, deliver

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["sum"]


class Reduction(Op):
    """Folds `dims` of its operand `x` with a ufunc, into `dtype`, reading through the bits."""

    def __init__(self, name: str, ufunc: np.ufunc, *rule: Callable[..., Any]) -> None:
        def kernel(
            x: Array, *, dims: Shape, keepdim: bool, dtype: dtypes.dtype, bits: list[int]
        ) -> Array:
            return reduce(ufunc, x, bits[0], dims, keepdim, dtype._numpy)

        super().__init__(name, kernel, rule, bits=BitPolicy.NATIVE)
        self.ufunc = ufunc


def reduced_dims(op: str, input: Tensor, dim: Dims | None) -> Shape:
    """The sorted dimensions that `dim` names. None and an empty list name all of them."""
    ndim = array_of(op, input).ndim
    dims = () if dim is None else wrap_dims(op, dim, ndim)
    return tuple(sorted(dims) if dims and ndim else range(ndim))


def with_kept_dims(reduced: Tensor, shape: Shape, dims: Shape) -> Tensor:
    """A reduction's result or gradient, shaped to broadcast against its operand of `shape`."""
    if reduced._array.ndim in (0, len(shape)):
        return reduced
    return VIEW(reduced, shape=tuple([1 if dim in dims else n for dim, n in enumerate(shape)]))


SUM = Reduction(
    "sum",
    np.add,
    lambda grad, x_shape, dims: EXPAND(with_kept_dims(grad, x_shape, dims), shape=x_shape),
)


def sum(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """The sum over some dimensions, or all. Bools and integers sum to int64."""
    dims = reduced_dims("sum", input, dim)
    if dtype is not None:
        input = input.to(dtype=dtype)
    result = input._dtype if dtype or dtypes.is_inexact(input._dtype) else dtypes.int64
    return deliver("sum", SUM(input, dims=dims, keepdim=bool(keepdim), dtype=result), out)


def sum_to_size(input: Tensor, *size: Any) -> Tensor:
    """Undo a broadcast from `size`, by summing."""
    shape, wanted = input._array.shape, as_shape("sum_to_size", size)
    extra = len(shape) - len(wanted)
    if extra < 0 or any(want not in (1, have) for want, have in zip(wanted, shape[extra:])):
        raise RuntimeError(
            f"sum_to_size: size {list(wanted)} is not expandable to {list(shape)}; "
            "pass a size that broadcasts to the tensor's"
        )
    if wanted == shape:
        return input
    inner = [dim for dim, want in enumerate(wanted, extra) if want != shape[dim]]
    total = sum(input, (*range(extra), *inner), keepdim=bool(inner))
    return reshaped(total, wanted) if extra and inner else total


class Methods:
    sum = sum
    sum_to_size = sum_to_size

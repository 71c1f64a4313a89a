"""Double precision as room for the steps of an op: no product of six float32 numbers leaves it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from autobit.core import dtypes
from autobit.core.base import TensorBase

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Value = TypeVar("Value")

DOUBLE_OF = {
    dtypes.float16: dtypes.float64,
    dtypes.bfloat16: dtypes.float64,
    dtypes.float32: dtypes.float64,
    dtypes.complex64: dtypes.complex128,
}


def doubled(x: Value) -> Value:
    """An inexact tensor in double precision. Anything else is returned as it is."""
    tensor: Any = x
    is_narrow = isinstance(x, TensorBase) and x._dtype in DOUBLE_OF
    return tensor.to(DOUBLE_OF[tensor._dtype]) if is_narrow else x


def rounded_to(result: Tensor, dtype: dtypes.dtype) -> Tensor:
    """A result of `doubled` operands, in the precision of `dtype` if that is inexact."""
    if not dtypes.is_inexact(dtype):
        return result
    return result.to(dtype.to_complex() if result._dtype.is_complex else dtype.to_real())


class InDouble(NamedTuple):
    """Marks a pointwise op's rule that is given its tensors `doubled`.

    A slope may lie outside the range of a dtype that holds its product with the gradient.
    """

    rule: Callable[..., Any]

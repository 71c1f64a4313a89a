"""New tensors of a given shape."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autobit.core import dtypes
from autobit.core.base import Number
from autobit.core.layout import Array, Shape, allocate
from autobit.core.shapes import as_shape
from autobit.dispatch import Op
from autobit.ops.writes import number_as

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__: list[str] = []


def _full(value: Number, *, shape: Shape, dtype: dtypes.dtype, order: Shape | None) -> Array:
    array = allocate(shape, dtype._numpy, order)
    array.fill(number_as(value, dtype))
    return array


FULL = Op("full", _full, ())


def new_zeros(input: Tensor, *size: Any, dtype: dtypes.dtype | None = None) -> Tensor:
    return FULL(0, shape=as_shape("new_zeros", size), dtype=dtype or input._dtype, order=None)


def new_ones(input: Tensor, *size: Any, dtype: dtypes.dtype | None = None) -> Tensor:
    return FULL(1, shape=as_shape("new_ones", size), dtype=dtype or input._dtype, order=None)


class Methods:
    new_ones = new_ones
    new_zeros = new_zeros

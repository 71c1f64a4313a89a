"""Random tensors for tests."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import autobit
from autobit.core import dtypes
from autobit.core.device import CPU, DeviceLike, as_device, memory_format
from autobit.core.layout import Array
from autobit.core.shapes import as_shape
from autobit.tensor import Tensor


def random_array(
    rng: np.random.Generator,
    shape: Sequence[int],
    dtype: dtypes.dtype,
    low: float,
    high: float,
    exclude_zero: bool = False,
) -> Array:
    """Uniform values in [low, high), cut to what `dtype` holds. Bools ignore the bounds."""
    if dtype is dtypes.bool:
        array = np.array(rng.random(shape) < 0.5)
    elif dtypes.is_inexact(dtype):
        largest = min(dtypes.finfo(dtype).max, np.finfo(float).max / 2)
        low, high = max(low, -largest), min(high, largest)
        real, imag = rng.uniform(low, high, (2, *shape))
        array = np.array(real + 1j * imag if dtype.is_complex else real, dtype._numpy)
    else:
        limits = dtypes.iinfo(dtype)
        low, high = (math.ceil(min(max(x, limits.min), limits.max)) for x in (low, high))
        array = np.array(rng.integers(low, max(high, low + 1), shape), dtype._numpy)
    if exclude_zero:
        array[array == 0] = dtypes.finfo(dtype).tiny if dtypes.is_inexact(dtype) else 1
    return array


def spread_out(array: Array) -> Array:
    """The same values, with a gap after each element."""
    memory = np.ones((*array.shape, 2), array.dtype)
    memory[..., 0] = array
    return memory[..., 0]


def make_tensor(
    *shape: Any,
    dtype: dtypes.dtype,
    device: DeviceLike = "cpu",
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: memory_format | None = None,
) -> Tensor:
    """A tensor of uniform values in [low, high), by default [-9, 9). `manual_seed` repeats it."""
    where = as_device("make_tensor", device or CPU)
    dtype = dtypes.as_dtype("make_tensor", dtype)
    low = (-9 if dtype.is_signed else 0) if low is None else low
    high = (9 if dtypes.is_inexact(dtype) else 10) if high is None else high
    if not low < high:
        raise ValueError(f"make_tensor: got low={low} and high={high}; low must be less than high")
    if requires_grad and not dtypes.is_inexact(dtype):
        raise ValueError(f"make_tensor: {dtype} cannot require grad; use a floating-point dtype")
    if noncontiguous and memory_format is not None:
        raise ValueError("make_tensor: noncontiguous contradicts memory_format; pass only one")
    rng = np.random.default_rng(int(autobit.randint(2**62, (), device=CPU)))
    array = random_array(rng, as_shape("make_tensor", shape), dtype, low, high, exclude_zero)
    tensor = autobit.from_numpy(spread_out(array) if noncontiguous else array)
    if memory_format is not None:
        tensor = tensor.clone(memory_format=memory_format)
    return tensor.to(where).requires_grad_(requires_grad)

"""Hypothesis strategies for tensors with odd strides and bits.

    @given(strategies.tensors(autobit.complex64))
    def test_layout_does_not_matter(x):
        assert_close(my_op(x), my_op(x.clone().contiguous()))

They shrink towards small, contiguous tensors without bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

try:
    from hypothesis import strategies as st
    from hypothesis.extra import numpy as numpy_strategies
except ImportError as error:
    raise ImportError("autobit.testing.strategies needs `pip install hypothesis`") from error

from autobit.bits import BOTH, bits_carried_by
from autobit.core import dtypes
from autobit.core.base import layout_of, wrap
from autobit.core.dtypes import kind_of
from autobit.core.layout import Array
from autobit.tensor import Tensor
from autobit.testing.checks.disguises import twin
from autobit.testing.samples import shown

__all__ = ["layouts_of", "tensors"]

_DTYPES = (dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128)
_SHAPES = numpy_strategies.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
_REACH = 9


def tensors(
    dtype: dtypes.dtype | Sequence[dtypes.dtype] | st.SearchStrategy[dtypes.dtype] = _DTYPES,
    shape: int | Sequence[int] | st.SearchStrategy[Any] = _SHAPES,
    *,
    elements: st.SearchStrategy[Any] | None = None,
    bits: bool = True,
    strides: bool = True,
    overlap: bool = True,
    requires_grad: bool = False,
) -> st.SearchStrategy[Tensor]:
    """Tensors that may be neg or conj views, permuted, strided, offset and expanded.

    `dtype` is one dtype, several or a strategy: by default float32, float64 and both complex ones.
    `shape` is a shape or a strategy: by default up to 3 dimensions of 0 to 4 elements. `elements`
    draws the values that the tensor shows: by default finite, and at most 9 in magnitude.

    `bits=False` leaves out the bits, `strides=False` keeps tensors contiguous, and `overlap=False`
    leaves out strides of zero, so that the tensor can be written to. With `requires_grad` it is a
    leaf, and never overlaps.
    """
    if not isinstance(dtype, st.SearchStrategy):
        choices = dtype if isinstance(dtype, Sequence) else [dtype]
        dtype = st.sampled_from([dtypes.as_dtype("tensors", choice) for choice in choices])
    shapes = shape if isinstance(shape, st.SearchStrategy) else st.just(shape)
    may_expand = strides and overlap and not requires_grad

    @st.composite
    def tensors(draw: st.DrawFn) -> Tensor:
        chosen, size = dtypes.as_dtype("tensors", draw(dtype)), draw(shapes)
        size = (size,) if isinstance(size, int) else tuple(size)
        repeats = may_expand and draw(st.integers(0, 3)) == 3
        stored = [1 if repeats and n > 1 and draw(st.booleans()) else n for n in size]
        values = _elements(chosen) if elements is None else elements
        array = draw(numpy_strategies.arrays(chosen._numpy, tuple(stored), elements=values))
        tensor = _laid_out(draw, array, bits, strides)
        if tensor.shape != size:
            tensor = tensor.expand(size).detach()
        return tensor.requires_grad_(requires_grad)

    return tensors()


def layouts_of(
    tensor: Tensor, *, bits: bool = True, strides: bool = True
) -> st.SearchStrategy[Tensor]:
    """Copies of `tensor` that show its very values through other strides and bits.

    Each is a leaf, which requires grad if `tensor` does.
    """
    layout_of("layouts_of", tensor)
    array, requires_grad = shown(tensor), tensor.requires_grad

    @st.composite
    def layouts_of(draw: st.DrawFn) -> Tensor:
        return _laid_out(draw, array, bits, strides).requires_grad_(requires_grad)

    return layouts_of()


def _elements(dtype: dtypes.dtype) -> st.SearchStrategy[Any]:
    if dtype is dtypes.bool:
        return st.booleans()
    if not dtypes.is_inexact(dtype):
        return st.integers(-_REACH if dtype.is_signed else 0, _REACH)
    width: Any = 8 * dtype._numpy.itemsize
    if dtype.is_complex:
        return st.complex_numbers(max_magnitude=_REACH, width=width, allow_subnormal=False)
    return st.floats(-_REACH, _REACH, width=width, allow_subnormal=False)


def _laid_out(draw: st.DrawFn, array: Array, bits: bool, strides: bool) -> Tensor:
    dims = list(range(array.ndim))
    order, steps, offset = dims, [1] * array.ndim, 0
    if strides:
        order, offset = draw(st.permutations(dims)), draw(st.integers(0, 3))
        steps = [draw(st.integers(1, 3)) for _ in dims]
    padded = [array.shape[dim] * steps[dim] for dim in order]
    # Code that reads the gaps meets values that no example holds.
    filler = np.nan if kind_of(array.dtype) in "fc" else 77
    memory = wrap(np.full(offset + int(np.prod(padded)), filler, array.dtype))
    view = memory._array[offset:].reshape(padded).transpose(np.argsort(order))
    key: Any = (*(slice(None, None, step) for step in steps), ...)
    view = view[key]
    view[...] = array
    tensor = wrap(view, 0, memory._storage)
    choices = [x for x in range(BOTH + 1) if x & bits_carried_by(view.dtype) == x]
    return twin(tensor, draw(st.sampled_from(choices))) if bits else tensor

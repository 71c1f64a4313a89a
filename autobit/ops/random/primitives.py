"""The primitives that draw random numbers. Their kernels read the generator's live state."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array, Layout, Shape, allocate
from autobit.core.levels import Batch, batch_order
from autobit.core.shapes import broadcast
from autobit.dispatch import Factory, Op, Operands, Params
from autobit.ops.creation.filled import as_asked
from autobit.ops.random.generator import Generator

if TYPE_CHECKING:
    from autobit.tensor import Tensor

_MOST_EVENTS = 1e18  # NumPy counts in int64


def _components(array: Array) -> Array:
    """A flat real view of dense memory, with two entries for a complex element."""
    return array.ravel(order="K").view(array.real.dtype)


def _uniform(
    low: float,
    high: float,
    *,
    shape: Shape,
    dtype: dtypes.dtype,
    order: Shape | None,
    generator: Generator,
) -> Array:
    result = allocate(shape, dtype._numpy, order)
    values = _components(result)
    if dtype._is_narrow:
        # As many bits as the dtype holds exactly. More could be rounded up to 1.
        steps = 2 ** (dtypes.limits_of(values.dtype).nmant + 1)
        values[:] = generator._stream.integers(steps, size=values.size) / steps
    else:
        generator._stream.random(dtype=values.dtype, out=values)
    if (low, high) != (0, 1):
        first, end = np.array([low, high], values.dtype)
        np.minimum(values * (end - first) + first, np.nextafter(end, first), out=values)
    return result


def _check_std(std: Any) -> None:
    if not np.all(std >= 0):
        raise RuntimeError(f"normal: std holds {np.min(std)}; pass values that are at least 0")


def _normal_shape(mean: Any, std: Any, **params: Any) -> Layout:
    if type(std) is not Layout:
        _check_std(std)
    return as_asked(**params)


def _normal(
    mean: Any,
    std: Any,
    *,
    shape: Shape,
    dtype: dtypes.dtype,
    order: Shape | None,
    generator: Generator,
) -> Array:
    standard = type(mean) is type(std) is int and (mean, std) == (0, 1)
    if not standard:
        _check_std(std)
    result = allocate(shape, np.promote_types(dtype._numpy, np.float32), order)
    values = _components(result)
    generator._stream.standard_normal(dtype=values.dtype, out=values)
    if dtype.is_complex:
        values *= math.sqrt(0.5)
    if not standard:
        result *= std
        result += mean
    return result.astype(dtype._numpy, copy=False)


def _integers(
    first: int,
    last: int,
    *,
    shape: Shape,
    dtype: dtypes.dtype,
    order: Shape | None,
    generator: Generator,
) -> Array:
    result = allocate(shape, dtype._numpy, order)
    whole = np.uint64 if dtype is dtypes.uint64 else np.int64
    result[...] = generator._stream.integers(first, last, shape, whole, endpoint=True)
    return result


def _permutation(
    *, shape: Shape, dtype: dtypes.dtype, order: Shape | None, generator: Generator
) -> Array:
    """One in each row."""
    result = allocate(shape, dtype._numpy, order)
    result[...] = np.arange(shape[-1])
    return generator._stream.permuted(result, axis=-1, out=result)


def _require(op: str, name: str, values: Array, most: float) -> None:
    valid = (values >= 0) & (values <= np.float64(most))
    if not valid.all():
        raise RuntimeError(f"{op}: {name} holds {values[~valid][0]}; pass values in [0, {most:g}]")


def _poisson(rate: Array, *, generator: Generator) -> Array:
    _require("poisson", "the rate", rate, _MOST_EVENTS)
    return np.array(generator._stream.poisson(rate), rate.dtype, order="C")


def _binomial(count: Array, prob: Array, *, generator: Generator) -> Array:
    _require("binomial", "count", count, _MOST_EVENTS)
    _require("binomial", "prob", prob, 1)
    return np.array(
        generator._stream.binomial(count.astype(np.int64), prob), count.dtype, order="C"
    )


def _counts(*parameters: Layout, generator: Generator) -> Layout:
    return Layout.dense(parameters[0].dtype, broadcast("binomial", [x.shape for x in parameters]))


def _zero_gradient(grad: Tensor) -> Tensor:
    """A sample is a constant to the tape, as in PyTorch; write `mean + std * randn()` instead."""
    return grad.new_zeros(grad.shape)


def _batch_draw(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    shape, order = params["shape"], batch_order(params["order"])
    operands = [level.aligned(x, len(shape)) for x in operands]
    return op(*operands, **params | {"shape": (level.size, *shape), "order": order})


UNIFORM = Factory(
    "uniform",
    _uniform,
    (),
    shape=as_asked,
    repeatable=False,
    can_fail=False,
    batching=_batch_draw,
    lowering="random.uniform",
)
NORMAL = Factory(
    "normal",
    _normal,
    [_zero_gradient, _zero_gradient],
    shape=_normal_shape,
    repeatable=False,
    batching=_batch_draw,
)
INTEGERS = Factory(
    "integers",
    _integers,
    (),
    shape=as_asked,
    repeatable=False,
    can_fail=False,
    batching=_batch_draw,
)
POISSON = Op("poisson", _poisson, [_zero_gradient], shape=_counts, repeatable=False, core_dims=0)
BINOMIAL = Op("binomial", _binomial, (), shape=_counts, repeatable=False, core_dims=0)
PERMUTATION = Factory(
    "permutation",
    _permutation,
    (),
    shape=as_asked,
    repeatable=False,
    can_fail=False,
    batching=_batch_draw,
)

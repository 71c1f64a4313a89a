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
from autobit.ops.random.source import Manner, components

if TYPE_CHECKING:
    from autobit.tensor import Tensor

_MOST_EVENTS = 1e18  # NumPy counts in int64


def _uniform(
    low: float,
    high: float,
    *,
    shape: Shape,
    dtype: dtypes.dtype,
    order: Shape | None,
    generator: Generator,
    manner: Manner = None,
) -> Array:
    result = allocate(shape, dtype._numpy, order)
    generator._stream.uniform(result, low, high, manner)
    return result


def _kept(
    dropped: float, *, shape: Shape, dtype: dtypes.dtype, order: Shape | None, generator: Generator
) -> Array:
    result = allocate(shape, dtype._numpy, order)
    generator._stream.kept(result, dropped)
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
    manner: Manner = None,
) -> Array:
    standard = type(mean) is type(std) is int and (mean, std) == (0, 1)
    if not standard:
        _check_std(std)
    result = allocate(shape, np.promote_types(dtype._numpy, np.float32), order)
    generator._stream.normal(result, dtype._is_narrow, manner)
    if dtype.is_complex:
        components(result)[:] *= math.sqrt(0.5)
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
    manner: Manner = None,
) -> Array:
    result = allocate(shape, dtype._numpy, order)
    generator._stream.integers(result, first, last, manner)
    return result


def _permutation(
    *, shape: Shape, dtype: dtypes.dtype, order: Shape | None, generator: Generator
) -> Array:
    """One in each row."""
    result = allocate(shape, dtype._numpy, order)
    generator._stream.permutations(result)
    return result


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
    return np.array(generator._stream.binomial(count, prob), count.dtype, order="C")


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
KEPT = Factory(
    "dropout_mask",
    _kept,
    (),
    shape=as_asked,
    repeatable=False,
    can_fail=False,
    batching=_batch_draw,
    lowering="random.kept",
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

"""Batch and layer normalization. The updates of running statistics are tested with the layers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.testing.opinfo import INEXACT, ErrorInput, Maker, OpInfo, Sample


def _standardized(x: Array, axes: tuple[int, ...], eps: float) -> Array:
    if not x.size:
        return x
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def _affine(x: Array, weight: Array | None, bias: Array | None) -> Array:
    return x * (1 if weight is None else weight) + (0 if bias is None else bias)


def _layer_norm(
    x: Array, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Array:
    return _affine(_standardized(x, tuple(range(-len(shape), 0)), eps), weight, bias)


def _batch_norm(
    x: Array,
    mean: Any,
    variance: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    eps: float = 1e-5,
) -> Array:
    x = np.moveaxis(x, 1, -1)
    if training:
        x = _standardized(x, tuple(range(x.ndim - 1)), eps)
    else:
        x = (x - mean) / np.sqrt(variance + eps)
    return np.moveaxis(_affine(x, weight, bias), -1, 1)


def _layer_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 2, 4)), (4,), make(4), make(4))
    yield Sample(make((2, 2, 3)), [2, 3], bias=make((2, 3)), eps=0.5)
    yield Sample(make((2, 3)), (2, 3), make((2, 3)), make((2, 3)))
    yield Sample(make(4), (4,), make(4))
    yield Sample(make((3, 1)), (1,), make(1), eps=0.1)
    yield Sample(make((0, 3)), (3,), make(3), make(3))
    yield Sample(make((3, 0)), (0,))


def _batch_samples(make: Maker) -> Iterator[Sample]:
    mean = make(3, constant=True)
    variance = make(3, low=0.5, dtype=make.dtype.to_real(), constant=True)
    yield Sample(make((2, 3, 2)), None, None, make(3), make(3), True)
    yield Sample(make((2, 3, 2)), mean, variance, make(3), make(3))
    yield Sample(make((4, 2)), None, None, training=True, eps=0.5)
    yield Sample(make((1, 2, 2, 2), constant=True), None, None, make(2), None, True)
    yield Sample(make((1, 3)), mean, variance, bias=make(3), eps=0)
    yield Sample(make((0, 3, 2)), None, None, make(3), make(3), True)


def _layer_errors(make: Maker) -> Iterator[ErrorInput]:
    x = make((2, 3))
    yield ErrorInput(Sample(x, (2,)), RuntimeError, "normalized_shape")
    yield ErrorInput(Sample(x, ()), RuntimeError, "normalized_shape")
    yield ErrorInput(Sample(x, (3,), make(1)), RuntimeError, "weight has shape")
    yield ErrorInput(Sample(x, (3,), None, make(3).double()), RuntimeError, "mixed dtype")
    yield ErrorInput(Sample(x.long(), (3,)), NotImplementedError, "int64")
    yield ErrorInput(Sample(x, (3,), eps=1j), TypeError, "real number")


def _batch_errors(make: Maker) -> Iterator[ErrorInput]:
    x, mean, variance = make((2, 3)), make(3), make(3, low=1)
    for sample, error, match in [
        (Sample(make(3), mean, variance, training=True), IndexError, "N, C"),
        (Sample(make((2, 4)), mean, variance, training=True), RuntimeError, "running_mean has"),
        (Sample(make((1, 3)), mean, variance, training=True), ValueError, "more than 1 value"),
        (Sample(x, mean, variance, make(2), training=True), RuntimeError, "weight has shape"),
        (Sample(x.double(), mean, variance, training=True), RuntimeError, "mixed dtype"),
        (Sample(x.cfloat(), mean, variance, training=True), RuntimeError, "cannot hold"),
        (Sample(x, mean, None, training=True), ValueError, "both or neither"),
        (Sample(x, mean, variance, training=True, eps=0), ValueError, "eps is 0"),
        (Sample(x, mean, variance, training=True, momentum=None), TypeError, "momentum"),
        (Sample(x, mean, make(1).expand(3), training=True), RuntimeError, "memory location"),
        (Sample(x, None, None), RuntimeError, "evaluation mode"),
    ]:
        yield ErrorInput(sample, error, match)


def _tracking_samples(make: Maker) -> Iterator[Sample]:
    mean = make(3, constant=True)
    variance = make(3, low=0.5, dtype=make.dtype.to_real(), constant=True)
    yield Sample(make((4, 3, 2)), mean, variance, training=True, momentum=0.25)


OPINFOS = [
    OpInfo(
        "nn.functional.batch_norm",
        _tracking_samples,
        _batch_norm,
        INEXACT,
        variant="tracking",
        writes_to=(1, 2),
    ),
    OpInfo("nn.functional.layer_norm", _layer_samples, _layer_norm, INEXACT, errors=_layer_errors),
    OpInfo("nn.functional.batch_norm", _batch_samples, _batch_norm, INEXACT, errors=_batch_errors),
]

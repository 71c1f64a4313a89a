"""The normalizations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.testing.opinfo import COMPLEX, INEXACT, ErrorInput, Maker, OpInfo, Sample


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
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    x = np.moveaxis(x, 1, -1)
    if training:
        if mean is not None:
            rows = x.reshape(-1, len(mean))
            mean += momentum * (rows.mean(0) - mean)
            variance += momentum * (rows.var(0, ddof=1) - variance)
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


def _group_norm(
    x: Array, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Array:
    parts = [_standardized(part, tuple(range(1, x.ndim)), eps) for part in np.split(x, groups, 1)]
    return np.moveaxis(_affine(np.moveaxis(np.concatenate(parts, 1), 1, -1), weight, bias), -1, 1)


def _group_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 4, 2)), 2, make(4), make(4))
    yield Sample(make((2, 3)), 1, bias=make(3), eps=0.5)
    yield Sample(make((0, 2, 3)), 2, make(2))


def _group_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2, 3)), 2), RuntimeError, "divisible")
    yield ErrorInput(Sample(make(4), 2), RuntimeError, "at least 2")


def _instance_norm(
    x: Array,
    mean: Any = None,
    variance: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
) -> Array:
    if use_input_stats:
        return _group_norm(x, x.shape[1], weight, bias)
    return _batch_norm(x, mean, variance, weight, bias)


def _instance_samples(make: Maker) -> Iterator[Sample]:
    variance = make(2, low=0.5, dtype=make.dtype.to_real(), constant=True)
    yield Sample(make((2, 2, 4)), None, None, make(2), make(2))
    yield Sample(make((1, 2, 2, 1)), make(2, constant=True), variance, use_input_stats=False)


def _rms_norm(x: Array, shape: Any, weight: Any = None, eps: float = 0) -> Array:
    power = (abs(x) ** 2).mean(tuple(range(-len(shape), 0)), keepdims=True)
    return _affine(x / np.sqrt(power + eps), weight, None)


def _rms_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), (3,), make(3), 0.1)
    yield Sample(make((2, 2, 2)), (2, 2), eps=0)
    yield Sample(make((2, 2, 2)), (2, 2)).values_only()  # the default eps depends on the dtype


def _local_response(x: Array, size: int, alpha: float, beta: float = 0.75, k: float = 1) -> Array:
    spans = [slice(max(n - size // 2, 0), n + (size + 1) // 2) for n in range(x.shape[1])]
    energy = np.stack([(abs(x[:, span]) ** 2).sum(1) for span in spans], 1)
    return x / (k + alpha * energy / size) ** beta


def _local_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((1, 4, 2)), 2, 0.5, 1.5, 2)
    yield Sample(make((2, 2, 1, 2)), 5, 1.0)


def _whitened(z: Array, mean: Any, cov: Any, weight: Array, bias: Array, training: bool) -> Array:
    result = np.empty_like(z)
    for n in range(z.shape[1]):
        centred = z[:, n] - (z[:, n].mean() if training else mean[n])
        parts = np.stack([centred.real.ravel(), centred.imag.ravel()])
        values, axes = np.linalg.eigh(np.cov(parts, ddof=0) if training else cov[n])
        x, y = weight[n] @ (axes / np.sqrt(values + 1e-5)) @ axes.T @ parts
        result[:, n] = (x + 1j * y).reshape(centred.shape) + bias[n]
    return result


def _whitening_samples(make: Maker) -> Iterator[Sample]:
    real = make.dtype.to_real()
    yield Sample(make((2, 2, 2)), None, None, make((2, 2, 2), dtype=real), make(2), True)
    running = make(1, constant=True), make.of([[[2, -1], [-1, 1]]], dtype=real, constant=True)
    yield Sample(make((2, 1)), *running, make((1, 2, 2), dtype=real), make(1), False)


DISTANCES_MUST_FIT = dict.fromkeys(
    ("float32 largest", "complex64 largest"),
    "distances from the mean, and gradients times weights, are terms of sums and must fit",
)


def _norm(name: str, samples: Any, reference: Any, **fields: Any) -> OpInfo:
    return OpInfo(
        f"nn.functional.{name}",
        samples,
        reference,
        INEXACT,
        range_limits=DISTANCES_MUST_FIT,
        **fields,
    )


OPINFOS = [
    OpInfo("nn.functional.whitening_batch_norm", _whitening_samples, _whitened, COMPLEX),
    _norm("group_norm", _group_samples, _group_norm, errors=_group_errors),
    _norm("instance_norm", _instance_samples, _instance_norm),
    _norm("rms_norm", _rms_samples, _rms_norm),
    OpInfo("nn.functional.local_response_norm", _local_samples, _local_response, INEXACT),
    _norm("batch_norm", _tracking_samples, _batch_norm, variant="tracking", writes_to=(1, 2)),
    _norm("layer_norm", _layer_samples, _layer_norm, errors=_layer_errors),
    _norm("batch_norm", _batch_samples, _batch_norm, errors=_batch_errors),
]

"""OpInfos of the nonlinearities of neural networks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from autobit.core import dtypes
from autobit.testing.opinfo import (
    COMPLEX,
    FLOATS,
    INEXACT,
    INTEGERS,
    NARROW,
    SIGNED,
    ErrorInput,
    Maker,
    OpInfo,
    Sample,
)
from autobit.testing.pointwise import unary

_WIDE = (-8, 8)


def _leaky_relu(x: Any, negative_slope: float = 0.01) -> Any:
    return np.where(x > 0, x, negative_slope * x)


def _elu(x: Any, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * (np.exp(x) - 1))


def _hardtanh(x: Any, min_val: float = -1, max_val: float = 1) -> Any:
    return np.clip(x, *np.array([min_val, max_val]).astype(x.dtype))


def _softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return x * special.ndtr(x)
    return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2


def _needs_order(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(3, dtype=dtypes.complex64)), RuntimeError, "no order")
    yield ErrorInput(Sample(make.mask(3)), RuntimeError, "bool")


def _needs_floats(make: Maker) -> Iterator[ErrorInput]:
    yield from _needs_order(make)
    yield ErrorInput(Sample(make.index(3, 5)), RuntimeError, "int64")


def _leaky_relu_errors(make: Maker) -> Iterator[ErrorInput]:
    yield from _needs_floats(make)
    yield ErrorInput(Sample(make(3), 1j), TypeError, "negative_slope")


def _hardtanh_errors(make: Maker) -> Iterator[ErrorInput]:
    yield from _needs_order(make)
    yield ErrorInput(Sample(make(3), 2, 1), ValueError, "greater")
    yield ErrorInput(Sample(make(3, dtype=dtypes.uint8)), RuntimeError, "min_val")
    yield ErrorInput(Sample(make(3, dtype=dtypes.int8), -300, 300), RuntimeError, "overflow")


def _gelu_errors(make: Maker) -> Iterator[ErrorInput]:
    yield from _needs_floats(make)
    yield ErrorInput(Sample(make(3), approximate="erf"), RuntimeError, "'none' or 'tanh'")


def _prelu(x: Any, weight: Any) -> Any:
    return _leaky_relu(x, weight.reshape(-1, *[1] * (x.ndim - 2)) if x.ndim else weight[0])


def _prelu_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3, 2)), make(3))
    yield Sample(make(4), make(1))
    yield Sample(make(()), make(1))


def _prelu_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2, 3)), make(2)), RuntimeError, "3 channels")
    yield ErrorInput(Sample(make(3), make(1).double()), RuntimeError, "convert one")


def _glu(x: Any, dim: int = -1) -> Any:
    values, gates = np.split(x, 2, dim)
    return values / (1 + np.exp(-gates))


def _modrelu(z: Any, bias: Any) -> Any:
    return np.maximum(abs(z) + bias, 0) * np.exp(1j * np.angle(z))


def _modrelu_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 4)), make(4, dtype=make.dtype.to_real()))
    yield Sample(make.of([0, 1j]), -0.5).values_only()


def _activation(name: str, *args: Any, **fields: Any) -> OpInfo:
    return unary(f"nn.functional.{name}", *args, **fields)


_THROUGH_THE_PHASE = {"largest": "the magnitude must fit, and so must its product with a gradient"}

OPINFOS = [
    unary("relu", lambda x: np.maximum(x, 0), INTEGERS + FLOATS, errors=_needs_order),
    _activation(
        "leaky_relu",
        _leaky_relu,
        FLOATS,
        kwargs=({}, {"negative_slope": -1.5}),
        errors=_leaky_relu_errors,
    ),
    _activation("elu", _elu, FLOATS, kwargs=({"alpha": 1.7}, {}), errors=_needs_floats),
    _activation(
        "hardtanh",
        _hardtanh,
        SIGNED + FLOATS,
        kwargs=({}, {"min_val": -1.5, "max_val": 0.5}),
        errors=_hardtanh_errors,
    ),
    _activation("relu6", lambda x: _hardtanh(x, 0, 6), INTEGERS + FLOATS, domain=_WIDE),
    _activation(
        "softplus",
        _softplus,
        FLOATS,
        kwargs=({"beta": 2.5, "threshold": 2}, {}, {"beta": -90, "threshold": 1000}),
        errors=_needs_floats,
    ),
    _activation("logsigmoid", special.log_expit, FLOATS, domain=_WIDE, errors=_needs_floats),
    _activation("silu", lambda x: x / (1 + np.exp(-x)), INEXACT),
    _activation("gelu", _gelu, FLOATS, errors=_gelu_errors),
    _activation("gelu", _gelu, FLOATS, kwargs=({"approximate": "tanh"},), variant="tanh"),
    _activation("selu", lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772), FLOATS),
    _activation("celu", lambda x, alpha: alpha * _elu(x / alpha), FLOATS, kwargs=({"alpha": 0.5},)),
    _activation("mish", lambda x: x * np.tanh(np.logaddexp(0, x)), FLOATS, errors=_needs_floats),
    _activation("hardsigmoid", lambda x: np.clip(x / 6 + 0.5, 0, 1), FLOATS, domain=_WIDE),
    _activation("hardswish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1), FLOATS, domain=_WIDE),
    _activation("hardshrink", lambda x: np.where(abs(x) <= 0.5, 0, x), FLOATS),
    _activation("softshrink", lambda x: np.sign(x) * np.maximum(abs(x) - 0.5, 0), FLOATS),
    _activation("softsign", lambda x: x / (1 + abs(x)), INEXACT),
    _activation("tanhshrink", lambda x: x - np.tanh(x), INEXACT, domain=(-1, 1)),
    _activation(
        "threshold",
        lambda x, threshold, value: np.where(x <= threshold, value, x),
        INTEGERS + FLOATS,
        kwargs=({"threshold": 1, "value": 7},),
    ),
    _activation("rrelu", lambda x: _leaky_relu(x, 11 / 48), FLOATS),
    OpInfo(
        "nn.functional.rrelu",
        lambda make: [Sample(make(9), training=True)],
        None,
        FLOATS,
        variant="training",
        eager_in=NARROW,
        random=True,
    ),
    OpInfo("nn.functional.prelu", _prelu_samples, _prelu, FLOATS, errors=_prelu_errors),
    OpInfo(
        "nn.functional.glu", lambda make: [Sample(make((4, 3)), 0), Sample(make(2))], _glu, INEXACT
    ),
    OpInfo(
        "nn.functional.softmin",
        lambda make: [Sample(make((2, 3)), 0)],
        lambda x, dim: special.softmax(-x, dim),
        FLOATS,
    ),
    OpInfo(
        "nn.functional.gumbel_softmax",
        lambda make: [Sample(make((2, 3)), 2.0)],
        None,
        FLOATS,
        random=True,
    ),
    _activation("crelu", lambda z: z.real.clip(0) + 1j * z.imag.clip(0), COMPLEX),
    _activation("zrelu", lambda z: np.where((z.real >= 0) & (z.imag >= 0), z, 0), COMPLEX),
    _activation(
        "cardioid",
        lambda z: z * (1 + np.cos(np.angle(z))) / 2,
        INEXACT[2:],
        special=False,
        range_limits=_THROUGH_THE_PHASE,
    ),
    OpInfo(
        "nn.functional.modrelu",
        _modrelu_samples,
        _modrelu,
        COMPLEX,
        range_limits=_THROUGH_THE_PHASE,
    ),
]

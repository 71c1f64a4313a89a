"""OpInfos of the nonlinearities of neural networks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from autobit.core import dtypes
from autobit.testing.opinfo import FLOATS, INEXACT, INTEGERS, ErrorInput, Maker, OpInfo, Sample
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


def _activation(name: str, *args: Any, **fields: Any) -> OpInfo:
    return unary(f"nn.functional.{name}", *args, **fields)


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
        INTEGERS[1:] + FLOATS,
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
]

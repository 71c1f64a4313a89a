"""OpInfos of circular and hyperbolic functions, and of polar coordinates."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.testing.opinfo import COMPLEX, FLOATS, REAL, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.pointwise import binary, unary

_INSIDE_ONE = (-0.9, 0.9)


def _periodic(function: Any) -> Any:
    # An integer is rounded to float32 first, which moves a large one by many periods.
    return lambda x: function(x if x.dtype.kind in "fc" else x.astype(np.float32).astype(float))


def _left_half_plane(make: Maker) -> Iterator[Sample]:
    if make.dtype.is_complex:
        yield Sample(make.of([-2 + 0.5j, -0.5 - 1j, 0.5 + 2j]))


def _angle(x: Any) -> Any:
    # Unlike NumPy's, the angle of a real -0.0 is 0.
    return np.angle(x if x.dtype.kind == "c" else x + 0.0)


def _refuses_complex(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(3, dtype=dtypes.complex64), make(3)), RuntimeError, "complex64")


def _polar_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 5)), make((3, 5), low=-7, high=7))
    yield Sample(make.of([[0.0], [-1.5]]), make(3))
    yield Sample(make(()), make(()))
    yield Sample(make((0, 2)), make(2))


def _polar_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(3), make(3, dtype=dtypes.float64)), RuntimeError, "both")
    yield ErrorInput(Sample(make(3), 1.0), TypeError, "tensor")


def _near_zero(make: Maker) -> Iterator[Sample]:
    yield Sample(make.of([0, 1e-9, -0.15, 0.17]))


OPINFOS = [
    unary("sin", _periodic(np.sin)),
    unary("cos", _periodic(np.cos)),
    unary("tan", _periodic(np.tan), domain=(-1.3, 1.3)),
    unary(
        "asin",
        np.arcsin,
        domain=_INSIDE_ONE,
        more=_left_half_plane,
        aliases=("arcsin",),
        eager_in=COMPLEX,
    ),
    unary(
        "acos",
        np.arccos,
        domain=_INSIDE_ONE,
        more=_left_half_plane,
        aliases=("arccos",),
        eager_in=COMPLEX,
    ),
    unary("atan", np.arctan, aliases=("arctan",), eager_in=COMPLEX),
    unary("sinh", np.sinh),
    unary("cosh", np.cosh),
    unary("tanh", np.tanh, domain=(-1.3, 1.3)),
    unary("asinh", np.arcsinh, aliases=("arcsinh",), eager_in=COMPLEX),
    unary(
        "acosh",
        np.arccosh,
        domain=(1.2, 4),
        more=_left_half_plane,
        aliases=("arccosh",),
        eager_in=COMPLEX,
    ),
    unary("atanh", np.arctanh, domain=_INSIDE_ONE, aliases=("arctanh",), eager_in=COMPLEX),
    binary("atan2", np.arctan2, REAL, aliases=("arctan2",), errors=_refuses_complex),
    binary("hypot", np.hypot, FLOATS, errors=_refuses_complex),
    unary("angle", _angle),
    OpInfo(
        "polar", _polar_samples, lambda r, t: r * np.exp(1j * t), FLOATS[2:], errors=_polar_errors
    ),
    unary("deg2rad", lambda x: np.deg2rad(x * 1.0), REAL),
    unary("rad2deg", lambda x: np.rad2deg(x * 1.0), REAL),
    unary(
        "sinc",
        lambda x: np.sinc(x * 1.0),
        special=FLOATS,
        more=_near_zero,
        aliases=("special.sinc",),
    ),
]

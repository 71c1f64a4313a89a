"""The Fourier transforms, and their helpers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import COMPLEX, REAL, ErrorInput, Maker, OpInfo, Sample

_REAL = tuple(dtype for dtype in REAL if not dtype._is_narrow)
_FLOATS = (dtypes.float32, dtypes.float64)
PARTIAL_SUMS_MUST_FIT = {"largest": "the sums of each stage must fit, before they are normalized"}


def _one_dim_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 4)))
    yield Sample(make((3, 2)), 7, 0, "ortho")
    yield Sample(make(6), n=3, norm="forward")
    yield Sample(make(1), n=1)
    yield Sample(make((0, 3)))


def _two_dim_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)))
    yield Sample(make((2, 1, 3)), (2, 5), (2, 0), "forward")


def _many_dim_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 2, 3)), norm="ortho")
    yield Sample(make((2, 2, 3)), s=(-1, 4))
    yield Sample(make((3, 2)), dim=(0,))


def _one_dim_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(4), 0), RuntimeError, "number of data points")
    yield ErrorInput(Sample(make(0)), RuntimeError, "number of data points")
    yield ErrorInput(Sample(make(4), norm="unit"), RuntimeError, "ortho")
    yield ErrorInput(Sample(make(4), dim=1), IndexError, "out of range")
    yield ErrorInput(Sample(make(())), IndexError, "0-dim")
    yield ErrorInput(Sample(make(4, dtype=dtypes.float16)), RuntimeError, "float16")


def _many_dim_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2, 3)), dim=(1, -1)), RuntimeError, "repeat")
    yield ErrorInput(Sample(make((2, 3)), (2,), (0, 1)), RuntimeError, "one for each")
    yield ErrorInput(Sample(make((2, 3)), (2, 2, 2), None), RuntimeError, "pass fewer")


def _reference(name: str, default_dims: tuple[int, ...] | None) -> Callable[..., Array]:
    """NumPy's one-dimensional transforms, one after another."""
    inverse = name.startswith("i")
    whole, last = np.fft.ifft if inverse else np.fft.fft, getattr(np.fft, name)

    def reference(
        x: Array, s: Any = None, dim: Any = default_dims, norm: Any = None, n: Any = None
    ) -> Array:
        sizes = s if n is None else n
        sizes = None if sizes is None else np.atleast_1d(sizes)
        count = x.ndim if sizes is None else len(sizes)
        dims = np.atleast_1d(range(-count, 0) if dim is None else dim)
        lengths = [None] * len(dims) if sizes is None else [None if m < 0 else m for m in sizes]
        steps = list(zip([whole] * (len(dims) - 1) + [last], lengths, dims))
        for transform, length, axis in steps[::-1] if name in ("rfft", "ihfft") else steps:
            x = transform(x, length, axis, norm)
        return x

    return reference


def _transforms(name: str) -> list[OpInfo]:
    accepted = _REAL if name in ("rfft", "ihfft") else _REAL + COMPLEX
    forms = (
        ("", _one_dim_samples, (-1,), _one_dim_errors),
        ("2", _two_dim_samples, (-2, -1), _many_dim_errors),
        ("n", _many_dim_samples, None, _many_dim_errors),
    )
    return [
        OpInfo(
            f"fft.{name}{suffix}",
            samples,
            _reference(name, dims),
            accepted,
            errors=errors,
            range_limits=PARTIAL_SUMS_MUST_FIT,
        )
        for suffix, samples, dims, errors in forms
    ]


def _shift_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 4)))
    yield Sample(make((5, 3)), 0)
    yield Sample(make((2, 0, 3)), dim=(1, -1))


def _frequency_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(5, dtype=make.dtype)
    yield Sample(6, d=0.25, dtype=make.dtype)
    yield Sample(1, 2, dtype=make.dtype)


def _shift(name: str) -> OpInfo:
    shift = getattr(np.fft, name)
    return OpInfo(f"fft.{name}", _shift_samples, lambda x, dim=None: shift(x, dim))


def _frequencies(name: str) -> OpInfo:
    frequencies = getattr(np.fft, name)
    return OpInfo(
        f"fft.{name}",
        _frequency_samples,
        lambda n, d=1.0, *, dtype: frequencies(n, d).astype(dtype),
        _FLOATS,
        differentiable=False,
        errors=lambda make: [ErrorInput(Sample(-1), RuntimeError, "n >= 0")],
    )


OPINFOS = [
    *(x for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft") for x in _transforms(name)),
    *map(_shift, ("fftshift", "ifftshift")),
    *map(_frequencies, ("fftfreq", "rfftfreq")),
]

"""Discrete Fourier transforms.

Each transform has three forms: along one dimension, along two (`2`) and along any number (`n`).
`n` or `s` gives the signal's length, to which the input is cut or padded with zeros; -1 in `s`
keeps the default. `norm` says which direction is divided by the signal's size: "backward" (the
default), "forward", or "ortho" for the square root in both. No result carries a bit.
"""

from __future__ import annotations

from typing import Any, Protocol

from autobit.core import device as devices, dtypes
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.gates import overridable as _overridable
from autobit.core.shapes import Dims, as_int, wrap_dims
from autobit.ops.copies.writes import deliver
from autobit.ops.creation.ranges import arange
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.signal.fourier import Transform
from autobit.tensor import Tensor

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]


class _AlongOne(Protocol):
    def __call__(
        self,
        input: Tensor,
        n: int | None = ...,
        dim: int = ...,
        norm: str | None = ...,
        *,
        out: Tensor | None = ...,
    ) -> Tensor: ...


class _AlongSeveral(Protocol):
    def __call__(
        self,
        input: Tensor,
        s: Dims | None = ...,
        dim: Dims | None = ...,
        norm: str | None = ...,
        *,
        out: Tensor | None = ...,
    ) -> Tensor: ...


def _forms(
    name: str, transform: Transform, doc: str
) -> tuple[_AlongOne, _AlongSeveral, _AlongSeveral]:
    """The functions `name`, `name2` and `namen`."""

    def along_one(
        input: Tensor,
        n: int | None = None,
        dim: int = -1,
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        if n is not None and as_int(name, "n", n) < 1:
            raise RuntimeError(f"{name}: invalid number of data points {n}; pass at least 1")
        return deliver(name, transform(name, input, n, as_int(name, "dim", dim), norm), out)

    def along_several(op: str, default_dims: Dims | None) -> _AlongSeveral:
        def function(
            input: Tensor,
            s: Dims | None = None,
            dim: Dims | None = default_dims,
            norm: str | None = None,
            *,
            out: Tensor | None = None,
        ) -> Tensor:
            return deliver(op, transform(op, input, s, dim, norm), out)

        return function

    forms: Any = along_one, along_several(f"{name}2", (-2, -1)), along_several(f"{name}n", None)
    extents = "one dimension", "two dimensions", "`dim`: by default the last `len(s)`, or all"
    for function, suffix, extent in zip(forms, ("", "2", "n"), extents):
        function.__name__ = function.__qualname__ = name + suffix
        function.__doc__ = f"{doc}, along {extent}."
    return tuple([deferrable(numpy_keywords(form)) for form in forms])  # type: ignore[return-value]


fft, fft2, fftn = _forms("fft", Transform(inverse=False), "The Fourier transform")
ifft, ifft2, ifftn = _forms("ifft", Transform(inverse=True), "The inverse Fourier transform")
rfft, rfft2, rfftn = _forms(
    "rfft", Transform(inverse=False, real="input"), "The half spectrum of a real signal"
)
irfft, irfft2, irfftn = _forms(
    "irfft", Transform(inverse=True, real="output"), "The real signal with this half spectrum"
)
hfft, hfft2, hfftn = _forms(
    "hfft", Transform(inverse=False, real="output"), "The real spectrum of half a Hermitian signal"
)
ihfft, ihfft2, ihfftn = _forms(
    "ihfft", Transform(inverse=True, real="input"), "Half the Hermitian signal of a real spectrum"
)


def _shifted(op: str, input: Tensor, dim: Dims | None, direction: int) -> Tensor:
    shape = layout_of(op, input).shape
    dims = wrap_dims(op, range(len(shape)) if dim is None else dim, len(shape))
    if not (shape and dims):
        return input.clone()
    return input.roll([direction * (shape[dim] // 2) for dim in dims], dims)


@deferrable
@numpy_keywords
def fftshift(input: Tensor, dim: Dims | None = None) -> Tensor:
    """A spectrum with its zero frequency moved to the centre of `dim`, or of every dimension."""
    return _shifted("fftshift", input, dim, 1)


@deferrable
@numpy_keywords
def ifftshift(input: Tensor, dim: Dims | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", input, dim, -1)


def _frequencies(
    op: str,
    n: int,
    d: float,
    out: Tensor | None,
    dtype: dtypes.dtype | None,
    layout: devices.layout | None,
    device: devices.DeviceLike,
    requires_grad: bool,
) -> Tensor:
    n = as_int(op, "n", n)
    default = dtypes.get_default_dtype() if out is None else out.dtype
    dtype = default if dtype is None else dtypes.as_dtype(op, dtype)
    if n < 0 or not dtypes.is_inexact(dtype):
        raise RuntimeError(f"{op}: got n={n} and {dtype}; pass n >= 0 and a floating-point dtype")
    count = n if op == "fftfreq" else n // 2 + 1
    device = out.device if device is None and out is not None else device
    bins = arange(count, dtype=dtypes.float64, layout=layout, device=device)
    if op == "fftfreq":
        bins[(n + 1) // 2 :].sub_(n)
    result = deliver(op, (bins / (n * d)).to(dtype), out)
    return result.requires_grad_() if requires_grad else result


def fftfreq(
    n: int,
    d: float = 1.0,
    *,
    out: Tensor | None = None,
    dtype: dtypes.dtype | None = None,
    layout: devices.layout | None = None,
    device: devices.DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequency of each bin of `fft`, for `n` samples that are `d` apart."""
    return _frequencies("fftfreq", n, d, out, dtype, layout, device, requires_grad)


def rfftfreq(
    n: int,
    d: float = 1.0,
    *,
    out: Tensor | None = None,
    dtype: dtypes.dtype | None = None,
    layout: devices.layout | None = None,
    device: devices.DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequency of each bin of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies("rfftfreq", n, d, out, dtype, layout, device, requires_grad)


_overridable(globals(), __all__)

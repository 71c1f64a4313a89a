"""Window functions of `M` samples: symmetric, or with `sym=False` periodic, to suit `stft`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Unpack

from autobit.core import dtypes
from autobit.core.shapes import as_int
from autobit.ops.creation.options import Creation, Options
from autobit.ops.signal import window_functions
from autobit.tensor import Tensor

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]

_NUTTALL = (0.3635819, 0.4891775, 0.1365995, 0.0106411)


def _window(
    op: str, M: int, sym: bool, profile: window_functions.Profile, options: Options
) -> Tensor:
    new, length = Creation(op, options), as_int(op, "M", M)
    if length < 0 or new.dtype not in (dtypes.float32, dtypes.float64):
        raise ValueError(
            f"{op}: got M={length} and {new.dtype}; pass a length that is not negative, and "
            "float32 or float64"
        )
    return window_functions.sampled(new, length, not sym, profile)


def bartlett(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A triangle that rises from 0 to 1 and falls back."""
    return _window("bartlett", M, sym, window_functions.triangle, options)


def blackman(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """`general_cosine` with the weights 0.42, 0.5 and 0.08."""
    return _window(
        "blackman", M, sym, window_functions.cosine_sum(window_functions.BLACKMAN), options
    )


def cosine(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """One arch of a sine, whose zeros lie half a sample beyond the ends."""

    def arch(offsets: Tensor, half_width: float) -> Tensor:
        return (offsets * math.pi / (2 * half_width + 1)).cos()

    return _window("cosine", M, sym, arch, options)


def exponential(
    M: int,
    *,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    **options: Unpack[Options],
) -> Tensor:
    """`exp(-abs(n - center) / tau)`. Only with `sym=False` may the centre leave the middle."""
    if not tau > 0:
        raise ValueError(f"exponential: tau is {tau}; pass a positive number")
    if sym and center is not None:
        raise ValueError(f"exponential: center is {center} in a symmetric window; pass sym=False")

    def decay(offsets: Tensor, half_width: float) -> Tensor:
        return (-(offsets if center is None else offsets + half_width - center).abs() / tau).exp()

    return _window("exponential", M, sym, decay, options)


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A bell of height 1, whose standard deviation is `std` samples."""
    if not std > 0:
        raise ValueError(f"gaussian: std is {std}; pass a positive number")
    return _window("gaussian", M, sym, lambda n, _: (-0.5 * (n / std).square()).exp(), options)


def general_cosine(
    M: int, *, a: Iterable[float], sym: bool = True, **options: Unpack[Options]
) -> Tensor:
    """The sum of `a[k] * cos(k * t)`, for `t` from -pi to pi."""
    if not isinstance(a, Iterable):
        raise TypeError(f"general_cosine: a is {a!r}; pass a sequence of weights")
    if not (weights := list(a)):
        raise ValueError("general_cosine: a is empty; pass at least one weight")
    return _window("general_cosine", M, sym, window_functions.cosine_sum(weights), options)


def general_hamming(
    M: int, *, alpha: float = 0.54, sym: bool = True, **options: Unpack[Options]
) -> Tensor:
    """`general_cosine` with the weights `alpha` and `1 - alpha`."""
    return _window(
        "general_hamming", M, sym, window_functions.cosine_sum((alpha, 1 - alpha)), options
    )


def hamming(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """`general_cosine` with the weights 0.54 and 0.46."""
    return _window("hamming", M, sym, window_functions.cosine_sum((0.54, 0.46)), options)


def hann(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a raised cosine."""
    return _window("hann", M, sym, window_functions.cosine_sum(window_functions.HANN), options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """`i0(beta * sqrt(1 - t ** 2)) / i0(beta)`, for `t` from -1 to 1."""
    if not beta >= 0:
        raise ValueError(f"kaiser: beta is {beta}; pass a number that is not negative")
    return _window("kaiser", M, sym, window_functions.kaiser_bell(beta), options)


def nuttall(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Nuttall's sum of four cosines, whose side lobes are very low."""
    return _window("nuttall", M, sym, window_functions.cosine_sum(_NUTTALL), options)

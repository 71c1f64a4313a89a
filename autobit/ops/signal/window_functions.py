"""The window functions at the top level, and what they share with `autobit.signal.windows`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Unpack

from autobit.core import dtypes
from autobit.core.shapes import as_int
from autobit.ops.creation.options import Creation, Options, as_real
from autobit.ops.creation.ranges import arange
from autobit.ops.pointwise.bessel import i0e

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["bartlett_window", "blackman_window", "hamming_window", "hann_window", "kaiser_window"]

# A window's height, given the offsets of its samples from the centre, and half its width.
Profile = Callable[["Tensor", float], "Tensor"]

HANN = (0.5, 0.5)
BLACKMAN = (0.42, 0.5, 0.08)


def sampled(new: Creation, length: int, periodic: bool, profile: Profile) -> Tensor:
    """A window, rounded from double precision. A periodic one lacks the last sample of a longer."""
    half_width = (length if periodic else length - 1) / 2
    offsets = arange(length, dtype=dtypes.float64, device=new.device) - half_width
    heights = offsets.new_ones(1) if length == 1 else profile(offsets, half_width)
    return new.finish(heights.to(new.dtype))


def cosine_sum(weights: Sequence[float]) -> Profile:
    def profile(offsets: Tensor, half_width: float) -> Tensor:
        phase, total = offsets / half_width * math.pi, offsets.new_zeros(offsets.shape)
        for harmonic, weight in enumerate(weights):
            total = total + weight * (harmonic * phase).cos()
        return total

    return profile


def triangle(offsets: Tensor, half_width: float) -> Tensor:
    return 1 - offsets.abs() / half_width


def kaiser_bell(beta: float) -> Profile:
    def profile(offsets: Tensor, half_width: float) -> Tensor:
        # Scaled Bessel functions, since those of a large beta overflow.
        peak = offsets.new_full((), abs(beta))
        argument = peak * (1 - (offsets / half_width).square()).sqrt()
        return i0e(argument) / i0e(peak) * (argument - peak).exp()

    return profile


def _window(op: str, length: int, periodic: bool, profile: Profile, options: Options) -> Tensor:
    new, length = Creation(op, options), as_int(op, "window_length", length)
    if length < 0 or not dtypes.is_inexact(new.dtype):
        raise RuntimeError(
            f"{op}: got window_length={length} and {new.dtype}; pass a length that is not "
            "negative, and a floating-point dtype"
        )
    return sampled(new, length, periodic, profile)


def hann_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a raised cosine. A `periodic` window suits `stft`; the other is symmetric."""
    return _window("hann_window", window_length, periodic, cosine_sum(HANN), options)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Unpack[Options],
) -> Tensor:
    """`alpha - beta * cos(t)`, for `t` from 0 to 2 pi. See `hann_window`."""
    return _window("hamming_window", window_length, periodic, cosine_sum((alpha, beta)), options)


def blackman_window(
    window_length: int, periodic: bool = True, **options: Unpack[Options]
) -> Tensor:
    """`0.42 - 0.5 * cos(t) + 0.08 * cos(2 * t)`, for `t` from 0 to 2 pi. See `hann_window`."""
    return _window("blackman_window", window_length, periodic, cosine_sum(BLACKMAN), options)


def bartlett_window(
    window_length: int, periodic: bool = True, **options: Unpack[Options]
) -> Tensor:
    """A triangle that rises from 0 to 1 and falls back. See `hann_window`."""
    return _window("bartlett_window", window_length, periodic, triangle, options)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[Options]
) -> Tensor:
    """`i0(beta * sqrt(1 - t ** 2)) / i0(beta)`, for `t` from -1 to 1. See `hann_window`."""
    profile = kaiser_bell(as_real("kaiser_window", "beta", beta))
    return _window("kaiser_window", window_length, periodic, profile, options)

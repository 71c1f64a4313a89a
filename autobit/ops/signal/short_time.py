"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.events import warn
from autobit.core.layout import Array
from autobit.core.modes import autocasting
from autobit.core.promotion import result_type
from autobit.core.shapes import as_int
from autobit.dispatch import Op
from autobit.ops.copies.padding import pad
from autobit.ops.creation.ranges import arange
from autobit.ops.indexing.primitives import as_result
from autobit.ops.pointwise.double_precision import doubled
from autobit.ops.shape_rules import row_major
from autobit.ops.signal.fourier import Transform
from autobit.ops.views.bit_views import view_as_real

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["istft", "stft"]

_LEAST_OVERLAP = 1e-11


def _checked_overlap(envelope: Array) -> Array:
    if (uncovered := np.nonzero(abs(envelope) < _LEAST_OVERLAP)[-1]).size:
        raise RuntimeError(
            f"istft: the window overlap add is zero at sample {uncovered[0]}, which cannot be "
            "recovered; use a smaller hop_length, center=True, or a window without zeros"
        )
    return envelope.copy()


CHECKED_OVERLAP = Op(
    "checked_overlap", _checked_overlap, [lambda grad: grad], shape=row_major, core_dims=1
)


def _sizes(op: str, n_fft: int, hop_length: int | None, win_length: int | None) -> tuple[int, ...]:
    n_fft = as_int(op, "n_fft", n_fft)
    hop = n_fft // 4 if hop_length is None else as_int(op, "hop_length", hop_length)
    width = n_fft if win_length is None else as_int(op, "win_length", win_length)
    if hop < 1 or not 0 < width <= n_fft:
        raise RuntimeError(
            f"{op}: got n_fft={n_fft}, hop_length={hop} and win_length={width}; pass "
            "hop_length > 0 and 0 < win_length <= n_fft"
        )
    return n_fft, hop, width


def _margins(n_fft: int, width: int) -> tuple[int, int]:
    """The zeros that centre a window in its frame."""
    return (n_fft - width) // 2, (n_fft - width + 1) // 2


def _frame_window(op: str, input: Tensor, window: Tensor | None, n_fft: int, width: int) -> Tensor:
    if window is None:
        window = input.new_ones(width, dtype=input._dtype.to_real())
    elif layout_of(op, window).shape != (width,):
        raise RuntimeError(
            f"{op}: the window has shape {list(window.shape)}; pass a vector of win_length={width}"
        )
    return window if width == n_fft else pad(window, _margins(n_fft, width))


def _padded(signal: Tensor, margins: tuple[int, int], mode: str) -> Tensor:
    return pad(signal.unsqueeze(0), margins, mode).squeeze(0)


@deferrable
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The spectra of windowed frames of a signal, or a batch of them: (batch, frequency, frame).

    Frames are `hop_length` apart, by default `n_fft // 4`. Frame `t` is centred on sample
    `t * hop_length` with `center`; otherwise it starts there, or with `align_to_window` its window
    does. A real signal gives half the spectrum unless `onesided=False`, and needs
    `return_complex`: if that is False, the two parts lie along a last dimension.
    """
    if autocasting:
        input, window = in_float32(input, window)
    if layout_of("stft", input).ndim not in (1, 2) or not dtypes.is_inexact(input._dtype):
        raise RuntimeError(
            f"stft: got {input._dtype} of shape {list(input.shape)}; pass a floating-point or "
            "complex tensor of 1 or 2 dimensions"
        )
    n_fft, hop, width = _sizes("stft", n_fft, hop_length, win_length)
    window = _frame_window("stft", input, window, n_fft, width)
    is_complex = input._dtype.is_complex or window._dtype.is_complex
    if return_complex is None and not is_complex:
        raise RuntimeError("stft: a real input requires return_complex; pass return_complex=True")
    if onesided and is_complex:
        raise RuntimeError(
            "stft: a complex signal or window has no onesided spectrum; leave it out"
        )
    if center and align_to_window is not None:
        raise RuntimeError("stft: got align_to_window with center=True; pass center=False")
    if center or align_to_window:
        input = _padded(input, (n_fft // 2,) * 2 if center else _margins(n_fft, width), pad_mode)
    if n_fft > input.shape[-1]:
        raise RuntimeError(
            f"stft: n_fft={n_fft} exceeds the signal's {input.shape[-1]} samples; pad the signal"
        )
    halved = not is_complex if onesided is None else onesided
    transform = Transform(inverse=False, real="input" if halved else None)
    frames = input.unfold(-1, n_fft, hop) * window
    spectra = transform("stft", frames, None, -1, "ortho" if normalized else None).mT
    return spectra if return_complex is None or return_complex else view_as_real(spectra)


def _overlap_add(frames: Tensor, hop: int) -> Tensor:
    """The sum of (..., frame, sample), with each frame `hop` later than the one before."""
    *batch, count, n_fft = frames.shape
    places = arange(n_fft + hop * (count - 1), device=frames.device)
    total = frames.new_zeros((*batch, len(places)))
    return total.index_add(-1, places.unfold(0, n_fft, hop).flatten(), frames.flatten(-2))


def _check_spectra(input: Tensor, n_fft: int, onesided: bool | None) -> bool:
    """Whether these are half spectra."""
    layout = layout_of("istft", input)
    if layout.kind != "c" or layout.ndim not in (2, 3) or not layout.size:
        raise RuntimeError(
            f"istft: got {input._dtype} of shape {list(layout.shape)}; pass a complex tensor of "
            "(frequency, frame) or a batch of them, as from stft with return_complex=True"
        )
    halved = layout.shape[-2] != n_fft if onesided is None else onesided
    if layout.shape[-2] != (expected := n_fft // 2 + 1 if halved else n_fft):
        raise RuntimeError(
            f"istft: got {layout.shape[-2]} frequencies; n_fft={n_fft} with onesided={halved} "
            f"needs {expected}"
        )
    return halved


def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft`, with the same arguments, is `input`.

    It is cut to `length`, or padded with zeros. It is real unless `return_complex` is set.
    """
    n_fft, hop, width = _sizes("istft", n_fft, hop_length, win_length)
    halved = _check_spectra(input, n_fft, onesided)
    window = _frame_window("istft", input, window, n_fft, width)
    if halved if return_complex else window._dtype.is_complex:
        raise RuntimeError(
            "istft: a complex window needs return_complex=True, and that needs the whole spectrum; "
            "pass onesided=False to stft"
        )
    start, covered = n_fft // 2 if center else 0, n_fft + hop * (input.shape[-1] - 1)
    length = covered - 2 * start if length is None else as_int("istft", "length", length)
    if hop > width or length < 1:
        raise RuntimeError(
            f"istft: got hop_length={hop}, win_length={width} and a length of {length}; pass "
            "hop_length <= win_length, and ask for at least one sample"
        )
    transform = Transform(inverse=True, real=None if return_complex else "output")
    frames = transform("istft", input.mT, n_fft, -1, "ortho" if normalized else None)
    dtype, window = result_type(frames, window), doubled(window)
    signal = _overlap_add(frames * window, hop)[..., start : start + length]
    envelope = _overlap_add(window.square().expand(input.shape[-1], n_fft), hop)
    signal = as_result((signal / CHECKED_OVERLAP(envelope[start : start + length])).to(dtype))
    if missing := length - signal.shape[-1]:
        warn(f"istft: the frames end {missing} samples short of length={length}; the rest is zeros")
        return pad(signal, (0, missing))
    return signal


class Methods:
    istft = istft
    stft = stft

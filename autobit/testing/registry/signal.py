"""Window functions, and the short-time Fourier transform."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.signal import windows

from autobit.core import dtypes as dt
from autobit.testing.opinfo import ALL, COMPLEX, FLOATS, ErrorInput, Function, Maker, OpInfo, Sample
from autobit.testing.registry.fft import PARTIAL_SUMS_MUST_FIT


def _window(
    name: str, reference: Function, flag: str, error: type[Exception], **shape: Any
) -> OpInfo:
    """`flag` is the keyword that tells a symmetric window from a periodic one."""

    def samples(make: Maker) -> Iterator[Sample]:
        for length, setting in ((6, True), (5, False), (1, True), (1, False), (0, False)):
            yield Sample(length, dtype=make.dtype, **{flag: setting}, **shape)

    def expected(length: int, **options: Any) -> Any:
        return reference(length, sym=options[flag] == (flag == "sym"), **shape)

    def errors(make: Maker) -> Iterator[ErrorInput]:
        yield ErrorInput(Sample(-1, **shape), error, "negative")

    return OpInfo(
        name,
        samples,
        expected,
        (dt.float64,),
        errors=errors,
        differentiable=False,
        eager_in=ALL if "kaiser" in name else (),
    )


def _stft_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 7)), 4, 2, 3, make(3), return_complex=True)
    yield Sample(make(6), 5, center=False, normalized=True, onesided=False, return_complex=True)
    yield Sample(make(5), 4, 3, pad_mode="constant", return_complex=False)
    yield Sample(make(6), 4, 2, 2, center=False, align_to_window=True, return_complex=True)


def _centred(x: Any, length: int, mode: Any = "constant") -> Any:
    extra = length - x.shape[-1]
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(extra // 2, extra - extra // 2)], mode)


def _stft(
    x: Any, n_fft: int, hop: int = 1, width: int = 0, window: Any = None, **options: Any
) -> Any:
    width, mode = width or n_fft, options.get("pad_mode", "reflect")
    if options.get("center", True):
        x = _centred(x, x.shape[-1] + n_fft // 2 * 2, mode)
    elif options.get("align_to_window"):
        x = _centred(x, x.shape[-1] + n_fft - width, mode)
    window = _centred(np.ones(width) if window is None else window, n_fft)
    frames = [x[..., at : at + n_fft] * window for at in range(0, x.shape[-1] - n_fft + 1, hop)]
    spectra = np.fft.fft(
        np.stack(frames, -1), axis=-2, norm="ortho" if "normalized" in options else None
    )
    if options.get("onesided", x.dtype.kind == "f"):
        spectra = spectra[..., : n_fft // 2 + 1, :]
    return spectra if options["return_complex"] else np.stack([spectra.real, spectra.imag], -1)


def _stft_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(8), 4), match="return_complex")
    yield ErrorInput(Sample(make(8), 4, 0, return_complex=True), match="hop_length=0")
    yield ErrorInput(Sample(make(8), 4, window=make(3), return_complex=True), match="win_length=4")
    yield ErrorInput(Sample(make(3), 4, center=False, return_complex=True), match="exceeds")


def _istft_samples(make: Maker) -> Iterator[Sample]:
    window = make(3, low=1, high=2, dtype=make.dtype.to_real())
    yield Sample(make((2, 3, 3)), 4, 2, 3, window)
    yield Sample(make((3, 2)), 3, 2, center=False, normalized=True, length=4, return_complex=True)
    yield Sample(make((5, 3)), 5)


def _istft(
    x: Any, n_fft: int, hop: int = 1, width: int = 0, window: Any = None, **options: Any
) -> Any:
    inverse: Function = np.fft.ifft if "return_complex" in options else np.fft.irfft
    frames = inverse(x, n_fft, -2, "ortho" if "normalized" in options else None)
    window = _centred(np.ones(n_fft) if window is None else window, n_fft)
    covered = n_fft + hop * (x.shape[-1] - 1)
    signal, envelope = np.zeros((*x.shape[:-2], covered), frames.dtype), np.zeros(covered)
    for n in range(x.shape[-1]):
        signal[..., n * hop : n * hop + n_fft] += frames[..., n] * window
        envelope[n * hop : n * hop + n_fft] += window**2
    start = n_fft // 2 if options.get("center", True) else 0
    return (signal / envelope)[..., start : covered - start][..., : options.get("length")]


def _istft_errors(make: Maker) -> Iterator[ErrorInput]:
    window = make.of([0, 1, 1, 1], dtype=dt.float64)
    yield ErrorInput(Sample(make((3, 3)), 4, window=window, center=False), match="overlap add")
    yield ErrorInput(Sample(make((2, 3)), 4), match="needs 3")
    yield ErrorInput(Sample(make((3, 3)), 4, return_complex=True), match="whole spectrum")


_SHAPES: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("bartlett", "blackman", "cosine", "hamming", "hann", "nuttall")},
    "exponential": {"tau": 2},
    "gaussian": {"std": 1.5},
    "general_cosine": {"a": [0.5, 0.3, 0.2]},
    "general_hamming": {"alpha": 0.7},
    "kaiser": {"beta": 5},
}

OPINFOS = [
    OpInfo(
        "stft",
        _stft_samples,
        _stft,
        FLOATS[2:] + COMPLEX,
        errors=_stft_errors,
        range_limits=PARTIAL_SUMS_MUST_FIT,
    ),
    OpInfo(
        "istft",
        _istft_samples,
        _istft,
        COMPLEX,
        errors=_istft_errors,
        eager_in=ALL,
        range_limits=PARTIAL_SUMS_MUST_FIT,
    ),
    *(
        _window(f"signal.windows.{name}", getattr(windows, name), "sym", ValueError, **shape)
        for name, shape in _SHAPES.items()
    ),
    *(
        _window(f"{name}_window", getattr(windows, name), "periodic", RuntimeError, **_SHAPES[name])
        for name in ("bartlett", "blackman", "hamming", "hann", "kaiser")
    ),
]

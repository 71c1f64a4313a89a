"""Resizing, grids and blocks, against SciPy's interpolation and a visit to each element."""

from __future__ import annotations

import functools
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.nn import functional as F
from autobit.testing.opinfo import (
    FLOATS,
    INEXACT,
    Dtypes,
    ErrorInput,
    Function,
    Maker,
    OpInfo,
    Sample,
)


def _cubic(t: Array, a: float) -> Array:
    near, far = np.polyval([a + 2, -a - 3, 0, 1], t), np.polyval([a, -5 * a, 8 * a, -4 * a], t)
    return np.select([t <= 1, t < 2], [near, far])


def _kernel(mode: str, t: Array, a: float = -0.75) -> Array:
    if mode == "lanczos":
        return np.sinc(t) * np.sinc(t / 3) * (t < 3)
    return _cubic(t, a) if mode == "bicubic" else np.maximum(1 - t, 0)


def _matrix(size: int, count: int, step: float, mode: str, aligned: bool, antialias: bool) -> Array:
    """What each output takes from each input."""
    centres = (np.arange(count) + 0.5) * step
    if mode.startswith("nearest"):
        return np.eye(size)[(centres - step / 2 * (mode == "nearest") + 1e-9).astype(int)]
    if antialias:
        weights = _kernel(mode, abs(np.arange(size) + 0.5 - centres[:, None]) / max(step, 1), -0.5)
        return weights / weights.sum(1, keepdims=True)
    positions = np.linspace(0, size - 1, count) if aligned else centres - 0.5
    extended = np.arange(-3, size + 3)
    return (
        _kernel(mode, abs(extended - positions[:, None])) @ np.eye(size)[extended.clip(0, size - 1)]
    )


def _interpolate(
    x: Array,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    antialias: bool = False,
) -> Array:
    for axis, have in enumerate(x.shape[2:], 2):
        count = size[axis - 2] if size else int(have * scale_factor)
        matrix = _matrix(
            have, count, have / count if size else 1 / scale_factor, mode, align_corners, antialias
        )
        x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
    return x


def _filter_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((1, 2, 2, 3)), (3, 2), mode="bilinear")
    yield Sample(make((1, 1, 3, 2)), scale_factor=1.7, mode="bicubic")
    yield Sample(make((1, 1, 5, 2)), (2, 3), mode="bicubic", antialias=True)
    yield Sample(make((2, 1, 3)), (5,), mode="linear", align_corners=True)
    yield Sample(make((1, 1, 2, 2, 2)), (1, 2, 3), mode="trilinear", align_corners=True)
    yield Sample(make((1, 1, 2, 7)), (2, 3), mode="bilinear", antialias=True)
    yield Sample(make((1, 1, 4, 3)), (3, 4), mode="lanczos", antialias=True)
    yield Sample(make((0, 1, 2)), (2,), mode="linear")


def _nearest_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((1, 2, 2, 3)), (3, 2))
    yield Sample(make((1, 1, 2, 2)), scale_factor=2)
    yield Sample(make((2, 1, 5)), scale_factor=0.7, mode="nearest-exact")
    yield Sample(make((0, 1, 2)), (2,))


def _interpolate_errors(make: Maker) -> Iterator[ErrorInput]:
    x = make((1, 1, 2, 2))
    yield ErrorInput(Sample(x), ValueError, "either size or scale_factor")
    yield ErrorInput(Sample(x, (2,)), ValueError, "each of the 2")
    yield ErrorInput(Sample(x, 2.5), TypeError, "integer")
    yield ErrorInput(Sample(x, scale_factor=0.1), RuntimeError, "positive")
    yield ErrorInput(Sample(x, 3, mode="linear"), NotImplementedError, "bilinear")
    yield ErrorInput(Sample(x, 3, align_corners=True), ValueError, "align_corners")
    yield ErrorInput(Sample(x, 3, antialias=True), ValueError, "antialias")
    yield ErrorInput(Sample(x.long(), 3, mode="bilinear"), NotImplementedError, "int64")


def _grid_sample(x: Array, grid: Array, mode: str, padding_mode: str, align_corners: bool) -> Array:
    """Pads the input for real, and weighs all of it for each point."""
    mirror = "reflect" if align_corners else "symmetric"
    fill: Any = {"zeros": "constant", "border": "edge", "reflection": mirror}[padding_mode]
    sizes, margin = np.array(x.shape[2:]), 8
    padded = np.pad(x, [(0, 0)] * 2 + [(margin, margin)] * len(sizes), fill)
    unit = (grid[..., ::-1] + 1) / 2
    positions = unit * (sizes - 1) if align_corners else unit * sizes - 0.5
    result = np.zeros((*grid.shape[:-1], x.shape[1]), x.dtype)
    for point in np.ndindex(grid.shape[:-1]):
        values = padded[point[0]]
        for at, size in zip(positions[point][::-1], sizes[::-1]):
            gaps = abs(np.arange(-margin, size + margin) - at)
            values = values @ (gaps < 0.5 if mode == "nearest" else _kernel(mode, gaps))
        result[point] = values
    return np.moveaxis(result, -1, 1)


def _grid_samples(make: Maker) -> Iterator[Sample]:
    points = functools.partial(make, low=-1.6, high=1.6, dtype=make.dtype.to_real())
    cases = itertools.product(("zeros", "reflection", "border"), ("bilinear", "bicubic", "nearest"))
    for n, (padding_mode, mode) in enumerate(cases):
        yield Sample(make((2, 1, 2, 3)), points((2, 1, 2, 2)), mode, padding_mode, n % 2 == 1)
    yield Sample(make((1, 2, 2, 1, 2)), points((1, 1, 2, 1, 3)), "bilinear", "reflection", False)


def _grid_errors(make: Maker) -> Iterator[ErrorInput]:
    x, grid = make((1, 1, 2, 2)), make((1, 2, 2, 2))
    yield ErrorInput(Sample(x, grid, "area"), ValueError, "bicubic")
    yield ErrorInput(Sample(x, make((1, 2, 2, 3))), RuntimeError, "grid of shape")
    yield ErrorInput(Sample(x, grid.double()), RuntimeError, "one precision")


def _affine_grid(theta: Array, size: Any, align_corners: bool) -> Array:
    axes = [np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / n) for n in size[2:]]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size[2:])], -1)
    return np.einsum("nij,...j->n...i", theta, points)


def _affine_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 2, 3)), (2, 1, 2, 3), False)
    yield Sample(make((1, 3, 4)), (1, 1, 2, 3, 2), True)


def _pixel_shuffle(x: Array, r: int) -> Array:
    result = np.zeros(
        (*x.shape[:-3], x.shape[-3] // r**2, x.shape[-2] * r, x.shape[-1] * r), x.dtype
    )
    for i, j in np.ndindex(r, r):
        result[..., i::r, j::r] = x[..., i * r + j :: r * r, :, :]
    return result


def _pixel_unshuffle(x: Array, r: int) -> Array:
    planes = [x[..., c, i::r, j::r] for c, i, j in np.ndindex(x.shape[-3], r, r)]
    return np.stack(planes, -3)


def _unfold(x: Array, kernel: Any, dilation: int = 1, padding: int = 0, stride: int = 1) -> Array:
    padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(padding, padding)] * 2)
    rows, columns = (dilation * (taps - 1) + 1 for taps in kernel)
    windows = [
        padded[..., i : i + rows : dilation, j : j + columns : dilation].reshape(*x.shape[:-3], -1)
        for i in range(0, padded.shape[-2] - rows + 1, stride)
        for j in range(0, padded.shape[-1] - columns + 1, stride)
    ]
    return np.stack(windows, -1)


def _fold(x: Array, size: Any, kernel: Any, *settings: int) -> Array:
    shape = (x.shape[-2] // math.prod(kernel), *size)
    basis = np.eye(math.prod(shape)).reshape(-1, *shape)
    return np.tensordot(x, _unfold(basis, kernel, *settings), ((-2, -1), (1, 2))).reshape(
        x.shape[:-2] + shape
    )


def _unfold_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((1, 2, 3, 3)), (2, 1), 2, 1, 2)
    yield Sample(make((1, 2, 3)), (1, 1))


def _fold_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((1, 4, 6)), (3, 3), (2, 1), 2, 1, 2)
    yield Sample(make((4, 2)), (2, 3), (2, 2))


def _info(
    name: str, samples: Function, reference: Function, accepted: Dtypes = INEXACT, **fields: Any
) -> OpInfo:
    return OpInfo(f"nn.functional.{name}", samples, reference, accepted, **fields)


def _deprecated(name: str, **settings: Any) -> OpInfo:
    def quietly(*args: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return getattr(F, name)(*args)

    reference = functools.partial(_interpolate, **settings)
    return _info(
        name,
        lambda make: [Sample(make((1, 1, 2, 2)), (3, 2))],
        reference,
        FLOATS[1:2],
        function=quietly,
    )


OPINFOS = [
    _info(
        "interpolate",
        _filter_samples,
        _interpolate,
        errors=_interpolate_errors,
        range_limits={
            "float32 largest values": "a cubic overshoots, which must fit after each axis"
        },
    ),
    _info("interpolate", _nearest_samples, _interpolate, variant="nearest"),
    _deprecated("upsample"),
    _deprecated("upsample_nearest"),
    _deprecated("upsample_bilinear", mode="bilinear", align_corners=True),
    _info("grid_sample", _grid_samples, _grid_sample, errors=_grid_errors),
    _info("affine_grid", _affine_samples, _affine_grid, FLOATS),
    _info(
        "pixel_shuffle",
        lambda make: [Sample(make((1, 8, 1, 2)), 2), Sample(make((1, 2, 2)), 1)],
        _pixel_shuffle,
    ),
    _info("pixel_unshuffle", lambda make: [Sample(make((2, 2, 4)), 2)], _pixel_unshuffle),
    _info(
        "channel_shuffle",
        lambda make: [Sample(make((1, 6, 2)), 2)],
        lambda x, _: x[:, [0, 3, 1, 4, 2, 5]],
    ),
    _info("unfold", _unfold_samples, _unfold),
    _info("fold", _fold_samples, _fold),
]

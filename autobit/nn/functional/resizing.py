"""Interpolation to another size, one dimension after another."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.device import contiguous_format
from autobit.core.events import warn
from autobit.core.layout import Layout, Shape, check_room
from autobit.core.shapes import as_int
from autobit.dispatch import Factory
from autobit.ops.indexing.primitives import as_result, pick, with_ndim
from autobit.ops.layers.pooling import adaptive_avg_pool
from autobit.ops.layers.sliding import Sizes, format_of
from autobit.ops.shape_rules import indices_of
from autobit.targets.numpy import resampling
from autobit.tensor import Tensor

__all__ = ["interpolate", "upsample", "upsample_bilinear", "upsample_nearest"]

Factors: TypeAlias = float | Sequence[float]


def _taps_rule(antialias: bool) -> Callable[..., tuple[Layout, Layout]]:
    def layouts(
        *, size: int, count: int, step: float, filter: str, dtype: dtypes.dtype, **params: Any
    ) -> tuple[Layout, Layout]:
        shape = resampling.tap_count(size, step, filter, antialias), count
        return indices_of(shape), Layout.dense(dtype._numpy, shape)

    return layouts


NEAREST_SOURCES = Factory(
    "nearest_sources",
    resampling.nearest_sources,
    (),
    shape=lambda *, count, **params: indices_of((count,)),
)
FILTER_TAPS = Factory("filter_taps", resampling.filter_taps, (), shape=_taps_rule(antialias=False))
ANTIALIAS_TAPS = Factory(
    "antialias_taps", resampling.antialias_taps, (), shape=_taps_rule(antialias=True)
)

_OP = "interpolate"
_UNFILTERED = ("nearest", "nearest-exact", "area")
# Each other mode's filter and its number of spatial dimensions.
_FILTERED = {
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
    "lanczos": ("lanczos", 2),
}


def _check_mode(input: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    rank = layout_of(_OP, input).ndim - 2
    if mode in _UNFILTERED and align_corners is not None:
        raise ValueError(f"{_OP}: mode {mode!r} takes no align_corners; leave it out")
    if antialias and (mode not in _FILTERED or rank != 2):
        raise ValueError(f"{_OP}: antialias needs a 4D input and mode 'bilinear' or 'bicubic'")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError(f"{_OP}: mode 'lanczos' needs antialias=True, and no align_corners")
    modes = [*_UNFILTERED, *(name for name, (_, dims) in _FILTERED.items() if dims == rank)]
    if not 1 <= rank <= 3 or mode not in modes:
        raise NotImplementedError(
            f"{_OP}: got mode {mode!r} for shape {list(input.shape)}; pass (N, C) and one to three "
            f"spatial dimensions, with one of the modes {modes}"
        )


def _one_each(name: str, given: Any, rank: int) -> Sequence[Any]:
    if not isinstance(given, (tuple, list)):
        return [given] * rank
    if len(given) != rank:
        raise ValueError(
            f"{_OP}: {name} is {given}; pass one for each of the {rank} spatial dimensions"
        )
    return given


def _sizes_and_steps(
    input: Shape, size: Sizes | None, scale_factor: Factors | None, recompute: bool | None
) -> tuple[Shape, list[float]]:
    if (size is None) == (scale_factor is None):
        raise ValueError(f"{_OP}: pass either size or scale_factor, and not both")
    if size is None:
        factors = list(map(float, _one_each("scale_factor", scale_factor, len(input))))
        output = tuple(
            n * int(x) if x.is_integer() else math.floor(n * x) for n, x in zip(input, factors)
        )
    elif recompute:
        raise ValueError(f"{_OP}: recompute_scale_factor has no meaning with size; leave it out")
    else:
        output = tuple(as_int(_OP, "size", want) for want in _one_each("size", size, len(input)))
    if any(n < 1 for n in input + output):
        raise RuntimeError(
            f"{_OP}: cannot resize {list(input)} to {list(output)}; all sizes must be positive"
        )
    if size is None and not recompute:
        return output, [1 / factor for factor in factors]
    return output, [have / want for have, want in zip(input, output)]


def _repeated(x: Tensor, output: Shape) -> Tensor:
    """Each element repeated a whole number of times: a copy, whose adjoint is a sum."""
    leading, sizes = x._layout.shape[:2], x._layout.shape[2:]
    single = [n for size in sizes for n in (size, 1)]
    spread = [n for size, count in zip(sizes, output) for n in (size, count // size)]
    copies = x.view(*leading, *single).expand(*leading, *spread)
    return as_result(copies.clone(memory_format=contiguous_format).view(leading + output))


def _nearest(x: Tensor, output: Shape, steps: Sequence[float], centred: bool) -> Tensor:
    axes = list(zip(x._layout.shape[2:], output, steps))
    if not centred:
        # PyTorch keeps or doubles a size evenly, whichever scale factor led to it.
        axes = [(n, count, n / count if count in (n, 2 * n) else step) for n, count, step in axes]
    if all(count % size == 0 and step == size / count for size, count, step in axes):
        return _repeated(x, output)
    for dim, (size, count, step) in enumerate(axes, 2):
        sources = NEAREST_SOURCES(
            size=size, count=count, step=step, centred=centred, device=x.device
        )
        x = pick(_OP, x, dim, sources)
    return x


def _filtered(
    input: Tensor,
    output: Shape,
    steps: Sequence[float],
    filter: str,
    align_corners: bool,
    antialias: bool,
) -> Tensor:
    if not (dtypes.is_inexact(input._dtype) or input._dtype is dtypes.uint8):
        raise NotImplementedError(f"{_OP}: cannot blend {input._dtype}; convert it with .float()")
    x = input.float() if input._dtype._is_narrow or input._dtype is dtypes.uint8 else input
    ndim = x._layout.ndim
    # The last dimension goes first: it is the slowest to gather, and upsampling grows the tensor.
    for dim in range(ndim - 1, 1, -1):
        size, count, step = x._layout.shape[dim], output[dim - 2], steps[dim - 2]
        if size == count and (antialias or filter == "linear"):
            continue
        if align_corners:
            step = (size - 1) / (count - 1) if count > 1 else 0.0
        axis = {"size": size, "count": count, "step": step, "dtype": x._dtype.to_real()}
        if antialias:
            sources, weights = ANTIALIAS_TAPS.results(**axis, filter=filter, device=x.device)
        else:
            sources, weights = FILTER_TAPS.results(
                **axis, filter=filter, device=x.device, align_corners=align_corners
            )
        taps = pick(_OP, x, dim, sources.flatten()).unflatten(dim, sources.shape)
        x = (taps * with_ndim(weights, ndim - dim + 1)).sum(dim)
    if input._dtype is dtypes.uint8:
        x = (x + 0.5).clamp(0, 255)
    return x.clone() if x is input else x.to(input._dtype)


@deferrable
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the spatial dimensions of (N, C, ...) to `size`, or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic" or
    "lanczos". `align_corners` lines up the centres of the corner elements instead of their outer
    edges. `antialias` widens the filter when shrinking. The weights are real, so the two parts of
    a complex tensor are resized alike.
    """
    _check_mode(input, mode, align_corners, antialias)
    sizes = input._layout.shape[2:]
    output, steps = _sizes_and_steps(sizes, size, scale_factor, recompute_scale_factor)
    check_room(_OP, input._layout.shape[:2] + output, input._layout.itemsize, input.device)
    if mode == "area":
        return adaptive_avg_pool(len(sizes), input, output)
    if mode in _UNFILTERED:
        result = _nearest(input, output, steps, mode == "nearest-exact")
    else:
        result = _filtered(input, output, steps, _FILTERED[mode][0], bool(align_corners), antialias)
    return result.contiguous(format_of(input))


def _warn_deprecated(op: str) -> None:
    warn(f"{op} is deprecated; use interpolate")


def upsample(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """A deprecated name of `interpolate`."""
    _warn_deprecated("upsample")
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: Factors | None = None
) -> Tensor:
    """A deprecated name of `interpolate` in mode "nearest"."""
    _warn_deprecated("upsample_nearest")
    return interpolate(input, size, scale_factor)


def upsample_bilinear(
    input: Tensor, size: Sizes | None = None, scale_factor: Factors | None = None
) -> Tensor:
    """A deprecated name of `interpolate` in mode "bilinear", with `align_corners`."""
    _warn_deprecated("upsample_bilinear")
    return interpolate(input, size, scale_factor, "bilinear", True)

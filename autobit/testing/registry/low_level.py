"""Rare composites that libraries call in place of a common op."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import FLOATS, INEXACT, REAL, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.registry.normalization import DISTANCES_MUST_FIT
from autobit.testing.tables import calls, refusals

_WIDE = (dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128)


def _hash(x: Array, dim: Any = None) -> Array:
    wide = np.array(x, np.float64 if x.dtype.kind == "f" else np.int64)
    return np.asarray(np.bitwise_xor.reduce(wide.view(np.uint64), dim))


def _segment_samples(make: Maker) -> Iterator[Sample]:
    def whole(*values: Any) -> Any:
        return make.of(values, dtype=dtypes.int64)

    yield Sample(make((4, 2)), "mean", offsets=whole(1, 3, 3, 4), initial=0)
    yield Sample(make.distinct(4), "max", lengths=whole(3, 1))
    yield Sample(make((3, 1)), "sum", lengths=whole(0, 3))
    yield Sample(make(3), "prod", offsets=whole(0, 2))


def _segment_errors(make: Maker) -> Iterator[ErrorInput]:
    x, bounds = make(3), make.of([2, 0], dtype=dtypes.int64)
    yield ErrorInput(Sample(x, "sum"), match="lengths or offsets")
    yield ErrorInput(Sample(x, "any", lengths=bounds), match="reduce is")
    yield ErrorInput(Sample(x, "sum", lengths=bounds), match="do not fit")
    yield ErrorInput(Sample(x, "sum", offsets=bounds), match="do not fit")


def _segments(
    x: Array, how: str, lengths: Any = None, offsets: Any = None, initial: Any = None
) -> Array:
    runs = [x[a:b] for a, b in pairwise([0, *np.cumsum(lengths)] if offsets is None else offsets)]
    if how == "mean":
        return np.stack([(run.sum(0) + initial) / max(len(run), 1) for run in runs])
    return np.stack([getattr(run, how)(0) for run in runs])


def _grouped_samples(make: Maker) -> Iterator[Sample]:
    offs = make.of([1, 3], dtype=dtypes.int32)
    yield Sample(make((4, 2)), make((2, 2, 1)), offs=offs)
    yield Sample(make((1, 3)), make((3, 2)), offs=offs)
    yield Sample(make((2, 1, 2)), make((2, 4)), offs=offs)
    yield Sample(make((2, 1, 2)), make((2, 2, 1)))


def _grouped(a: Array, b: Array, offs: Array | None = None) -> Array:
    if offs is None:
        return a @ b
    size = len(a) if b.ndim == 3 else b.shape[1] if a.ndim == 3 else len(b)
    member = np.searchsorted(offs, np.arange(size), "right") == np.arange(len(offs))[:, None]
    equation = {(2, 3): "mk,gkn,gm->mn", (2, 2): "mk,kn,gk->gmn", (3, 2): "gmk,kn,gn->mn"}
    return np.einsum(equation[a.ndim, b.ndim], a, b, member)


def _standardized(x: Array, axes: Any, eps: float, shape: Any) -> tuple[Array, ...]:
    mean, scale = x.mean(axes, keepdims=True), (x.var(axes, keepdims=True) + eps) ** -0.5
    return (x - mean) * scale, mean.reshape(shape), scale.reshape(shape)


def _by_groups(x: Array, *rest: Any) -> tuple[Array, ...]:
    result, *statistics = _standardized(x.reshape(2, 2, 4), 2, rest[-1], (2, 2))
    return result.reshape(x.shape), *statistics


def _conv_tbc(x: Array, weight: Array, bias: Array, pad: int) -> Array:
    x = np.pad(x, ((pad, pad), (0, 0), (0, 0)))
    return sum(x[n : n + len(x) - len(weight) + 1] @ tap for n, tap in enumerate(weight)) + bias


OPINFOS = [
    OpInfo("hash_tensor", calls([(2, 3), 1], [5], [()]), _hash, REAL, differentiable=False),
    OpInfo(
        "segment_reduce",
        _segment_samples,
        _segments,
        FLOATS,
        errors=_segment_errors,
        breaks_capture=True,
        needs_values=True,
    ),
    OpInfo(
        "nn.functional.grouped_mm",
        _grouped_samples,
        _grouped,
        INEXACT,
        errors=refusals(([(2, 2), (2, 2)], RuntimeError, "offs"), tensors=2),
        breaks_capture=True,
        needs_values=True,
    ),
    OpInfo(
        "native_batch_norm",
        calls([(3, 2, 2), None, None, None, None, True, 0.1, 0.5]),
        lambda x, *rest: _standardized(x, (0, 2), rest[-1], 2),
        INEXACT,
    ),
    OpInfo(
        "native_layer_norm",
        calls([(2, 3), (3,), None, None, 0.5]),
        lambda x, *rest: _standardized(x, 1, rest[-1], (2, 1)),
        INEXACT,
        range_limits=DISTANCES_MUST_FIT,
    ),
    OpInfo(
        "native_group_norm",
        calls([(2, 4, 2), None, None, 2, 4, 2, 2, 0.5]),
        _by_groups,
        INEXACT,
        range_limits=DISTANCES_MUST_FIT,
    ),
    OpInfo("conv_tbc", calls([(3, 1, 2), (2, 2, 2), 2, 1], tensors=3), _conv_tbc, INEXACT),
    OpInfo(
        "norm_except_dim",
        calls([(2, 3, 2), 2, 1]),
        lambda x, *_: np.linalg.vector_norm(x, axis=(0, 2), keepdims=True),
        INEXACT,
    ),
    OpInfo("frobenius_norm", calls([(2, 3), (0, 1)]), lambda x, _: np.linalg.norm(x), INEXACT),
    OpInfo(
        "nuclear_norm",
        calls([(2, 3)], [(2, 2), True]),
        lambda x, keepdim=False: np.linalg.norm(x, "nuc", keepdims=keepdim),
        _WIDE,
        eager_in=_WIDE,
    ),
]

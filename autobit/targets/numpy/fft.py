"""Discrete Fourier transforms, on SciPy.

`shrink` says how a result is scaled: it is divided by the square root of the signal's size that
many times. So a transform and its adjoint have the same `shrink`.
"""

from __future__ import annotations

import threading
from contextlib import nullcontext
from typing import Any

import numpy as np

from autobit.core import libraries
from autobit.core.forking import hold_across_forks
from autobit.core.layout import Array, Shape
from autobit.core.threads import get_num_threads
from autobit.targets.numpy.plans import waits_once

# SciPy's `norm` for a transform with a negative exponent; the reverse list serves its inverse.
_NORMS = ("backward", "ortho", "forward")
# From this many elements on, waking a thread costs less than its share of the work.
_THREADED_FROM = 1 << 15
# A fork shuts SciPy's pool down for a moment, which fails a transform that is using it.
_using_pool = threading.Lock()
hold_across_forks(lambda: _using_pool)


def _run(name: str, x: Array, dims: Shape, norm: str, **options: Any) -> Array:
    if waits_once(x.shape) and x.size:  # importing SciPy takes as long as a thousand of these
        return np.ascontiguousarray(getattr(np.fft, name)(x, axes=dims, norm=norm, **options))
    transform = getattr(libraries.scipy_fft(), name)
    workers = get_num_threads() if x.size >= _THREADED_FROM else 1
    with _using_pool if workers > 1 else nullcontext():
        result = transform(x, axes=dims, norm=norm, workers=workers, **options)
    return np.ascontiguousarray(result)  # as it is with SciPy's own back end


def complex_to_complex(x: Array, *, dims: Shape, inverse: bool, shrink: int) -> Array:
    if inverse:
        return _run("ifftn", x, dims, _NORMS[2 - shrink])
    return _run("fftn", x, dims, _NORMS[shrink])


def real_to_complex(x: Array, *, dims: Shape, shrink: int) -> Array:
    """The forward transform, without the negative frequencies of the last of `dims`."""
    return _run("rfftn", x, dims, _NORMS[shrink])


def complex_to_real(x: Array, *, dims: Shape, length: int, shrink: int) -> Array:
    """The inverse of `real_to_complex`, for a signal of `length` along the last of `dims`."""
    sizes = [*(x.shape[dim] for dim in dims[:-1]), length]
    return _run("irfftn", x, dims, _NORMS[2 - shrink], s=sizes)

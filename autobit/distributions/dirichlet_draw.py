"""Dirichlet samples, each share of which moves with the quantile of its beta distribution."""

from __future__ import annotations

import numpy as np

from autobit.core import libraries
from autobit.core.dtypes import limits_of
from autobit.core.layout import Array
from autobit.dispatch import Op
from autobit.distributions.standard_gamma import quantile_slope
from autobit.distributions.utils import broadcast_all
from autobit.ops.random.generator import Generator, generator_or_default
from autobit.ops.shape_rules import row_major
from autobit.tensor import Tensor

_TINY = np.finfo(np.float64).tiny


def _draw(concentration: Array, *, generator: Generator) -> Array:
    valid, stream = concentration > 0, generator._stream
    a = np.where(valid, concentration, 1).astype(np.float64, order="C")
    logs = np.log(np.maximum(stream.standard_gamma(a), _TINY))
    # If a whole row underflows, its shares are in how far each did: a gamma sample that is below
    # a tiny bound is that bound times `u ** (1 / a)`.
    if (lost := (logs <= np.log(_TINY)).all(-1)).any():
        uniform = np.empty(logs[lost].shape)
        stream.uniform(uniform, 0, 1, None)
        logs[lost] = np.log1p(-uniform) / a[lost]
    weights = np.where(valid, np.exp(logs - logs.max(-1, keepdims=True, initial=-np.inf)), np.nan)
    limits = limits_of(concentration.dtype)
    shares = np.clip(
        weights / weights.sum(-1, keepdims=True), limits.tiny, 1 - float(limits.eps) / 2
    )
    return np.array(shares, concentration.dtype, order="C")


def _slope(share: Array, concentration: Array, total: Array) -> Array:
    special = libraries.scipy_special()
    x, a = share.astype(np.float64), concentration.astype(np.float64)
    b = total - a
    log_density = special.xlogy(a - 1, x) + special.xlog1py(b, -x) - special.betaln(a, b)
    slope = quantile_slope(
        lambda c: (special.betainc(c, b, x), special.betainc(b, c, 1 - x)), a, log_density
    )
    return np.array(np.where(b == 0, 0, slope), share.dtype, order="C")


def _backward(grad: Tensor, concentration: Tensor, out: Tensor) -> Tensor:
    slope = dirichlet_grad(out, concentration, concentration.double().sum(-1, keepdim=True))
    return slope * (grad - (out * grad).sum(-1, keepdim=True))


DIRICHLET_SLOPE = Op("dirichlet_slope", _slope, shape=row_major, can_fail=False, core_dims=0)
DIRICHLET = Op(
    "dirichlet",
    _draw,
    [_backward],
    takes_narrow_floats=True,
    repeatable=False,
    shape=row_major,
    can_fail=False,
    core_dims=1,
)


def sample_dirichlet(concentration: Tensor, generator: Generator | None = None) -> Tensor:
    """A sample of `Dirichlet(concentration)`."""
    source = generator_or_default("sample_dirichlet", generator, concentration.device)
    if not concentration.ndim:
        raise RuntimeError("sample_dirichlet: got a 0-dim tensor; pass a vector or a batch of them")
    floating = concentration if concentration.is_floating_point() else concentration * 1.0
    return DIRICHLET(floating, generator=source)


def dirichlet_grad(x: Tensor, alpha: Tensor, total: Tensor) -> Tensor:
    """How fast a sample `x` of `Beta(alpha, total - alpha)` moves with `alpha`, over `1 - x`."""
    return DIRICHLET_SLOPE(*broadcast_all(x, alpha, total))

"""The primitives that check probabilities, and turn uniform numbers into choices by them."""

from __future__ import annotations

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array, Layout
from autobit.dispatch import Op
from autobit.ops.shape_rules import indices_of

_MIN, _MAX = np.minimum.reduce, np.maximum.reduce


def _probabilities(p: Array) -> Array:
    valid = (p >= 0) & (p <= 1)
    if not valid.all():
        raise RuntimeError(f"bernoulli: p holds {p[~valid][0]}; pass probabilities in [0, 1]")
    return p.astype(np.float64)


def _check_weights(weights: Array, needed: int) -> None:
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise RuntimeError(
            "multinomial: the probability tensor contains inf, nan or an element < 0; "
            "pass finite weights that are at least 0"
        )
    if (fewest := (weights > 0).sum(-1).min(initial=needed)) < needed:
        raise RuntimeError(
            f"multinomial: a row has {fewest} positive weights, but {needed} are needed; "
            "add some, or draw with replacement"
        )


def _choose(
    weights: Array, uniform: Array, *, count: int, replacement: bool, rounds: bool
) -> Array:
    """With `rounds`, the running sums are taken in the dtype of the weights, as PyTorch's are."""
    least, most = _MIN(weights, None, initial=np.inf), _MAX(weights, None, initial=0)
    if not (least > 0 and most < np.inf):
        _check_weights(weights, 1 if replacement else count)
    given, weights = weights, weights.astype(np.float64)
    if not replacement:
        # A race: each category takes an exponential time, at a rate that is its weight.
        times = np.log(-np.log1p(-uniform)) - np.log(weights)
        if least == 0:
            times[weights == 0] = np.inf
        if count == 1:
            return np.array(times.argmin(-1, keepdims=True), np.int64, order="C")
        return np.argsort(times)[..., :count].copy()
    edges = np.cumsum(given, -1) if rounds else None
    if edges is None or not np.isfinite(edges[..., -1]).all():
        edges = np.cumsum(weights / weights.max(-1, keepdims=True), -1)
    edges /= edges[..., -1:]
    if count == 1:
        return (edges <= uniform).sum(-1, np.int64, keepdims=True)
    chosen = np.empty(uniform.shape, np.int64)
    for row in np.ndindex(weights.shape[:-1]):
        chosen[row] = np.searchsorted(edges[row], uniform[row], side="right")
    return chosen


def _chosen(weights: Layout, uniform: Layout, *, count: int, **rest: bool) -> Layout:
    return indices_of((*weights.shape[:-1], count))


PROBABILITIES = Op(
    "probabilities",
    _probabilities,
    (),
    shape=lambda p: Layout.dense(dtypes.float64._numpy, p.shape, p.order),
    core_dims=0,
    lowering="checks.fractions",
)
CHOOSE = Op("multinomial", _choose, (), shape=_chosen, core_dims=1)

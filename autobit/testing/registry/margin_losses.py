"""Robust, likelihood and margin losses, and the distances that they use."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import (
    ALL,
    FLOATS,
    INEXACT,
    Dtypes,
    ErrorInput,
    Function,
    Maker,
    OpInfo,
    Sample,
)
from autobit.testing.registry.losses import EACH_LOSS_MUST_FIT


def _huber(x: Array, y: Array, delta: float) -> Any:
    return special.huber(delta, abs(x - y)).mean()


def _shares(make: Maker) -> Any:
    return make((2, 3), low=0.1, high=0.9)


def _signs(make: Maker) -> Any:
    return make.of([1, -1, -1], constant=True)


def _binary(x: Array, y: Array, weight: Any = 1) -> Any:
    return -(weight * (y * np.log(x).clip(-100) + (1 - y) * np.log(1 - x).clip(-100))).mean()


def _binary_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(_shares(make), _shares(make), make(3, low=0.5))
    yield Sample(make.of([0, 1, 1]), make.of([1, 1, 0])).values_only()


def _binary_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make.of([1.5]), make.of([1])), RuntimeError, "between 0 and 1")
    yield ErrorInput(Sample(make(2), make(1)), ValueError, "same as input size")


def _kl_div(x: Array, y: Array, reduction: str, log_target: bool = False) -> Any:
    total = special.rel_entr(np.exp(y) if log_target else y, np.exp(x)).sum()
    return total / len(x) if reduction == "batchmean" else total


def _kl_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3), high=-3), _shares(make), reduction="batchmean")
    yield Sample(make(3, high=-3), make(3, low=-1, high=0), reduction="sum", log_target=True)
    yield Sample(make(2), make.of([0, 1], constant=True), reduction="sum")


def _poisson(x: Array, y: Array, log_input: bool = True, full: bool = False) -> Any:
    rate = np.exp(x) if log_input else x
    stirling = np.log(np.sqrt(2 * np.pi * y) * (y / np.e) ** y) * (y > 1) * full
    return (rate - y * np.log(rate + 1e-8 * (not log_input)) + stirling).mean()


def _poisson_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make(4), make(4, low=0.2, high=3), full=True)
    yield Sample(_shares(make), _shares(make), False)


def _gaussian(x: Array, y: Array, var: Any, full: bool = False) -> Any:
    var = var[..., None] if np.ndim(var) == x.ndim - 1 else var
    return (np.log(var * (2 * np.pi if full else 1)) + (x - y) ** 2 / var).mean() / 2


def _gaussian_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), make((2, 3)), make(2, low=0.5), True)
    yield Sample(make((2, 3)), make((2, 3)), 2.0)


def _gaussian_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(2), make(2), make.of([1, -1])), ValueError, "negative")
    yield ErrorInput(Sample(make(2), make(2), make(3)), ValueError, "incorrect size")


def _cosine(x: Array, y: Array) -> Any:
    return (x.conj() * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)


def _cosine_embedding(x: Array, y: Array, signs: Array, margin: float) -> Any:
    return np.where(signs == 1, 1 - _cosine(x, y), (_cosine(x, y) - margin).clip(0)).mean()


def _apart(x: Array, y: Array, p: float = 2) -> Any:
    return np.linalg.norm(x - y + 1e-6, p, -1)


def _triplet(a: Array, b: Array, c: Array, margin: float, p: float, swap: bool) -> Any:
    far = np.minimum(_apart(a, c, p), _apart(b, c, p) if swap else np.inf)
    return (margin + _apart(a, b, p) - far).clip(0).mean()


def _triplets(make: Maker) -> list[Sample]:
    def manhattan(a: Any, b: Any) -> Any:
        return abs(a - b).sum(-1)

    options = {"distance_function": manhattan, "margin": 4.0, "swap": True, "reduction": "none"}
    return [Sample(*map(make, [(3, 2)] * 3), **given) for given in (options, {})]


def _triplet_by_distance(a: Array, b: Array, c: Array, **options: Any) -> Any:
    if not options:
        return _triplet(a, b, c, margin=1, p=2, swap=False)
    apart = options["distance_function"]
    return (options["margin"] + apart(a, b) - np.minimum(apart(a, c), apart(b, c))).clip(0)


def _multi_margin(x: Array, labels: Array, p: int, margin: float, weight: Array) -> Any:
    rows = [
        (margin - row[n] + np.delete(row, n)).clip(0) ** p * weight[n] for row, n in zip(x, labels)
    ]
    return np.sum(rows) / x.size


def _multilabel_margin(x: Array, target: Array) -> Any:
    lists = [list(itertools.takewhile(lambda n: n >= 0, row)) for row in target]
    pairs = [1 - row[ns, None] + np.delete(row, ns) for row, ns in zip(x, lists)]
    return sum(part.clip(0).sum() for part in pairs) / x.size


def _multilabel_soft(x: Array, y: Array, weight: Array) -> Any:
    return _binary(special.expit(x), y, weight)


def _labels(make: Maker, values: Any) -> Any:
    return make.of(values, dtype=dtypes.int64)


def _pdist(x: Array, p: float = 2) -> Array:
    return np.array([np.linalg.norm(a - b, p) for a, b in itertools.combinations(x, 2)])


def _ctc(x: Array, targets: Array, times: Any, counts: Any) -> Any:
    """Sums over every path."""
    totals = np.zeros(len(times))
    for n, (time, count) in enumerate(zip(times, counts)):
        for path in itertools.product(range(x.shape[2]), repeat=time):
            if [label for label, _ in itertools.groupby(path) if label] == list(targets[n, :count]):
                totals[n] += np.exp(x[range(time), n, path].sum())
    return (-np.log(totals) / np.maximum(counts, 1)).mean()


def _ctc_samples(make: Maker) -> Iterator[Sample]:
    targets = _labels(make, [[1, 1], [2, 1], [1, 1]])
    yield Sample(make((4, 3, 3), high=0, constant=True), targets, (4, 3, 2), (2, 2, 0))


def _ctc_errors(make: Maker) -> Iterator[ErrorInput]:
    x, targets = make((2, 1, 3)), _labels(make, [[1]])
    yield ErrorInput(Sample(x, targets, (3,), (1,)), RuntimeError, "input_lengths")
    yield ErrorInput(Sample(x, targets, (2,), (2,)), RuntimeError, "target_lengths")
    yield ErrorInput(Sample(x, targets + 2, (2,), (1,)), RuntimeError, "out of range")


def _info(
    name: str, samples: Function, reference: Function, accepted: Dtypes = FLOATS[2:], **fields: Any
) -> OpInfo:
    return OpInfo(f"nn.functional.{name}", samples, reference, accepted, **fields)


_BOTH = INEXACT[2:]

OPINFOS = [
    _info(
        "huber_loss",
        lambda make: [Sample(make(8), make(8), delta=1.5)],
        _huber,
        INEXACT,
        range_limits=EACH_LOSS_MUST_FIT,
    ),
    _info(
        "smooth_l1_loss",
        lambda make: [Sample(make(8), make(8), beta=beta) for beta in (1.5, 0)],
        lambda x, y, beta: _huber(x, y, beta) / beta if beta else abs(x - y).mean(),
        INEXACT,
        range_limits=EACH_LOSS_MUST_FIT,
    ),
    _info("binary_cross_entropy", _binary_samples, _binary, FLOATS, errors=_binary_errors),
    _info("kl_div", _kl_samples, _kl_div),
    _info("poisson_nll_loss", _poisson_samples, _poisson),
    _info("gaussian_nll_loss", _gaussian_samples, _gaussian, errors=_gaussian_errors),
    _info("ctc_loss", _ctc_samples, _ctc, errors=_ctc_errors, eager_in=ALL, loops_in_vmap=True),
    _info(
        "hinge_embedding_loss",
        lambda make: [Sample(make((2, 3)), _signs(make), 0.5)],
        lambda x, y, margin: np.where(y == 1, x, (margin - x).clip(0)).mean(),
    ),
    _info(
        "margin_ranking_loss",
        lambda make: [Sample(make(3), make(3), _signs(make), 1.5)],
        lambda a, b, y, margin: (margin - y * (a - b)).clip(0).mean(),
    ),
    _info(
        "soft_margin_loss",
        lambda make: [Sample(make(3), _signs(make))],
        lambda x, y: np.log1p(np.exp(-x * y)).mean(),
    ),
    _info(
        "multilabel_soft_margin_loss",
        lambda make: [Sample(make((2, 3)), _shares(make), make(3, low=0.5))],
        _multilabel_soft,
    ),
    _info(
        "cosine_embedding_loss",
        lambda make: [Sample(make((3, 2)), make((3, 2)), _signs(make), -0.5)],
        _cosine_embedding,
    ),
    _info(
        "triplet_margin_loss",
        lambda make: [Sample(make((3, 2)), make((3, 2)), make((3, 2)), 1.5, 3, swap=True)],
        _triplet,
        _BOTH,
    ),
    _info(
        "triplet_margin_with_distance_loss",
        _triplets,
        _triplet_by_distance,
        _BOTH,
        range_limits={"largest": "each distance must fit"},
    ),
    _info(
        "multi_margin_loss",
        lambda make: [Sample(make((2, 3)), _labels(make, [2, 0]), 2, 1.5, make(3, low=0.5))],
        _multi_margin,
    ),
    _info(
        "multilabel_margin_loss",
        lambda make: [Sample(make((2, 3)), _labels(make, [[2, 0, -1], [1, -1, 2]]))],
        _multilabel_margin,
    ),
    _info("cosine_similarity", lambda make: [Sample(make((2, 3)), make((1, 3)))], _cosine, INEXACT),
    _info("pairwise_distance", lambda make: [Sample(make((2, 3)), make(3), 3)], _apart, _BOTH),
    _info(
        "pdist",
        lambda make: [Sample(make((4, 2))), Sample(make((2, 2)), 1), Sample(make((1, 2)))],
        _pdist,
        _BOTH,
    ),
]

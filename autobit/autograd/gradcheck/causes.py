"""Naming the mistake. Each cause predicts the wrong Jacobian from the right one."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autobit.autograd.gradcheck.coordinates import random_weights
from autobit.autograd.gradcheck.evidence import Evidence
from autobit.autograd.gradcheck.referee import Referee
from autobit.core.layout import Array, Shape

_MOST_MIRRORED = 96
_FLIP, _DROP, _KEEP = np.array([1, -1]), np.array([1, 0]), np.array([1, 1])


class Cause(NamedTuple):
    name: str
    explanation: str
    factor: complex | None = None


KINK = Cause(
    "kink",
    "a kink at the sample point. The slopes on its two sides differ, so finite differences prove "
    "nothing there; move the input off it.",
)
NOT_DETERMINISTIC = Cause(
    "not deterministic",
    "the function is not deterministic. Seed it inside each call, call eval() on a module with "
    "dropout, keep backward from writing to what it saved, or raise nondet_tol.",
)


def _conjugate(evidence: Evidence) -> Iterator[tuple[Array, Cause]]:
    def cause(where: str) -> Cause:
        return Cause(
            "conjugate",
            f"a missing or extra conjugate, on {where}. For a holomorphic f, backward returns "
            "grad_out * f'(z).conj().",
        )

    both = evidence.input.is_complex() and evidence.output.is_complex()
    yield evidence.by_parts(_FLIP, _FLIP), cause("the derivative")
    if both:
        yield evidence.by_parts(_KEEP, _FLIP), cause("the whole gradient")
        yield evidence.by_parts(_FLIP, _KEEP), cause("grad_out")
        yield evidence.with_derivatives(lambda a, b: (a.conj(), b)), cause("the derivative by z")
        yield evidence.with_derivatives(lambda a, b: (a, b.conj())), cause("one term")


def _sign(evidence: Evidence) -> Iterator[tuple[Array, Cause]]:
    yield -evidence.numeric, Cause("sign", "a wrong sign. The gradient is minus the right one.")


def _imaginary_part(evidence: Evidence) -> Iterator[tuple[Array, Cause]]:
    def cause(where: str) -> Cause:
        return Cause(
            "imaginary part",
            f"a dropped imaginary part, of {where}. Look for .real, or a cast to a real dtype.",
        )

    yield evidence.by_parts(_KEEP, _DROP), cause("the gradient")
    yield evidence.by_parts(_DROP, _KEEP), cause("grad_out")
    yield evidence.by_parts(_DROP, _DROP), cause("grad_out and the derivative")
    yield evidence.with_derivatives(lambda a, b: (a.real, b.real)), cause("the derivative")


def _broadcast(evidence: Evidence) -> Iterator[tuple[Array, Cause]]:
    """Backward heeds one slice of `grad_out`, although the others depend on the same elements."""
    output, heeded = evidence.output, evidence.analytic.any((1, 2, 3))
    if output.ndim < 1 or (output.ndim == 1 and evidence.input.numel() > 1) or not heeded.any():
        return
    index = np.array(np.unravel_index(evidence.rows, output.shape))
    first = index[:, heeded][:, :1]
    fixed = (index[:, heeded] == first).all(1)
    in_slice = (index == first)[fixed].all(0)
    reaches: Array = np.any(np.abs(evidence.numeric) > evidence.error, (1, 3))
    if (reaches[in_slice].any(0) >= reaches[~in_slice].any(0)).all():
        dims = [int(n) for n in np.flatnonzero(fixed) if output.shape[n] > 1]
        text = f"a broadcast not summed. Backward takes one slice of grad_out along dims {dims}"
        cause = Cause("broadcast", f"{text}; sum over them, as sum_to_size does.")
        yield evidence.numeric * in_slice[:, None, None, None], cause


def _factor(evidence: Evidence) -> Iterator[tuple[Array, Cause]]:
    numeric, analytic = evidence.numeric, evidence.analytic
    trust = 1 / np.square(evidence.error.max((1, 3), keepdims=True) + 1e-6 * np.abs(numeric).max())

    def share(basis: Array) -> float:
        return float((trust * basis * analytic).sum() / (trust * basis * basis).sum())

    factor: complex = share(numeric)
    predicted = factor * numeric
    if evidence.input.is_complex() and not evidence.fits(predicted):
        turned = numeric[..., ::-1] * -_FLIP  # the gradient times 1j
        factor, predicted = complex(factor, share(turned)), predicted + share(turned) * turned
    if not abs(factor) > 0:
        return
    digits = 3 - math.floor(math.log10(abs(factor))) if abs(factor) < math.inf else 0
    rounded = complex(round(factor.real, digits) + 0, round(factor.imag, digits) + 0)
    value = f"{rounded:g}" if rounded.imag else f"{rounded.real:g}"
    text = f"a constant factor of {value}. The gradient is that many times the right one."
    copies = evidence.output.numel() / evidence.input.numel()
    if copies > 1 and abs(factor * copies - 1) < 1e-3:
        text += " That is a broadcast not summed, but averaged."
    yield predicted, Cause("constant factor", text, factor)


def _swaps(shape: Shape) -> Iterator[Array]:
    """Where each element goes when two axes are swapped and the result is given the old shape."""
    elements = np.arange(math.prod(shape)).reshape(shape)
    axes = [n for n, size in enumerate(shape) if size > 1][-4:]
    for pair in itertools.combinations(axes[::-1], 2):
        order = elements.swapaxes(*pair).ravel()
        yield order
        if shape[pair[0]] != shape[pair[1]]:
            yield np.argsort(order)


def _transposed(evidence: Evidence) -> Cause | None:
    rows, columns = evidence.rows, evidence.columns

    def cause(what: str) -> Cause:
        return Cause("transposed", f"a transposed result. {what}")

    for order in _swaps(evidence.input.shape):
        if evidence.fits(*evidence.measured(rows, order[columns])):
            return cause("The gradient has the right values, with two dims swapped.")
        is_alike = evidence.input.shape == evidence.output.shape
        if is_alike and evidence.fits(*evidence.measured(order[rows], order[columns])):
            return cause("The derivative has two dims swapped.")
    for order in _swaps(evidence.output.shape):
        if evidence.fits(*evidence.measured(order[rows], columns)):
            return cause("Backward reads grad_out with two dims swapped.")
    if evidence.down.shape == evidence.across.shape:
        # Each row costs a column of differences here, so only the strongest are compared.
        strength = (np.abs(evidence.analytic) + np.abs(evidence.numeric)).max((1, 2, 3))
        few = np.argsort(-strength)[:_MOST_MIRRORED]
        mirrored = evidence.measured(columns, rows[few])
        for axes in (2, 3, 0, 1), (2, 1, 0, 3):
            predicted, error = evidence.analytic.copy(), evidence.error.copy()
            predicted[few], error[few] = (x.transpose(axes) for x in mirrored)
            if evidence.fits(predicted, error):
                return cause("Backward applies the Jacobian, and should apply its adjoint.")
    return None


def _holds_nearby(evidence: Evidence) -> bool:
    """Whether the worst entry is off by the same ratio at another point.

    One number is always some multiple of another, so a factor needs a second witness.
    """
    at, worst = evidence.referee.at, evidence.worst
    shift = at.point * random_weights(4, at.inputs.size) / 8
    shift[at.point == 0] = 1 / 16
    if not abs(worst.numeric) > evidence.error.max():
        return True
    for share in 1, -1 / 8:
        with contextlib.suppress(Exception), at.moving(at.inputs.split(shift)) as move:
            move(share)
            referee = Referee(at.again(), evidence.referee.settings)
            found = evidence.derive(referee.at).entries(
                np.array([worst.row]), np.array([worst.column])
            )[0, 0]
            value, error, _ = (part[worst.row] for part in referee.best.refined(worst.column))
            ratio = worst.analytic / worst.numeric
            blur = (error + evidence.error.max()) * abs(ratio) + 1e-4 * abs(found)
            if np.isfinite(value):
                return bool(abs(found - ratio * value) <= blur)
    return False


def likely_cause(evidence: Evidence) -> Cause | None:
    """The first cause that accounts for every entry."""
    if not math.isfinite(evidence.worst.numeric):
        return None
    if evidence.worst.is_kink:
        return KINK
    # Evidence that fits a right gradient too is no evidence.
    if evidence.fits(evidence.numeric) or not evidence.analytic.any():
        return None
    for guess in _conjugate, _sign, _imaginary_part, _broadcast:
        for predicted, cause in guess(evidence):
            if evidence.fits(predicted):
                return cause
    if transposed := _transposed(evidence):
        return transposed
    for predicted, cause in _factor(evidence):
        if evidence.fits(predicted, evidence.error * abs(cause.factor or 1)):
            sizes = np.abs(evidence.numeric[np.abs(evidence.numeric) > 8 * evidence.error])
            is_varied = len(np.unique(np.round(np.log(sizes), 1))) > 4
            return cause if is_varied or _holds_nearby(evidence) else None
    return None

"""Find a step length that meets the strong Wolfe conditions, by bracketing and then zooming in."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from autobit.tensor import Tensor

_SUFFICIENT_DECREASE, _CURVATURE = 1e-4, 0.9


class Probe(NamedTuple):
    """The objective at one step length. `slope` is its derivative along the search direction."""

    length: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Probe, b: Probe, low: float, high: float) -> float:
    """Where in [low, high] the cubic through two probes is least; the middle if it is nowhere."""
    try:
        bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.length - b.length)
        left, right = (a, b) if a.length <= b.length else (b, a)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        share = (right.slope + root - bend) / (right.slope - left.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        share = math.nan
    if math.isnan(share):
        return (low + high) / 2
    return min(max(right.length - (right.length - left.length) * share, low), high)


def strong_wolfe(
    probe: Callable[[float], Probe], start: Probe, length: float, resolution: float, most: int
) -> Probe:
    """The accepted probe. `length` is tried first, and then up to `most` others.

    Lengths closer than `resolution` count as one.
    """

    def overshoots(x: Probe) -> bool:
        return x.loss > start.loss + _SUFFICIENT_DECREASE * x.length * start.slope

    def is_flat(x: Probe) -> bool:
        return abs(x.slope) <= -_CURVATURE * start.slope

    previous, latest, retries = start, probe(length), 0
    while retries < most:
        if overshoots(latest) or (retries > 1 and latest.loss >= previous.loss):
            break
        if is_flat(latest):
            return latest
        if latest.slope >= 0:
            break
        nearest = latest.length + 0.01 * (latest.length - previous.length)
        length = _cubic_minimum(previous, latest, nearest, 10 * latest.length)
        previous, latest, retries = latest, probe(length), retries + 1
    else:
        previous = start

    best, other = (previous, latest) if previous.loss <= latest.loss else (latest, previous)
    crept = False
    while retries < most and abs(best.length - other.length) >= resolution:
        low, high = sorted((best.length, other.length))
        length, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        # A probe next to an end narrows the bracket little, so two in a row are not allowed.
        near_end = min(high - length, length - low) < margin
        if near_end and (crept or not low < length < high):
            length, near_end = (
                high - margin if high - length < length - low else low + margin,
                False,
            )
        crept, latest, retries = near_end, probe(length), retries + 1
        if overshoots(latest) or not latest.loss < best.loss:
            best, other = (latest, best) if latest.loss < best.loss else (best, latest)
        elif is_flat(latest):
            return latest
        else:
            turned = latest.slope * (other.length - best.length) >= 0
            best, other = latest, best if turned else other
    return best

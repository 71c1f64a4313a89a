"""The Twister's samplers that take as many words as they need, one number at a time."""

from __future__ import annotations

import math
from typing import Protocol

_SMALL_MEAN = 10  # below which events are counted one by one
_THIRD = 11184811 / 2**25  # in single precision, as PyTorch has it


class Numbers(Protocol):
    def next_fraction(self) -> float: ...
    def next_normal(self) -> float: ...


def _log(x: float) -> float:
    return math.log(x) if x else -math.inf


def _hat(numbers: Numbers, a: float, b: float, centre: float) -> tuple[float, float, float]:
    """A try of transformed rejection: a count or -1, its fraction's margin, and a height."""
    offset, height = numbers.next_fraction() - 0.5, numbers.next_fraction()
    margin = 0.5 - abs(offset)
    return math.floor((2 * a / margin + b) * offset + centre) if margin else -1, margin, height


def poisson(numbers: Numbers, rate: float) -> float:
    """Knuth's product, or PTRS of Hörmann, Insurance: Mathematics and Economics 12 (1993)."""
    if rate < _SMALL_MEAN:
        events, product, floor = 0, numbers.next_fraction() if rate else 0, math.exp(-rate)
        while product > floor:
            events, product = events + 1, product * numbers.next_fraction()
        return events
    b = 0.931 + 2.53 * math.sqrt(rate)
    a, area, squeeze = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2)
    while True:
        count, margin, height = _hat(numbers, a, b, rate + 0.43)
        if margin >= 0.07 and height <= squeeze:
            return count
        if count >= 0 and (margin >= 0.013 or height <= margin):
            log_mass = count * math.log(rate) - rate - math.lgamma(count + 1)
            if _log(height * area / (a / margin**2 + b)) <= log_mass:
                return count


def binomial(numbers: Numbers, trials: float, p: float) -> float:
    """Geometric waits, or BTRS of Hörmann, J. Statist. Comput. Simul. 46 (1993)."""
    if not (trials and p):
        return 0
    if p > 0.5:
        return trials - binomial(numbers, trials, 1 - p)
    if trials * p < _SMALL_MEAN:
        successes, used = -1, 0.0
        while used <= trials:
            wait = _log(numbers.next_fraction()) / math.log1p(-p)
            successes, used = successes + 1, used + math.ceil(min(wait, 2 * trials))
        return successes
    spread = math.sqrt(trials * p * (1 - p))
    b, mode = 1.15 + 2.53 * spread, math.floor((trials + 1) * p)
    a, area, squeeze = -0.0873 + 0.0248 * b + 0.01 * p, (2.83 + 5.1 / b) * spread, 0.92 - 4.2 / b
    while True:
        count, margin, height = _hat(numbers, a, b, trials * p + 0.5)
        if not 0 <= count <= trials:
            continue
        if margin >= 0.07 and height <= squeeze:
            return count
        log_ratio = (count - mode) * math.log(p / (1 - p)) + _log_factorials(mode, count)
        log_ratio += _log_factorials(trials - mode, trials - count)
        if _log(height * area / (a / margin**2 + b)) <= log_ratio:
            return count


def _log_factorials(above: float, below: float) -> float:
    """log(above! / below!), by Stirling's formula where the two logarithms would cancel."""
    if min(above, below) < 1e6:
        return math.lgamma(above + 1) - math.lgamma(below + 1)
    step = above - below
    return (below + 0.5) * math.log1p(step / below) + step * (math.log(above) - 1)


def gamma(numbers: Numbers, concentration: float) -> float:
    """Marsaglia and Tsang, ACM Transactions on Mathematical Software 26 (2000)."""
    if concentration < 1:
        shrinkage: float = (1 - numbers.next_fraction()) ** (1 / concentration)
        return shrinkage * gamma(numbers, concentration + 1)
    d = concentration - _THIRD
    c = 1 / math.sqrt(9 * d)
    while True:
        normal = numbers.next_normal()
        if (root := 1 + c * normal) > 0:
            cube, square, height = root * root * root, normal * normal, 1 - numbers.next_fraction()
            if height < 1 - 0.0331 * square * square:
                return d * cube
            if math.log(height) < square / 2 + d * (1 - cube + math.log(cube)):
                return d * cube

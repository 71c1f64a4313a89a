"""Samplers that take as many uniform fractions as they need, in the way that PyTorch's do.

They run as plain Python, on lists, until that has cost as much as loading Numba would. A `supply`
holds the index of its next fraction, a spare normal number or NaN, and then the fractions.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.core.loading import on_first_need

POISSON, BINOMIAL, GAMMA = range(3)
CURSOR, SPARE, FIRST_FRACTION = range(3)
_SMALL_MEAN = 10  # below which events are counted one by one
_THIRD = 11184811 / 2**25  # in single precision, as PyTorch has it


def _fraction(supply: Any) -> float:
    index = int(supply[CURSOR])
    if index == len(supply):
        raise IndexError
    supply[CURSOR] = index + 1
    fraction: float = supply[index]
    return fraction


def normal_pair(turn: float, share: float) -> tuple[float, float]:
    """Box and Muller's, from two fractions."""
    angle, radius = 2 * math.pi * turn, math.sqrt(-2 * math.log1p(-share))
    return radius * math.cos(angle), radius * math.sin(angle)


def _normal(supply: Any) -> float:
    spare: float = supply[SPARE]
    if not math.isnan(spare):
        supply[SPARE] = math.nan
        return spare
    turn = _fraction(supply)
    first, supply[SPARE] = normal_pair(turn, _fraction(supply))
    return first


def _log(x: float) -> float:
    return math.log(x) if x else -math.inf


def _hat(supply: Any, a: float, b: float, centre: float) -> tuple[float, float, float]:
    """A try of transformed rejection: a count or -1, its fraction's margin, and a height."""
    offset, height = _fraction(supply) - 0.5, _fraction(supply)
    margin = 0.5 - abs(offset)
    return ((2 * a / margin + b) * offset + centre) // 1 if margin else -1.0, margin, height


def _poisson(supply: Any, rate: float) -> float:
    """Knuth's product, or PTRS of Hörmann, Insurance: Mathematics and Economics 12 (1993)."""
    if rate < _SMALL_MEAN:
        events, product, floor = 0, _fraction(supply) if rate else 0, math.exp(-rate)
        while product > floor:
            events, product = events + 1, product * _fraction(supply)
        return events
    b = 0.931 + 2.53 * math.sqrt(rate)
    a, area, squeeze = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2)
    while True:
        count, margin, height = _hat(supply, a, b, rate + 0.43)
        if margin >= 0.07 and height <= squeeze:
            return count
        if count >= 0 and (margin >= 0.013 or height <= margin):
            log_mass = count * math.log(rate) - rate - math.lgamma(count + 1)
            if _log(height * area / (a / margin**2 + b)) <= log_mass:
                return count


def _binomial(supply: Any, trials: float, p: float) -> float:
    """Geometric waits, or BTRS of Hörmann, J. Statist. Comput. Simul. 46 (1993)."""
    if not (trials and p):
        return 0
    if trials * p < _SMALL_MEAN:
        successes, used = -1, 0.0
        while used <= trials:
            wait = _log(_fraction(supply)) / math.log1p(-p)
            successes, used = successes + 1, used + -(-min(wait, 2 * trials) // 1)
        return successes
    spread = math.sqrt(trials * p * (1 - p))
    b, mode = 1.15 + 2.53 * spread, (trials + 1) * p // 1
    a, area, squeeze = -0.0873 + 0.0248 * b + 0.01 * p, (2.83 + 5.1 / b) * spread, 0.92 - 4.2 / b
    while True:
        count, margin, height = _hat(supply, a, b, trials * p + 0.5)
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


def _gamma(supply: Any, concentration: float) -> float:
    """Marsaglia and Tsang, ACM Transactions on Mathematical Software 26 (2000)."""
    is_boosted = concentration < 1
    shrinkage = (1 - _fraction(supply)) ** (1 / concentration) if is_boosted else 1.0
    d = concentration + is_boosted - _THIRD
    c = 1 / math.sqrt(9 * d)
    while True:
        normal = _normal(supply)
        root = 1 + c * normal
        if root > 0:
            cube, square, height = root * root * root, normal * normal, 1 - _fraction(supply)
            if height < 1 - 0.0331 * square * square:
                return shrinkage * d * cube
            if math.log(height) < square / 2 + d * (1 - cube + math.log(cube)):
                return shrinkage * d * cube


def sample(kind: int, supply: Any, firsts: Any, seconds: Any, out: Any) -> None:
    """Fill `out`, given the parameters of each sample. An IndexError asks for more fractions."""
    for n in range(len(out)):
        if kind == POISSON:
            out[n] = _poisson(supply, firsts[n])
        elif kind == GAMMA:
            out[n] = _gamma(supply, firsts[n])
        elif seconds[n] > 0.5:
            out[n] = firsts[n] - _binomial(supply, firsts[n], 1 - seconds[n])
        else:
            out[n] = _binomial(supply, firsts[n], seconds[n])


def ample(kind: int, firsts: Array, seconds: Array) -> int:
    """A number of fractions that is seldom too few."""
    if kind == GAMMA or len(firsts) < 64:
        return 4 * len(firsts) + 16
    means = firsts if kind == POISSON else firsts * np.minimum(seconds, 1 - seconds)
    return int(1.1 * np.where(means < _SMALL_MEAN, means + 1, 3).sum()) + 16


@on_first_need
def compiled_sample() -> Any:
    """`sample` for float64 arrays, already compiled, so that it can be called under a lock."""
    from numba import extending

    from autobit.targets.numpy.jit import compiled

    helpers = _fraction, normal_pair, _normal, _log, _hat, _log_factorials
    for part in (*helpers, _poisson, _binomial, _gamma):
        extending.register_jitable(part)
    loop = compiled(sample)
    loop(POISSON, *[np.empty(0)] * 4)
    return loop

"""Finite differences: one cheap step for every entry, and error bars for those in dispute."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from autobit.autograd.gradcheck.coordinates import Key, random_weights, rounding_of
from autobit.autograd.gradcheck.linearization import Linearization
from autobit.core.layout import Array

DEFAULT_STEP = 1e-6
_DOUBLE = 2.0**-52
_PROBES, _DEGREE = 16, 4


class Settings(NamedTuple):
    eps: float
    atol: float
    rtol: float
    nondet_tol: float
    fast_mode: bool

    def excess(self, found: Array, expected: Array, error: Array | float = 0.0) -> Array:
        """By how much each value is out of tolerance. What is not finite cannot be confirmed."""
        excess = np.abs(found - expected) - (self.atol + self.rtol * np.abs(expected) + error)
        return np.where(np.isnan(excess), np.inf, np.maximum(excess, 0))


class Estimate(NamedTuple):
    """A column of the Jacobian. `bend` is how far a slope on one side may be from `value`."""

    value: Array
    error: Array
    bend: Array


@cache
def _probe() -> tuple[Array, Array]:
    """Uneven points in [1, 9/8], and the matrix that takes a polynomial out of values there."""
    points = np.sort(np.arange(1, _PROBES + 1) ** 1.5 * math.pi % 1)
    basis = np.linalg.qr(np.vander(points - 0.5, _DEGREE + 1))[0]
    return 1 + points / 8, np.eye(_PROBES) - basis @ basis.T


def _ladder(
    slopes: Callable[[float], tuple[Array, Array]], step: float, longest: float
) -> Iterator[tuple[float, Estimate]]:
    """Extrapolated slopes at doubling steps, with what curvature or a kink may have added."""
    near, middle = slopes(step), slopes(2 * step)
    while 4 * step <= longest:
        far = slopes(4 * step)
        value, coarser = (4 * near[0] - middle[0]) / 3, (4 * middle[0] - far[0]) / 3
        # The gap of a smooth function doubles with the step; that of a kink stays.
        yield step, Estimate(value, np.abs(value - coarser), np.abs(2 * near[1] - middle[1]))
        step, near, middle = 2 * step, middle, far


class Differences:
    """The numerical Jacobian of a function, in the precision that it computes in."""

    def __init__(self, at: Linearization, settings: Settings) -> None:
        self.at, self.settings = at, settings
        with at.scope:
            tensors = *at.inputs.tensors.values(), *at.outputs.tensors.values()
            self.rounding = max(map(rounding_of, tensors))
        self.is_double = self.rounding == _DOUBLE
        self._refined: dict[int, Estimate] = {}

    @cached_property
    def _scales(self) -> Array:
        """For each coordinate, a power of two over which the function plausibly changes."""
        sizes = np.nan_to_num(np.abs(self.at.point), posinf=0)
        for span in self.at.inputs.spans.values():
            sizes[span] = np.maximum(sizes[span], np.clip(sizes[span].max(initial=0), 1 / 16, 1))
        return np.exp2(np.floor(np.log2(sizes)))

    @cached_property
    def steps(self) -> Array:
        if self.is_double or self.settings.eps != DEFAULT_STEP:
            return np.full(self.at.inputs.size, self.settings.eps)
        # The cube root balances rounding against curvature.
        return self._scales * 2.0 ** round(math.log2(self.rounding) / 3)

    def _or_undefined(self) -> contextlib.AbstractContextManager[None]:
        """A long step may leave the function's domain. A shorter one then decides."""
        return contextlib.nullcontext() if self.is_double else contextlib.suppress(Exception)

    @cached_property
    def matrix(self) -> Array:
        columns = np.full((self.at.inputs.size, self.at.outputs.size), np.nan)
        tolerant = self._or_undefined()
        with self.at.scope:
            for column, step in enumerate(self.steps.tolist()):
                with tolerant:
                    np.subtract(*self.at.nudged(column, step), out=columns[column])
        columns /= 2 * self.steps[:, None]
        return columns.T

    def change(self, shifts: Mapping[Key, Array]) -> Array:
        """`J @ shift`, for shifts of some inputs that are about as long as their `steps`."""
        with self._or_undefined():
            above, below = self.at.shifted(shifts, (1, -1))
            return (above - below) / 2
        return np.full(self.at.outputs.size, np.nan)

    @cached_property
    def noise(self) -> Array:
        """The deviation of each value's rounding error, which cancellation can hide from its size.

        It is what a polynomial leaves unexplained on a short stretch beside the point: not at it,
        where there may be a kink, and away from zero, where there may be a pole.
        """
        points, residual = _probe()
        weights = np.abs(random_weights(2, self.at.inputs.size))
        reach = self._scales * np.copysign(weights, self.at.point) * self.rounding**0.3
        noise = np.full(self.at.outputs.size, np.nan)
        shifts = self.at.inputs.split(reach)
        for share in 1, -1, 1 / 64, -1 / 64:
            with contextlib.suppress(Exception):
                values = np.array(self.at.shifted(shifts, (share * points).tolist()))
                squares = np.square(residual @ (values - values[0])).sum(0)
                found = np.sqrt(squares / (_PROBES - _DEGREE - 1))
                noise = np.where(np.isfinite(noise), noise, found)
            if np.isfinite(noise).all():
                break
        return np.nan_to_num(noise, posinf=0)

    @cached_property
    def resolution(self) -> Array:
        """A change in each value that rounding may account for."""
        return 8 * self.noise + self.rounding * np.abs(self.at.center)

    def _slopes(self, column: int, step: float) -> tuple[Array, Array]:
        """The mean of the slopes on the two sides, and half their gap."""
        above, below = self.at.nudged(column, step)
        center = self.at.center
        return (above - below) / (2 * step), ((above - center) - (center - below)) / (2 * step)

    def refined(self, column: int) -> Estimate:
        if column not in self._refined:
            self._refined[column] = self._refine(column)
        return self._refined[column]

    def _refine(self, column: int) -> Estimate:
        """Climb from the shortest step while that narrows the error bar and stays inside it."""
        size = abs(float(self.at.point[column]))
        size = max(size, 2.0**-60) if 0 < size < math.inf else float(self._scales[column])
        step = 2.0 ** math.floor(math.log2(size * max(8 * self.rounding, 2.0**-26)))
        slopes = cache(partial(self._slopes, column))

        def rounding_error(slope: Array, step: float) -> Array:
            return (self.resolution + self.rounding * size * np.abs(slope)) / step

        # A kink shows over a step that is short for curvature, and long for rounding.
        probe = step * (1 if self.is_double else 16)
        (value, gap), (wider, wider_gap) = slopes(probe), slopes(2 * probe)
        bend = np.abs(2 * gap - wider_gap) + 2 * np.abs(value - wider)
        bend = np.where(bend > 4 * rounding_error(value, probe), bend, 0)
        if self.is_double and self.settings.eps != DEFAULT_STEP:
            return Estimate(slopes(self.settings.eps)[0], np.zeros_like(value), bend)
        # The slope of a jump grows as the step shrinks.
        value, probed = slopes(step)[0], value
        bend = np.where(bend > 0, bend + np.abs(value - probed), 0)
        error = rounding_error(value, step)
        earlier: Array | float = 0.0
        with contextlib.suppress(Exception):
            for longer, rung in _ladder(slopes, 2 * step, 2 * max(size, 1)):
                # One rung may look smooth by luck.
                roughness = rung.error + rung.bend
                bar = rounding_error(rung.value, longer) + 1.5 * np.maximum(roughness, earlier)
                is_better = (bar < error) & (np.abs(rung.value - value) <= error + bar)
                value, error = np.where(is_better, (rung.value, bar), (value, error))
                earlier = roughness
                wanted = self.settings.atol + self.settings.rtol * np.abs(value)
                if not (error > wanted / 64).any():
                    break
        return Estimate(value, error, bend)

"""Deciding whether an entry of a Jacobian is wrong, or only hard to measure.

Single precision leaves finite differences about four digits at best. So they are taken on a twin of
the function, in which every tensor is double, whenever such a twin runs and gives the same values.
"""

from __future__ import annotations

import contextlib

import numpy as np

from autobit.autograd.gradcheck.coordinates import rounding_of
from autobit.autograd.gradcheck.differences import Differences, Estimate, Settings
from autobit.autograd.gradcheck.linearization import Linearization, dot, inexact
from autobit.autograd.gradcheck.stand_ins import in_double, tensors_used_by
from autobit.core.layout import Array

_REPEATS = 12
_TINY = 200


def _twin_of(own: Differences) -> Differences | None:
    at = own.at
    used = inexact(enumerate([*at.arguments.values(), *tensors_used_by(at.function)]))
    narrow = {id(x): x for x in used.values() if rounding_of(x) > np.finfo(float).eps}
    with contextlib.suppress(Exception):
        twin = Differences(
            at.with_stand_ins((x, in_double(x)) for x in narrow.values()), own.settings
        )
        scale = np.nan_to_num(np.abs(at.center), posinf=0).max(initial=0)
        close = own.rounding**0.5 * max(scale, 1)
        is_same = np.allclose(twin.at.center, at.center, 0, close, equal_nan=True)
        # Noise betrays a function that goes back to single precision on the way.
        if twin.is_double and is_same and twin.noise.max(initial=0) <= max(scale, 1e-3) * 2.0**-31:
            return twin
    return None


class Referee:
    """`best` has the most exact differences there are, and `own` those of the function as given."""

    def __init__(self, at: Linearization, settings: Settings) -> None:
        self.at, self.settings = at, settings
        self.own = self.best = Differences(at, settings)
        if not self.own.is_double:
            self.best = _twin_of(self.own) or self.own
        # A projection in single precision is blunt, and a tiny Jacobian costs little more.
        is_tiny = at.inputs.size + at.outputs.size <= _TINY
        self.projects = settings.fast_mode and (self.best.is_double or not is_tiny)
        self.doubt = 0.0  # the widest error bar that an entry needed in order to pass

    def unrepeatable(self) -> Array | None:
        """Other values that the function gives at the same point, if it does."""
        center = self.at.center
        allowed = self.settings.nondet_tol + 64 * self.own.rounding * np.abs(center)
        for _ in range(_REPEATS):
            if (np.abs((again := self.at.values()) - center) > allowed).any():
                return again
        return None

    def visible_gap(self, rows: slice, change: Array, step: float) -> float:
        """How far off a projection must be to deserve a closer look.

        One entry that is off by atol shows as at least a quarter of that.
        """
        center, change = self.at.center[rows], change[rows]
        blur = self.best.rounding * dot(center, center) ** 0.5 / 2
        return self.settings.atol * step / 4 + blur + self.own.rounding * dot(change, change) ** 0.5

    def judge(self, rows: Array, column: int, found: Array) -> tuple[Estimate, Array]:
        """The numerical side of these entries, and by how much each of `found` is wrong."""
        estimate = Estimate(*(part[rows] for part in self.best.refined(column)))
        excess = self.settings.excess(found, estimate.value, estimate.error)
        if self.best is not self.own and excess.any():
            estimate = self._second_opinion(rows, column, found, estimate, excess > 0)
            excess = self.settings.excess(found, estimate.value, estimate.error)
        by_bar = (excess == 0) & (self.settings.excess(found, estimate.value) > 0)
        self.doubt = max(self.doubt, estimate.error[by_bar].max(initial=0))
        return estimate, excess

    def _second_opinion(
        self, rows: Array, column: int, found: Array, wide: Estimate, disputed: Array
    ) -> Estimate:
        """Clear what the twin objects to only because it is not the function as given."""
        own = Estimate(*(part[rows] for part in self.own.refined(column)))
        differs = disputed & (np.abs(wide.value - own.value) > 2 * own.error + wide.error)
        value, error, bend = np.where(differs, own, wide)
        # What single precision cannot resolve is rounding, if backward is right in double.
        slack = 4 * own.error
        faint = np.flatnonzero(
            disputed & ~differs & (self.settings.excess(found, value, slack) == 0)
        )
        again = value[faint]
        with contextlib.suppress(Exception):
            again = self.best.at.entries(rows[faint], np.array([column]))[:, 0]
        cleared = faint[self.settings.excess(again, value[faint], error[faint]) == 0]
        error[cleared] = slack[cleared]
        return Estimate(value, error, bend)

"""Finding a wrong entry of a Jacobian: among all, or by halving a random projection."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from autobit.autograd.gradcheck.coordinates import Key, random_weights
from autobit.autograd.gradcheck.linearization import Derivative, Pairing, dot
from autobit.autograd.gradcheck.referee import Referee
from autobit.core.layout import Array

# Up to this many rows and columns, a failure in fast mode is reported with whole Jacobians.
_SMALL = 2000
# A kink or rounding may draw a search away from a fault, so it goes on past this many of them.
_MOST_KINKS, _MOST_FALSE_LEADS = 32, 4


class Entry(NamedTuple):
    """A wrong entry. It `is_kink` if the function has no slope there to compare with."""

    row: int
    column: int
    analytic: float
    numeric: float
    is_kink: bool


class Mismatch(NamedTuple):
    worst: Entry
    whole: Array | None = None  # the analytic Jacobian, if it was computed


class Unrepeatable(Exception):
    """The function gave other values, the one argument, at the same point."""


class Search:
    def __init__(self, derivative: Derivative, referee: Referee) -> None:
        self.derivative, self.referee = derivative, referee
        self.at, self.settings = referee.at, referee.settings
        self._is_repeatable = False

    def run(self) -> Mismatch | None:
        if not self.referee.projects:
            return self._everywhere()
        worst = _most_telling(self._by_projections(), 2)
        if worst and self.at.inputs.size + self.at.outputs.size <= _SMALL:
            return self._everywhere() or Mismatch(worst)
        return worst and Mismatch(worst)

    def _require_repeatable(self) -> None:
        """Error bars would hide any fault in the noise of a random function."""
        if not self._is_repeatable and (again := self.referee.unrepeatable()) is not None:
            raise Unrepeatable(again)
        self._is_repeatable = True

    def _wrong_among(self, rows: Array, column: int, found: Array) -> Iterator[Entry]:
        estimate, excess = self.referee.judge(rows, column, found)
        if excess.any():
            beyond_bend = np.where(excess > estimate.bend, excess, 0)
            n = (beyond_bend if beyond_bend.any() else excess).argmax()
            yield Entry(int(rows[n]), column, found[n], estimate.value[n], not beyond_bend.any())

    def _everywhere(self) -> Mismatch | None:
        rows, columns = np.arange(self.at.outputs.size), np.arange(self.at.inputs.size)
        analytic = self.derivative.entries(rows, columns)
        suspicion = self.settings.excess(analytic, self.referee.best.matrix)
        if not suspicion.any():
            return None
        self._require_repeatable()

        def wrong_entries() -> Iterator[Entry]:
            for down in self.at.outputs.spans.values():
                for across in self.at.inputs.spans.values():
                    by_column = suspicion[down, across].max(0, initial=0)
                    order = np.argsort(-by_column, kind="stable")[: np.count_nonzero(by_column)]
                    for column in columns[across][order].tolist():
                        yield from self._wrong_among(rows[down], column, analytic[down, column])

        worst = _most_telling(wrong_entries(), _MOST_KINKS)
        return worst and Mismatch(worst, analytic)

    def _by_projections(self) -> Iterator[Entry]:
        """Compare `seed @ J @ shift`: one pass for each output and two calls for each input."""
        outputs, best = self.at.outputs, self.referee.best
        weights, seeds = random_weights(8, outputs.size), []
        for span in outputs.spans.values():
            seed = np.zeros(outputs.size)
            seed[span] = weights[span]
            seeds.append((span, seed, self.derivative.pairing(seed)))
        shifts = random_weights(9, self.at.inputs.size) * best.steps
        for key, across in self.at.inputs.spans.items():
            if across.start == across.stop:
                continue
            shift, step = shifts[across], best.steps[across].min()
            change = best.change({key: shift})
            for down, seed, pairing in seeds:
                visible = self.referee.visible_gap(down, change, step)
                gap = pairing(across.start, shift) - dot(seed[down], change[down])
                if not abs(gap) <= visible < np.inf:
                    self._require_repeatable()
                    yield from self._follow(down, seed, pairing, key, shift.copy(), visible)

    def _follow(
        self, down: slice, seed: Array, pairing: Pairing, key: Key, shift: Array, visible: float
    ) -> Iterator[Entry]:
        """Halve a projection that is off until single entries are left, and judge those."""
        first = self.at.inputs.spans[key].start

        def gap_in_columns(part: slice) -> float:
            change = self.referee.best.change({key: _only(shift, part)})
            return pairing(first + part.start, shift[part]) - dot(seed[down], change[down])

        for _ in range(min(len(shift), _MOST_FALSE_LEADS)):
            index = _halve(slice(0, len(shift)), gap_in_columns)
            numeric = self.referee.best.refined(first + index).value
            rows = np.array([furthest_row(self.derivative, down, seed, first + index, numeric)])
            found = self.derivative.entries(rows, np.array([first + index]))[0]
            yield from self._wrong_among(rows, first + index, found)
            shift[index] = 0
            if abs(gap_in_columns(slice(0, len(shift)))) <= visible < np.inf:
                return


def furthest_row(
    derivative: Derivative, rows: slice, seed: Array, column: int, expected: Array
) -> int:
    """A row in which a column of the derivative is far from `expected`."""

    def gap(part: slice) -> float:
        found = derivative.pairing(_only(seed, part))(column, np.ones(1))
        return found - dot(seed[part], expected[part])

    return _halve(rows, gap)


def _most_telling(entries: Iterator[Entry], patience: int) -> Entry | None:
    """The first entry that no kink explains, or else the first."""
    first = None
    for _, entry in zip(range(patience), entries):
        if not entry.is_kink:
            return entry
        first = first or entry
    return first


def _only(vector: Array, part: slice) -> Array:
    kept = np.zeros_like(vector)
    kept[part] = vector[part]
    return kept


def _halve(span: slice, gap: Callable[[slice], float]) -> int:
    """Where always taking the half with the larger gap leads."""
    while span.stop - span.start > 1:
        middle = (span.start + span.stop) // 2
        halves = slice(span.start, middle), slice(middle, span.stop)
        span = max(halves, key=lambda half: np.nan_to_num(abs(gap(half)), nan=np.inf))
    return span.start

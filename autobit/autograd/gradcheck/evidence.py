"""A sample of a wrong Jacobian and of the right one, on which causes are tried.

A block of a Jacobian has four axes here: the output's element, its real and imaginary part (or its
one part), and the same two for the input.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from autobit.autograd.gradcheck.coordinates import parts_of, random_weights
from autobit.autograd.gradcheck.linearization import Derive
from autobit.autograd.gradcheck.referee import Referee
from autobit.autograd.gradcheck.search import Mismatch, furthest_row
from autobit.core.layout import Array

_SAMPLED_ELEMENTS = 12


def _spread(candidates: Array, count: int) -> Array:
    return np.random.default_rng(3).permutation(candidates)[:count]


class Evidence:
    """Some elements' entries of the Jacobian that has the mismatch, measured with care."""

    def __init__(self, mismatch: Mismatch, derive: Derive, referee: Referee) -> None:
        self.referee, self.derive, self.worst, at = referee, derive, mismatch.worst, referee.at
        output, input = at.outputs.key_of(self.worst.row), at.inputs.key_of(self.worst.column)
        self.output, self.input = at.outputs.tensors[output], at.inputs.tensors[input]
        # The coordinates of each element.
        self.down = at.outputs.indices(output).reshape(-1, parts_of(self.output))
        self.across = at.inputs.indices(input).reshape(-1, parts_of(self.input))
        self.columns = self._chosen_columns(mismatch.whole)
        self.rows = self._chosen_rows() if mismatch.whole is None else np.arange(len(self.down))
        self.numeric, self.error = self.measured(self.rows, self.columns)
        rows, columns = self.down[self.rows].ravel(), self.across[self.columns].ravel()
        if mismatch.whole is None:
            self.analytic = derive(at).entries(rows, columns).reshape(self.numeric.shape)
        else:
            self.analytic = mismatch.whole[np.ix_(rows, columns)].reshape(self.numeric.shape)

    def _chosen_columns(self, whole: Array | None) -> Array:
        """The worst element and some others; if they are known, also right ones that matter."""
        chosen = [np.flatnonzero((self.across == self.worst.column).any(1))]
        if whole is None:
            chosen.append(_spread(np.arange(len(self.across)), _SAMPLED_ELEMENTS))
        else:
            block = np.ix_(self.down.ravel(), self.across.ravel())
            excess = self.referee.settings.excess(whole[block], self.referee.best.matrix[block])
            is_wrong, is_used = (
                x.reshape(-1, *self.across.shape).any((0, 2)) for x in (excess, whole[block])
            )
            for kind in is_wrong, is_used & ~is_wrong:
                chosen.append(_spread(np.flatnonzero(kind), _SAMPLED_ELEMENTS))
        return np.unique(np.concatenate(chosen))

    def _chosen_rows(self) -> Array:
        """The worst element; and of those that each column reaches, the ends and the strongest."""
        at = self.referee.at
        span = at.outputs.spans[at.outputs.key_of(self.worst.row)]
        seed = random_weights(3, at.outputs.size)
        # A misplaced gradient comes from rows that the function does not reach.
        heeded = [
            furthest_row(self.derive(at), span, seed, column, 0 * seed)
            for column in self.across[self.columns[:3], 0].tolist()
        ]
        chosen = [np.flatnonzero(np.isin(self.down, [self.worst.row, *heeded]).any(1))]
        for column in self.columns:
            numeric, error = self.measured(np.arange(len(self.down)), column[None])
            strength = (np.abs(numeric) - error).max((1, 2, 3))
            reached = np.flatnonzero(strength > 0)
            chosen += [reached[:1], reached[-1:], strength.argmax()[None]]
        return np.unique(np.concatenate(chosen))

    def measured(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The numerical block of these elements, and its error bars."""
        down, across = self.down[rows], self.across[columns]
        found = [self.referee.best.refined(column) for column in across.ravel().tolist()]
        values = np.stack([x.value[down] for x in found], -1)
        errors = np.stack([x.error[down] + x.bend[down] for x in found], -1)
        return values.reshape(down.shape + across.shape), errors.reshape(down.shape + across.shape)

    def fits(self, predicted: Array, error: Array | None = None) -> bool:
        size, rounding = np.abs(predicted), self.referee.own.rounding
        bars = (self.error if error is None else error).max((1, 3), keepdims=True)
        allowed = 2 * bars + max(1e-5, 256 * rounding) * size + 16 * rounding * size.max()
        return bool((np.abs(self.analytic - predicted) <= allowed).all())

    def by_parts(self, of_output: Array, of_input: Array) -> Array:
        """The right block, with the real and imaginary parts on each side scaled."""
        _, down, _, across = self.numeric.shape
        return self.numeric * of_output[:down, None, None] * of_input[:across]

    def with_derivatives(self, change: Callable[[Array, Array], tuple[Array, Array]]) -> Array:
        """The right block, after a change to its two Wirtinger derivatives."""
        _, down, _, across = self.numeric.shape
        full = np.pad(self.numeric, [(0, 0), (0, 2 - down), (0, 0), (0, 2 - across)])
        slopes = full[:, 0] + 1j * full[:, 1]
        by_real, by_imag = slopes[..., 0], 1j * slopes[..., 1]
        by_z, by_conj = change((by_real - by_imag) / 2, (by_real + by_imag) / 2)
        slopes = np.stack([by_z + by_conj, 1j * (by_z - by_conj)], -1)
        return np.stack([slopes.real, slopes.imag], 1)[:, :down, :, :across]

"""Formulas for the integers in a key that has been seen with several sizes.

A pattern is only a guess at which keys will come. Whatever uses one checks each key against it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from autobit.core.symbols import SMALLEST, Scope, Sizes, evaluator, text_of

# A few sets of sizes, as of a last batch and of validation, are each worth their own code.
MOST_EXACT = 3
MOST_SYMBOLS = 8

Sample = tuple[Sizes, Sequence[int]]  # the sizes that were known before a key, and its integers


class Pattern:
    def __init__(self, formulas: Sequence[Any], sources: Sequence[int]) -> None:
        """`sources` are the positions of the integers that become new sizes."""
        self.formulas, self.sources = formulas, sources
        self.text = f"[{','.join(map(text_of, formulas))}]"
        self._evaluate = evaluator(self.text)

    def sizes_for(self, known: Sizes, integers: Sequence[int]) -> Sizes | None:
        """The known sizes and the new ones; None if the integers are not of this pattern."""
        sizes = (*known, *[integers[n] for n in self.sources])
        return sizes if min(sizes) >= SMALLEST and self._evaluate(sizes) == integers else None


def fitted(samples: Sequence[Sample]) -> Pattern | None:
    """One that the last sample matches, and those others that have no 0 or 1 where it has not."""
    latest = samples[-1][1]

    def is_usable(integers: Sequence[int]) -> bool:
        return all(x == y or min(x, y) >= SMALLEST for x, y in zip(integers, latest))

    known, rows = zip(*[sample for sample in samples if is_usable(sample[1])])
    sizes, scope = [*zip(*known)], Scope(known[-1])
    formulas, sources = [], []
    for position, values in enumerate(zip(*rows)):
        formula = values[0] if len({*values}) == 1 else _formula(values, sizes, scope.symbols)
        if formula is None:
            if len(sizes) >= MOST_SYMBOLS:
                return None
            sizes.append(values)
            sources.append(position)
            scope.extend([x[-1] for x in sizes])
            formula = scope.symbols[-1]
        formulas.append(formula)
    is_fixed = all(type(x) is int for x in formulas)
    return None if is_fixed else Pattern(formulas, sources)


def _formula(values: Sequence[int], sizes: Sequence[Sequence[int]], symbols: Sizes) -> Any:
    """A multiple of one size plus a constant, or a multiple of a product of sizes."""
    for size, symbol in zip(sizes, symbols):
        if len({x - n for x, n in zip(values, size)}) == 1:
            return symbol + (values[0] - size[0])
    for size, symbol in zip(sizes, symbols):
        # Two samples would lie on too many lines by chance.
        if len({*size}) > 2:
            slope = (max(values) - min(values)) // (max(size) - min(size))
            if len({x - slope * n for x, n in zip(values, size)}) == 1:
                return slope * symbol + (values[0] - slope * size[0])
    for degree in range(1, 4):
        for chosen in itertools.combinations_with_replacement(range(len(sizes)), degree):
            products = [math.prod(x) for x in zip(*[sizes[n] for n in chosen])]
            factor = values[0] // products[0]
            if all(x == factor * n for x, n in zip(values, products)):
                return factor * math.prod([symbols[n] for n in chosen])
    return None

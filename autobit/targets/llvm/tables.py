"""Words that native code reads, some of which follow from the sizes of a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.core.layout import address
from autobit.core.symbols import Sizes, Sym, evaluator, is_symbolic


class Table:
    def __init__(self, words: Sequence[Any]) -> None:
        # Many addresses differ only by a constant, and so share one evaluation.
        constants = [
            x.terms.get((), 0) if type(x) is Sym else 0 if is_symbolic(x) else x for x in words
        ]
        self.words = np.array(constants, np.int64)
        self.address = address(self.words)
        rest = {
            n: (x - constants[n] if constants[n] else x).text
            for n, x in enumerate(words)
            if is_symbolic(x)
        }
        numbers = {text: n for n, text in enumerate(dict.fromkeys(rest.values()))}
        self._places = np.array([*rest], np.intp)
        self._sources = np.array([numbers[x] for x in rest.values()], np.intp)
        self._constants = self.words[self._places]
        self._evaluate = evaluator(f"[{','.join(numbers)}]")
        self._sizes: Sizes = ()

    def fill(self, sizes: Sizes) -> None:
        if sizes != self._sizes:
            self._sizes = ()  # in case of Ctrl-C
            values = np.array(self._evaluate(sizes), np.int64)
            self.words[self._places] = values[self._sources] + self._constants
            self._sizes = sizes

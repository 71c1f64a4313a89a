"""The words of a Mersenne Twister: NumPy's at first, and a generated loop's once that repays."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.core.loading import on_first_need

WORDS = 624
_FEW = 256  # words, for which a call of generated code is no quicker
_FEW_FRACTIONS = 16  # for which Python is quicker than NumPy
_MOST_BY_NUMPY = 2**22  # words, which take about as long as loading LLVM
_WORDS_IN_A_TRADE = 32  # the time of one step of a shuffle in Python
# NumPy takes an array as an operand in half the time of a Python number.
_HALF, _FINE, _COARSE = (np.array(n, np.uint64) for n in (32, 2**53 - 1, 2**24 - 1))
_FINE_STEP, _COARSE_STEP = np.array(2.0**-53), np.array(2.0**-24, np.float32)


@on_first_need
def _generated() -> Any:
    from autobit.targets.llvm import twister  # loads LLVM

    return twister


class Words:
    """A stream of 32-bit words, which come in arrays of 32 or of 64 bits."""

    drawn = 0  # by all streams, in long draws

    def __init__(self, seed: int) -> None:
        bits = self.bit_generator = np.random.MT19937(0)
        np.random.RandomState(bits).seed(seed % 2**32)
        self._address, self._may_compile = bits.ctypes.state_address, True
        # NumPy's live words, and then the index of the next. Its `state` takes 50 times as long.
        memory = (ctypes.c_uint32 * (WORDS + 1)).from_address(self._address)
        self.place = np.frombuffer(memoryview(memory), np.uint32)
        self._scout: Words | None = None

    def _loops_for(self, cost: int) -> Any:
        if cost <= _FEW or not self._may_compile:
            return None
        Words.drawn += cost
        return _generated() if Words.drawn > _MOST_BY_NUMPY else None

    def _take_with(self, loops: Any, count: int) -> Array:
        words = np.empty(count, np.uint32)
        with self.bit_generator.lock:
            loops.words(self._address, words.ctypes.data, count)
        return words

    def take(self, count: int) -> Array:
        loops = self._loops_for(count)
        return self._take_with(loops, count) if loops else self.bit_generator.random_raw(count)

    def wide(self, count: int) -> Array:
        """Pairs of words, with the first of each on top."""
        words = self.take(2 * count)
        if words.itemsize == 4:
            pairs = words.view(np.uint64)
            wide: Array = pairs << _HALF
            wide |= np.right_shift(pairs, _HALF, pairs)
        else:
            wide = words[::2] << _HALF
            wide |= words[1::2]
        return wide

    def fractions(self, count: int, dtype: np.dtype[Any]) -> Array:
        """Numbers in [0, 1): the lowest 24 bits of a word, or for float64 53 bits of a pair."""
        if count <= _FEW_FRACTIONS and dtype.itemsize == 8:
            halves = iter(self.bit_generator.random_raw(2 * count).tolist())
            return np.array([(x % 2**21 << 32 | y) * 2.0**-53 for x, y in zip(halves, halves)])
        if dtype.itemsize == 8:
            words, step = self.wide(count), _FINE_STEP
            words &= _FINE
        else:
            words, step = self.take(count), _COARSE_STEP
            words &= _COARSE if words.itemsize == 8 else 2**24 - 1
        # Signed integers convert in vectors.
        fractions = words.view(np.int64 if words.itemsize == 8 else np.int32).astype(dtype)
        fractions *= step
        return fractions

    def below(self, share: float, out: Array) -> None:
        """Fill a dense vector with whether each float64 fraction is less than `share`."""
        limit = math.ceil(share * 2**53)
        if loops := self._loops_for(2 * out.size):
            words = self._take_with(loops, 2 * out.size)
            loops.below(words.ctypes.data, out.ctypes.data, out.size, limit)
        else:
            np.less(self.wide(out.size) & _FINE, limit, out)

    def permutation(self, size: int) -> Array | list[int]:
        """Fisher and Yates's: each place but the last trades with itself or a later one."""
        if loops := self._loops_for(size * _WORDS_IN_A_TRADE):
            words, shuffled = self._take_with(loops, size - 1), np.arange(size, dtype=np.int64)
            loops.shuffle(words.ctypes.data, shuffled.ctypes.data, size)
            return shuffled
        order = list(range(size))
        for place, word in enumerate(self.take(size - 1).tolist()):
            other = place + word % (size - place)
            order[place], order[other] = order[other], order[place]
        return order

    def lend(self, use: Callable[[Array], int], count: int) -> None:
        """Show `use` the next float64 fractions, and move past as many as it says that it used.

        If it raises an IndexError, it is shown more. It may take no lock.
        """
        scout = self._scout = self._scout or Words(0)
        # It must load nothing under the lock.
        may_compile = self._loops_for(2 * count) is not None
        with self.bit_generator.lock:
            used, scout._may_compile = None, may_compile
            while used is None:
                scout.place[:] = self.place
                try:
                    used = use(scout.fractions(count, np.dtype(np.float64)))
                except IndexError:
                    count *= 2
            scout.place[:] = self.place
            scout.take(2 * used)
            self.place[:] = scout.place

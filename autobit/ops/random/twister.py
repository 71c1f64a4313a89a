"""The numbers that PyTorch's CPU build draws: a Mersenne Twister, and its ways to spend the words.

NumPy's MT19937 has the same words. A wide word is two of them, the first on top. A fraction is the
lowest 24 bits of a word, or the lowest 53 of a wide one.
"""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.ops.random import rejection
from autobit.ops.random.source import Manner, Source, components, invalid_state

_WORDS = 624
# The seed; the words left, plus one; whether it is seeded; the next word's index; the words, each
# in 64 bits; a normal number that is left over, and whether there is one. The gaps are unused.
_STATE = struct.Struct(f"<QiiQ{8 * _WORDS}s8xd8xi12x")
_BLOCK = 16  # normal numbers, of which the first half are cosines and the others sines
_WIDE_FROM = 2**28  # the count of integers from which each takes a wide word
_FINE, _COARSE = 2**53, 2**24
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


class Twister(Source):
    STATE_SIZE, FIRST_SEED = _STATE.size, 67280421310721

    def __init__(self, seed: int) -> None:
        bits = self.bit_generator = np.random.MT19937(0)
        np.random.RandomState(bits).seed(seed % 2**32)
        # NumPy's live words, and then the index of the next. Its `state` takes 50 times as long.
        memory = (ctypes.c_uint32 * (_WORDS + 1)).from_address(bits.ctypes.state_address)
        self._place = np.frombuffer(memory, np.uint32)
        self._spare: float | None = None

    @classmethod
    def unpacked(cls, state: bytes) -> tuple[int, Twister]:
        seed, left, is_seeded, index, words, spare, has_spare = _STATE.unpack(state)
        source, key = cls(0), np.frombuffer(words, "<u8").astype(np.uint32)
        is_consistent = left == 1 or (index > 0 and index + left == _WORDS + 1)
        if not (is_seeded and 0 < left <= _WORDS and is_consistent and key[1:].any()):
            raise invalid_state()
        source._place[:_WORDS], source._place[_WORDS] = key, _WORDS + 1 - left
        source._spare = spare if has_spare else None
        return seed, source

    def packed(self, seed: int) -> bytes:
        with self.bit_generator.lock:
            words, spare = self._place.astype("<u8"), self._spare
        index = int(words[_WORDS])
        is_unused = index == _WORDS and words[0] == seed % 2**32
        place = _WORDS + 1 - index, 1, 0 if is_unused else index, words[:_WORDS].tobytes()
        return _STATE.pack(seed, *place, spare or 0.0, spare is not None)

    def bookmark(self) -> Callable[[], None]:
        with self.bit_generator.lock:
            place, spare = self._place.copy(), self._spare

        def go_back() -> None:
            with self.bit_generator.lock:
                self._place[:], self._spare = place, spare

        return go_back

    def _words(self, count: int) -> Array:
        words: Array = self.bit_generator.random_raw(count)
        return words

    def _wide_words(self, count: int) -> Array:
        words = self._words(2 * count)
        wide: Array = words[::2] << 32
        wide |= words[1::2]
        return wide

    def _fractions(self, count: int, dtype: np.dtype[Any]) -> Array:
        steps = _FINE if dtype is _DOUBLE else _COARSE
        words = self._wide_words(count) if dtype is _DOUBLE else self._words(count)
        words &= steps - 1
        fractions = words.view(np.int64).astype(dtype)
        fractions *= 1 / steps
        return fractions

    def next_fraction(self) -> float:
        high, low = self.bit_generator.random_raw(2).tolist()
        return float((high << 32 | low) % _FINE / _FINE)

    def next_normal(self) -> float:
        """Box and Muller's, of which the second waits for the next call."""
        spare, self._spare = self._spare, None
        if spare is not None:
            return spare
        angle = 2 * math.pi * self.next_fraction()
        radius = math.sqrt(-2 * math.log1p(-self.next_fraction()))
        self._spare = radius * math.sin(angle)
        return radius * math.cos(angle)

    def uniform(self, out: Array, low: float, high: float, manner: Manner) -> None:
        values, ways = components(out), manner or ""
        kind = _DOUBLE if values.itemsize == 8 and "coarse" not in ways else _SINGLE
        drawn = self._fractions(values.size, kind)
        if "by rows" in ways:
            out[...] = drawn.reshape(out.shape)
            return
        if manner == "mirrored":
            drawn = (1 - drawn) % 1
        is_stretched = (low, high) != (0, 1)
        if is_stretched:
            # In double precision, it rounds as a fused multiply-add does.
            first, end = kind.type(low), kind.type(high)
            drawn = drawn * np.float64(end - first) + first
            drawn = drawn.astype(kind, copy=False)
        values[:] = drawn
        if is_stretched or values.itemsize == 2:
            values[values == values.dtype.type(high)] = low

    def _normals_singly(self, out: Array) -> None:
        if out.size and self._spare is not None:
            out[0], out, self._spare = self._spare, out[1:], None
        fractions = self._fractions(out.size + out.size % 2, _DOUBLE)
        angles, radii = fractions[::2] * (2 * math.pi), np.sqrt(-2 * np.log1p(-fractions[1::2]))
        sines = radii * np.sin(angles)
        out[::2], out[1::2] = radii * np.cos(angles), sines[: out.size // 2]
        if out.size % 2:
            self._spare = float(sines[-1])

    def _normals_in_blocks(self, out: Array) -> None:
        halves = self._fractions(out.size, out.dtype).reshape(-1, 2, _BLOCK // 2)
        radii, angles = np.sqrt(-2 * np.log(1 - halves[:, 0])), halves[:, 1] * (2 * math.pi)
        blocks = out.reshape(halves.shape)
        blocks[:, 0], blocks[:, 1] = radii * np.cos(angles), radii * np.sin(angles)

    def normal(self, out: Array, is_narrow: bool, manner: Manner) -> None:
        values = components(out)
        if values.size < _BLOCK or manner == "singly" or not out.flags.c_contiguous:
            self._normals_singly(values)
            return
        rest = values.size % _BLOCK
        self._normals_in_blocks(values[: values.size - rest])
        if rest:
            # One more block covers the end. PyTorch has by then filled the rest with fractions.
            if not is_narrow:
                self._fractions(rest, values.dtype)
            self._normals_in_blocks(values[-_BLOCK:])

    def integers(self, out: Array, first: int, last: int, manner: Manner) -> None:
        count = last - first + 1
        is_wide = out.itemsize == 8 if manner == "unbounded" else False
        is_wide |= manner != "unbounded" and count >= _WIDE_FROM
        words = self._wide_words(out.size) if is_wide else self._words(out.size)
        if count < 2**64:
            words %= count
            words += first % 2**64
        out.ravel(order="K")[:] = words if out.dtype == np.uint64 else words.view(np.int64)

    def permutations(self, out: Array) -> None:
        size = out.shape[-1]
        for row in out.reshape(-1, size) if size else ():
            # Fisher and Yates: each place trades with itself or a later one.
            steps = self._words(size - 1) % np.arange(size, 1, -1, dtype=np.uint64)
            order = list(range(size))
            for place, step in enumerate(steps.tolist()):
                order[place], order[place + step] = order[place + step], order[place]
            row[:] = order

    def kept(self, out: Array, dropped: float) -> None:
        if dropped == 1:
            out[...] = False
            return
        words = self._wide_words(out.size)
        words &= _FINE - 1
        np.less(words, math.ceil((1 - dropped) * _FINE), out=out.ravel(order="K"))

    def _each(self, sampler: Callable[..., float], *parameters: Array) -> Array:
        spread = np.broadcast_arrays(*parameters)
        rows = zip(*[x.astype(np.float64).ravel().tolist() for x in spread])
        return np.array([sampler(self, *row) for row in rows], np.float64).reshape(spread[0].shape)

    def poisson(self, rate: Array) -> Array:
        return self._each(rejection.poisson, rate)

    def binomial(self, count: Array, prob: Array) -> Array:
        return self._each(rejection.binomial, np.floor(count), prob)

    def standard_gamma(self, concentration: Array) -> Array:
        return self._each(rejection.gamma, concentration)

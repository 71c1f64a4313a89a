"""The numbers that PyTorch's CPU build draws: a Mersenne Twister, and its ways to spend the words.

A wide word is two words, the first on top. A fraction is the lowest 24 bits of a word, or the
lowest 53 of a wide one.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.ops.random.source import Manner, Source, components, invalid_state
from autobit.targets.numpy import rejection
from autobit.targets.numpy.twister_words import WORDS, Words

# The seed; the words left, plus one; whether it is seeded; the next word's index; the words, each
# in 64 bits; a normal number that is left over, and whether there is one. The gaps are unused.
_STATE = struct.Struct(f"<QiiQ{8 * WORDS}s8xd8xi12x")
_BLOCK = 16  # normal numbers, of which the first half are cosines and the others sines
_WIDE_FROM = 2**28  # the count of integers from which each takes a wide word
_PIECE = 2**14  # numbers whose temporaries stay in the cache
_SAMPLED_IN_PYTHON = 2**17  # which take about as long as loading Numba
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_HALF_BLOCK = {size: np.dtype((np.void, size * _BLOCK // 2)) for size in (4, 8)}
_CONSTANTS = {size: [np.array(x, f"f{size}") for x in (1, -2, 2 * math.pi)] for size in (4, 8)}


def _pieces(values: Array) -> Iterator[Array] | tuple[Array]:
    if values.size <= _PIECE:
        return (values,)
    return (values[start : start + _PIECE] for start in range(0, values.size, _PIECE))


def _in_blocks(fractions: Array) -> Array:
    """Box and Muller's pairs, with the radii from one half of a block and angles from the other."""
    # With half a block as one item, NumPy moves them in one long loop.
    half, (one, minus_two, turn) = _HALF_BLOCK[fractions.itemsize], _CONSTANTS[fractions.itemsize]
    halves = fractions.view(half).reshape(-1, 2).T
    pairs = halves.copy().view(fractions.dtype)
    firsts, seconds = pairs[0], pairs[1]
    radii = np.sqrt(minus_two * np.log(one - firsts))
    seconds *= turn
    np.multiply(np.cos(seconds), radii, firsts)
    np.multiply(np.sin(seconds), radii, seconds)
    halves[...] = pairs.view(half)
    return fractions


class Twister(Source):
    STATE_SIZE, FIRST_SEED = _STATE.size, 67280421310721
    _sampled = 0  # by all generators, in samplers that reject

    def __init__(self, seed: int) -> None:
        self._words = Words(seed)
        self.bit_generator, self._place = self._words.bit_generator, self._words.place
        self._spare = math.nan  # a normal number

    @classmethod
    def unpacked(cls, state: bytes) -> tuple[int, Twister]:
        seed, left, is_seeded, index, words, spare, has_spare = _STATE.unpack(state)
        source, key = cls(0), np.frombuffer(words, "<u8").astype(np.uint32)
        is_consistent = left == 1 or (index > 0 and index + left == WORDS + 1)
        if not (is_seeded and 0 < left <= WORDS and is_consistent and key[1:].any()):
            raise invalid_state()
        source._place[:WORDS], source._place[WORDS] = key, WORDS + 1 - left
        source._spare = spare if has_spare else math.nan
        return seed, source

    def packed(self, seed: int) -> bytes:
        with self.bit_generator.lock:
            words, spare = self._place.astype("<u8"), self._spare
        index = int(words[WORDS])
        is_unused = index == WORDS and words[0] == seed % 2**32
        place = WORDS + 1 - index, 1, 0 if is_unused else index, words[:WORDS].tobytes()
        return _STATE.pack(seed, *place, *((0, False) if math.isnan(spare) else (spare, True)))

    def bookmark(self) -> Callable[[], None]:
        with self.bit_generator.lock:
            place, spare = self._place.copy(), self._spare

        def go_back() -> None:
            with self.bit_generator.lock:
                self._place[:], self._spare = place, spare

        return go_back

    def uniform(self, out: Array, low: float, high: float, manner: Manner) -> None:
        values, ways = components(out), manner or ""
        kind = _DOUBLE if values.itemsize == 8 and "coarse" not in ways else _SINGLE
        if "by rows" in ways and not out.flags.c_contiguous:
            out[...] = self._words.fractions(out.size, kind).reshape(out.shape)
            return
        is_stretched = low != 0 or high != 1
        for piece in _pieces(values):
            drawn = self._words.fractions(piece.size, kind)
            if manner == "mirrored":
                drawn = np.where(drawn, 1 - drawn, 0)
            if is_stretched:
                # In double precision, it rounds as a fused multiply-add does.
                first, end = kind.type(low), kind.type(high)
                drawn = (drawn * np.float64(end - first) + first).astype(kind, copy=False)
            piece[:] = drawn
            if is_stretched or piece.itemsize == 2:
                piece[piece == piece.dtype.type(high)] = low

    def _normals_singly(self, out: Array) -> None:
        """Box and Muller's pairs. The second of the last may have to wait for the next call."""
        if out.size and not math.isnan(self._spare):
            out[0], out, self._spare = self._spare, out[1:], math.nan
        fractions = self._words.fractions(out.size + out.size % 2, _DOUBLE)
        if out.size < _BLOCK:
            pairs = iter(fractions.tolist())
            normals: Any = [x for pair in zip(pairs, pairs) for x in rejection.normal_pair(*pair)]
        else:
            radii = np.sqrt(-2 * np.log1p(-fractions[1::2]))
            normals = (np.exp(fractions[::2] * (2j * math.pi)) * radii).view(_DOUBLE)
        out[:] = normals[: out.size]
        if out.size % 2:
            self._spare = float(normals[-1])

    def normal(self, out: Array, is_narrow: bool, manner: Manner) -> None:
        values, fractions = components(out), self._words.fractions
        if values.size < _BLOCK or manner == "singly" or not out.flags.c_contiguous:
            for piece in _pieces(values):
                self._normals_singly(piece)
            return
        if early := (values.size - _BLOCK) // _PIECE * _PIECE:
            for piece in _pieces(values[:early]):
                piece[:] = _in_blocks(fractions(_PIECE, values.dtype))
            values = values[early:]
        whole = values.size // _BLOCK * _BLOCK
        if whole == values.size:
            values[:] = _in_blocks(fractions(whole, values.dtype))
            return
        # One more block covers the end. PyTorch has by then filled the rest with fractions.
        drawn = fractions((whole if is_narrow else values.size) + _BLOCK, values.dtype)
        drawn[whole : whole + _BLOCK] = drawn[-_BLOCK:]
        normals = _in_blocks(drawn[: whole + _BLOCK])
        values[:whole], values[-_BLOCK:] = normals[:whole], normals[whole:]

    def integers(self, out: Array, first: int, last: int, manner: Manner) -> None:
        count = last - first + 1
        is_wide = out.itemsize == 8 if manner == "unbounded" else count >= _WIDE_FROM
        for piece in _pieces(out.ravel(order="K")):
            words = self._words.wide(piece.size) if is_wide else self._words.take(piece.size)
            if count > 2**31:
                words = words.astype(np.uint64, copy=False)
            if count < 2**64:
                # NumPy divides by one number in vectors, but takes remainders one by one.
                words = (words - words // count * count).astype(np.uint64, copy=False)
                if first:
                    words += first % 2**64
            piece[:] = words if out.dtype == np.uint64 else words.view(np.int64)

    def permutations(self, out: Array) -> None:
        for row in out.reshape(-1, out.shape[-1]) if out.size else ():
            row[:] = self._words.permutation(len(row))

    def kept(self, out: Array, dropped: float) -> None:
        if dropped == 1:
            out[...] = False
            return
        for piece in _pieces(out.ravel(order="K")):
            self._words.below(1 - dropped, piece)

    def _sample(self, kind: int, first: Array, second: Array) -> Array:
        result = np.empty(np.broadcast(first, second).shape)
        parameters = np.empty((2, *result.shape))
        parameters[0], parameters[1] = first, second
        Twister._sampled += result.size
        is_compiled = Twister._sampled > _SAMPLED_IN_PYTHON
        loop: Any = rejection.compiled_sample() if is_compiled else rejection.sample

        def fill(out: Array, firsts: Array, seconds: Array, fractions: Array) -> int:
            arrays = (
                np.concatenate([(rejection.FIRST_FRACTION, self._spare), fractions]),
                firsts,
                seconds,
            )
            supply, *given = arrays if is_compiled else [x.tolist() for x in arrays]
            loop(kind, supply, *given, out)
            self._spare = float(supply[rejection.SPARE])
            return int(supply[rejection.CURSOR]) - rejection.FIRST_FRACTION

        for out, *given in zip(
            *map(_pieces, (result.reshape(-1), *parameters.reshape(2, result.size)))
        ):
            self._words.lend(functools.partial(fill, out, *given), rejection.ample(kind, *given))
        return result

    def poisson(self, rate: Array) -> Array:
        return self._sample(rejection.POISSON, rate, rate)

    def binomial(self, count: Array, prob: Array) -> Array:
        return self._sample(rejection.BINOMIAL, np.floor(count), prob)

    def standard_gamma(self, concentration: Array) -> Array:
        return self._sample(rejection.GAMMA, concentration, concentration)

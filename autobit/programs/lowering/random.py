"""Uniform random numbers, bit for bit those of the live generator.

NumPy's PCG64 steps a 128-bit state by `state * MULTIPLIER + increment`, and scrambles each state
into a word. After n steps the state has grown by its first difference times 1 + M + ... + M^(n-1).
So Python only notes the state and moves it past the draw, and each lane finds its own from a table.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.core.dtypes import is_narrow, limits_of
from autobit.ir.builders import Statements, apply
from autobit.ir.scalar.expression import NotLowered
from autobit.ir.statements import (
    Apply,
    Call,
    Eager,
    Number,
    Ref,
    Statement,
    constant_table,
    temporary,
)
from autobit.ops.callbacks import CALLBACK
from autobit.ops.random.generator import Generator
from autobit.ops.random.pcg import Pcg

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_MODULUS, _LOW_HALF = 1 << 128, (1 << 32) - 1
_WORD, _HALF_WORD = np.dtype(np.uint64), np.dtype(np.uint32)
_ROW = 256

Wide = Sequence[Any]  # 128 bits, as the high and the low word


@functools.lru_cache(maxsize=4096)
def _series(steps: int) -> int:
    """1 + M + ... + M^(steps - 1)."""
    return (pow(_MULTIPLIER, steps, (_MULTIPLIER - 1) * _MODULUS) - 1) // (_MULTIPLIER - 1)


def _table(numbers: Sequence[int]) -> list[Ref]:
    halves = np.array([divmod(n % _MODULUS, 1 << 64) for n in numbers], _WORD)
    return [constant_table(half.copy()) for half in halves.T]


def _terms(ratio: int, count: int) -> list[int]:
    return list(itertools.accumulate([1] + [ratio] * (count - 1), lambda x, y: x * y % _MODULUS))


@functools.lru_cache(maxsize=64)
def _tables(rows: int, width: int) -> tuple[list[Ref], list[Ref]]:
    """For the start of each row, the series and the power of M; and the series within a row."""
    powers = _terms(pow(_MULTIPLIER, width, _MODULUS), rows)
    starts = [total * _series(width) for total in itertools.accumulate([0, *powers[:-1]])]
    within = list(itertools.accumulate(_terms(_MULTIPLIER, width)))
    return _table(starts) + _table(powers), _table(within)


def _multiply_add(x: Wide, y: Wide, z: Wide) -> tuple[Any, Any]:
    (a, b), (c, d) = ((low >> 32, low & _LOW_HALF) for _, low in (x, y))
    middle = a * d + (b * d >> 32)
    high = a * c + (middle >> 32) + ((middle & _LOW_HALF) + b * c >> 32)
    low = x[1] * y[1] + z[1]
    return high + x[0] * y[1] + x[1] * y[0] + z[0] + (low < z[1]).astype(_WORD), low


def _row_starts(*operands: Any) -> tuple[Any, ...]:
    """From the state and its difference in quarters, and the tables: both, at a row's start."""
    words = [high << 32 | low for high, low in zip(operands[:8:2], operands[1:8:2])]
    state, difference, series, power = words[:2], words[2:], operands[8:10], operands[10:]
    return *_multiply_add(series, difference, state), *_multiply_add(power, difference, (0, 0))


def _scrambled(high: Any, low: Any) -> Any:
    mixed, turn = high ^ low, high >> 58
    return mixed >> turn | mixed << (64 - turn & 63)


def _word(*operands: Any) -> Any:
    return _scrambled(*_multiply_add(operands[4:], operands[2:4], operands[:2]))


def _skipping(generator: Generator, count: int, by_halves: bool) -> Callable[[], list[int]]:
    """Returns the state and its difference in quarters, whether half a word is left, and that."""

    def skip() -> list[int]:
        source = generator._stream
        if type(source) is not Pcg:
            # A state of the other kind has been set since this program was made.
            source.integers(seed := np.empty(1, np.int64), 0, 2**62, None)
            source = Pcg(int(seed[0]))
        bits = source.bit_generator
        with bits.lock:
            whole: Any = bits.state
            inner, spare = whole["state"], (whole["has_uint32"], whole["uinteger"])
            state = inner["state"]
            difference = ((_MULTIPLIER - 1) * state + inner["inc"]) % _MODULUS
            words = (count - spare[0] + 1) // 2 if by_halves else count
            inner["state"] = (state + _series(words) * difference) % _MODULUS
            if by_halves:
                whole["has_uint32"] = (count - spare[0]) % 2
                if words:
                    last = _scrambled(*divmod(inner["state"], 1 << 64))
                    whole["uinteger"] = last >> 32 & _LOW_HALF
            bits.state = whole
        return [*(x >> n & _LOW_HALF for x in (state, difference) for n in (96, 64, 32, 0)), *spare]

    return skip


def _double(word: Any) -> Any:
    return (word >> 11).view(np.int64).astype(np.float64) * 2.0**-53


def _single(has_spare: Any, earlier: Any, later: Any) -> Any:
    half: Any = np.where(has_spare != 0, earlier, later)
    return (half >> 8).view(np.int32).astype(np.float32) * 2.0**-24


def _stretched(x: Any, first: Any, span: Any, last: Any) -> Any:
    return np.minimum(x * span + first, last)


def kept(call: Call) -> Statements:
    (result,), single = call.results, np.dtype(np.float32)
    fractions = temporary(result.shape, single)
    yield from uniform(call._replace(operands=(0, 1), results=(fractions,)))
    yield from apply(
        result, np.greater_equal, [fractions, Number.of(call.operands[0], single)], [single, single]
    )


def uniform(call: Call) -> Statements:
    if type(call.params["generator"]._stream) is not Pcg:
        raise NotLowered("the Mersenne Twister")
    (result,), real = call.results, limits_of(call.results[0].dtype).dtype
    if is_narrow(real) or not result.size:
        raise NotLowered(str(real) if result.size else "an empty tensor")
    count, by_halves = result.layout.span // real.itemsize, real == np.float32
    out = Ref(result.buffer, result.offset, real, (count,), (real.itemsize,))
    *quarters, has_spare, spare = noted = tuple(temporary((), np.dtype(float)) for _ in range(10))
    params = {"function": _skipping(call.params["generator"], count, by_halves), "pure": False}
    yield Statement(Eager(Call(CALLBACK, (), params, noted, False)), (), noted)

    needed = -(-count // 2) if by_halves else count
    rows, width = -(-needed // _ROW), min(needed, _ROW)
    by_row, within = _tables(rows, width)
    inputs = tuple(x.broadcast_to((rows,)) for x in (*quarters, *by_row))
    starts = tuple(temporary((rows,), _WORD).broadcast_to((rows,)) for _ in range(4))
    yield Statement(Apply(_row_starts, (_WORD,) * len(inputs)), inputs, starts)
    # The first word holds only the half that was left over.
    memory = temporary((1 + rows * width,), _WORD)
    words = memory.sliced(0, 1, rows * width)
    yield from apply(
        words.split(0, rows), _word, [*(x.arranged([0, None]) for x in starts), *within]
    )
    if by_halves:
        halves = memory._replace(dtype=_HALF_WORD, strides=(_HALF_WORD.itemsize,))
        yield from apply(halves.sliced(0, 1, 1), np.positive, [spare], [_WORD])
        yield from apply(out, _single, [has_spare, *(halves.sliced(0, n, count) for n in (1, 2))])
    else:
        yield from apply(out, _double, [words.with_size(0, count)])
    if call.operands != (0, 1):
        first, end = np.array(call.operands, real)
        numbers = (Number.of(x, real) for x in (first, end - first, np.nextafter(end, first)))
        yield from apply(out, _stretched, [out, *numbers])

"""The Mersenne Twister in vectors, and two loops over its words. They give what NumPy would."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from autobit.targets.llvm import machine
from autobit.targets.llvm.builder import Function, Index

_WORDS, _LAG, _LANES = 624, 397, 8


class _Lanes:
    """Arithmetic on so many unsigned integers at once."""

    def __init__(self, code: Function, count: int, bits: int = 32) -> None:
        self.code, self.count, self.bits, self.type = code, count, bits, f"<{count} x i{bits}>"

    def load(self, base: str, index: Index) -> str:
        pointer = self.code.advance(base, index, self.bits // 8)
        return self.code.let(f"load {self.type}, ptr {pointer}, align 4")

    def store(self, value: str, base: str, index: Index) -> None:
        pointer = self.code.advance(base, index, self.bits // 8)
        self.code.do(f"store {self.type} {value}, ptr {pointer}, align 1")

    def __call__(self, instruction: str, left: str, right: str | int) -> str:
        if isinstance(right, int):
            right = f"<{', '.join([f'i{self.bits} {right}'] * self.count)}>"
        return self.code.let(f"{instruction} {self.type} {left}, {right}")


def _in_vectors(code: Function, count: Index, body: Callable[[int, Index], None]) -> None:
    """Run `body(lanes, index)` over a range, with single lanes for its end."""
    whole = count & -_LANES if isinstance(count, int) else code.let(f"and i64 {count}, {-_LANES}")
    code.loop(0, whole, _LANES, lambda index, _: body(_LANES, index))
    code.loop(whole, count, 1, lambda index, _: body(1, index))


def _twist(code: Function, start: int, stop: int) -> None:
    """Renew a run of the state in which neither the next word nor the lagged one wraps around."""
    own, following, lagged = (code.advance("%key", (start + n) % _WORDS, 4) for n in (0, 1, _LAG))

    def renew(lanes: int, index: Index) -> None:
        do = _Lanes(code, lanes)
        top = do("and", do.load(own, index), 0x80000000)
        joined = do("or", top, do("and", do.load(following, index), 0x7FFFFFFF))
        if_odd = do("and", do("ashr", do("shl", joined, 31), 31), 0x9908B0DF)
        mixed = do("xor", do("lshr", joined, 1), if_odd)
        do.store(do("xor", do.load(lagged, index), mixed), own, index)

    _in_vectors(code, stop - start, renew)


def _temper(code: Function, source: str, target: str, count: Index) -> None:
    def temper(lanes: int, index: Index) -> None:
        do = _Lanes(code, lanes)
        word = do.load(source, index)
        word = do("xor", word, do("lshr", word, 11))
        word = do("xor", word, do("and", do("shl", word, 7), 0x9D2C5680))
        word = do("xor", word, do("and", do("shl", word, 15), 0xEFC60000))
        do.store(do("xor", word, do("lshr", word, 18)), target, index)

    _in_vectors(code, count, temper)


def _words() -> str:
    """`key` holds the state's words, and then the index of the next."""
    code = Function("kernel", "ptr %key, ptr %out, i64 %count")
    cursor = code.advance("%key", _WORDS, 4)
    first = code.let(f"zext i32 {code.let(f'load i32, ptr {cursor}')} to i64")
    ready = code.smallest(code.let(f"sub i64 {_WORDS}, {first}"), "%count")
    _temper(code, code.advance("%key", first, 4), "%out", ready)

    def next_state(done: Index, _: list[str]) -> list[str]:
        for run in (0, _WORDS - _LAG), (_WORDS - _LAG, _WORDS - 1), (_WORDS - 1, _WORDS):
            _twist(code, *run)
        used = code.smallest(code.let(f"sub i64 %count, {done}"), _WORDS)
        _temper(code, "%key", code.advance("%out", done, 4), used)
        return [used]

    reached = "i64", code.let(f"add i64 {first}, {ready}")
    (last,) = code.loop(ready, "%count", _WORDS, next_state, [reached])
    code.do(f"store i32 {code.let(f'trunc i64 {last} to i32')}, ptr {cursor}")
    return code.module()


def _below() -> str:
    """Whether the lowest 53 bits of each pair of words, the first on top, are less than `limit`."""
    code = Function("kernel", "ptr %words, ptr %out, i64 %count, i64 %limit")

    def compare(lanes: int, index: Index) -> None:
        do, flags = _Lanes(code, lanes, 64), _Lanes(code, lanes, 8)
        pair = do.load("%words", index)
        wide = do("and", do("or", do("shl", pair, 32), do("lshr", pair, 32)), 2**53 - 1)
        one = code.let(f"insertelement {do.type} poison, i64 %limit, i32 0")
        limit = code.let(
            f"shufflevector {do.type} {one}, {do.type} poison, <{lanes} x i32> zeroinitializer"
        )
        is_below = do("icmp slt", wide, limit)
        flags.store(code.let(f"zext <{lanes} x i1> {is_below} to {flags.type}"), "%out", index)

    _in_vectors(code, "%count", compare)
    return code.module()


def _shuffle() -> str:
    """Each of the `count` entries but the last trades with the one that its word picks."""
    code = Function("kernel", "ptr %words, ptr %order, i64 %count")

    def trade(index: Index, _: list[str]) -> None:
        word = code.let(f"load i32, ptr {code.advance('%words', index, 4)}")
        left = code.let(f"sub i64 %count, {index}")
        step = code.let(f"urem i64 {code.let(f'zext i32 {word} to i64')}, {left}")
        here = code.advance("%order", index, 8)
        there = code.advance(here, step, 8)
        mine, theirs = code.field(here, 0), code.field(there, 0)
        code.do(f"store i64 {theirs}, ptr {here}")
        code.do(f"store i64 {mine}, ptr {there}")

    code.loop(0, code.let("sub i64 %count, 1"), 1, trade)
    return code.module()


def _callable(address: int, numbers: int) -> Callable[..., None]:
    pointers = ctypes.c_void_p, ctypes.c_void_p
    return ctypes.CFUNCTYPE(None, *pointers, *[ctypes.c_int64] * numbers)(address)


words, below, shuffle = map(
    _callable, machine.addresses_of([_words(), _below(), _shuffle()]), (1, 2, 1)
)

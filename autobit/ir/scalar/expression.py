"""Symbolic numbers, which record a NumPy formula as a graph of real scalar operations.

A formula such as `1 / (1 + np.exp(-x))` runs on arrays as it stands. Given a `Symbol` instead, each
ufunc is looked up in `LOWERINGS` and builds `Value`s. A complex number is two of them. Nothing here
depends on the host.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from autobit.core.dtypes import compute_type, is_narrow, kind_of

BOOL = np.dtype(bool)
LOWERINGS: dict[tuple[str, str], Callable[..., Any]] = {}

Lowering = TypeVar("Lowering", bound=Callable[..., Any])


class NotLowered(Exception):
    """The formula uses something for which there is no generated code."""


def identity(x: Any) -> Any:
    return x


def lowers(ufunc: str, kinds: str) -> Callable[[Lowering], Lowering]:
    """Register how a ufunc is built, for operands of these NumPy dtype kinds."""

    def register(build: Lowering) -> Lowering:
        LOWERINGS.update({(ufunc, kind): build for kind in kinds})
        return build

    return register


class Symbol(NDArrayOperatorsMixin):
    """One element of an array, not yet known. It has no truth value; use `np.where`."""

    dtype: np.dtype[Any]

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise NotLowered(f"{ufunc.__name__}.{method} with {sorted(options)}")
        given = tuple(BOOL if type(x) is bool else getattr(x, "dtype", type(x)) for x in operands)
        loop = ufunc.resolve_dtypes(given + (None,) * ufunc.nout)
        build = LOWERINGS.get((ufunc.__name__, kind_of(loop[0])))
        if build is None:
            raise NotLowered(f"{ufunc.__name__} of {loop[0]}")
        values = [*map(convert, operands, loop)]
        if not is_narrow(loop[0]):
            return build(*values)
        if ufunc is np.negative:  # a neg bit, which must keep even the payload of a NaN
            return (values[0].view(np.uint16) ^ 0x8000).view(loop[0])
        return convert(build(*[convert(x, compute_type(x.dtype)) for x in values]), loop[-1])

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is not np.where:
            raise NotLowered(function.__name__)
        condition, *choices = args
        common = np.result_type(*(getattr(x, "dtype", x) for x in choices))
        return select(convert(condition, BOOL), *(convert(x, common) for x in choices))

    def __bool__(self) -> bool:
        raise NotLowered("a branch on an element's value")

    def astype(self, dtype: Any) -> Any:
        return convert(self, np.dtype(dtype))


class Value(Symbol):
    """A bool, integer or real: the result of `opcode` on `operands`. `vectors.py` lists them.

    A narrow float is only moved, chosen and cast.
    """

    def __init__(
        self, opcode: str, dtype: np.dtype[Any], *operands: Value, detail: Any = None
    ) -> None:
        self.opcode, self.dtype, self.operands, self.detail = opcode, dtype, operands, detail

    @property
    def real(self) -> Value:
        return self

    @property
    def imag(self) -> Value:
        return constant(0, self.dtype)

    def view(self, dtype: Any) -> Value:
        """The same bits, read as another dtype of the same size."""
        return Value("bitcast", np.dtype(dtype), self)


class Complex(Symbol):
    def __init__(self, real: Value, imag: Value) -> None:
        self.real, self.imag = real, imag
        self.dtype = np.result_type(real.dtype, np.complex64)


def parts(symbol: Any) -> tuple[Value, ...]:
    return (symbol.real, symbol.imag) if isinstance(symbol, Complex) else (symbol,)


def from_parts(dtype: np.dtype[Any], part: Callable[[np.dtype[Any], int], Value]) -> Any:
    """A symbol whose components are `part(component_dtype, position)`."""
    if dtype.kind != "c":
        return part(dtype, 0)
    component = np.finfo(dtype).dtype
    return Complex(part(component, 0), part(component, 1))


def constant(number: Any, dtype: np.dtype[Any]) -> Any:
    with np.errstate(all="ignore"):
        exact = cast(np.asarray(number), dtype)
    components = exact.real.item(), exact.imag.item()
    return from_parts(dtype, lambda part, at: Value("constant", part, detail=components[at]))


def convert(x: Any, dtype: np.dtype[Any]) -> Any:
    """A number or symbol as a symbol of `dtype`, as `astype` would make it."""
    if not isinstance(x, Symbol):
        return constant(x, dtype)
    if x.dtype == dtype:
        return x
    source: Any = x
    if dtype.kind == "b":
        return source != 0
    if dtype.kind == "c":
        return from_parts(dtype, lambda part, at: convert((source.real, source.imag)[at], part))
    if isinstance(x, Complex):
        return convert(x.real, dtype)
    return truncated(x, dtype) if loses_fraction(x.dtype, dtype) else Value("cast", dtype, source)


def loses_fraction(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    return target.kind in "iu" and kind_of(source) == "f"


def truncated(x: Any, dtype: np.dtype[Any]) -> Any:
    """Floats as integers, for symbols and arrays alike, and the same on every processor.

    They go through int32, or int64 if that is needed, and then wrap around. NaN and what is out of
    range become the least integer there. C leaves those open, and x86 and ARM differ.
    """
    x = x.astype(compute_type(x.dtype)) if is_narrow(x.dtype) else x
    wide = np.dtype(np.int64 if dtype.itemsize == 8 or dtype == np.uint32 else np.int32)
    limit = 2.0 ** (8 * wide.itemsize - 1)
    if dtype == np.uint64:
        x = np.where(x < limit, x, x - 2 * limit)
    x = np.where(abs(x) < limit, x, -limit)
    whole = Value("cast", wide, x) if isinstance(x, Value) else x.astype(wide)
    return whole if wide == dtype else whole.astype(dtype)


def cast(array: Any, dtype: np.dtype[Any]) -> Any:
    """`astype`, with `truncated` for floats that become integers. It may return `array`."""
    if loses_fraction(array.dtype, dtype):
        return truncated(array, dtype)
    return array.astype(dtype, copy=False)


def select(condition: Value, chosen: Any, otherwise: Any, opcode: str = "select") -> Any:
    pairs = list(zip(parts(chosen), parts(otherwise)))
    return from_parts(chosen.dtype, lambda part, at: Value(opcode, part, condition, *pairs[at]))


def rarely(condition: Value, slow: Any, usual: Any) -> Any:
    """Like `np.where`, but `slow` is computed only for a vector in which some lane needs it."""
    return select(condition, slow, usual, "rarely")


def unless(usual: Any, condition: Any, slow: Callable[[], Any]) -> Any:
    """`usual`, but `slow()` where a rare condition holds. For symbols and arrays alike."""
    if isinstance(condition, Value):
        return rarely(condition, slow(), usual)
    return np.where(condition, slow(), usual) if condition.any() else usual


def fma(a: Any, b: Any, c: Any, *, keeps_digits: bool = False) -> Value:
    """`a * b + c`, rounded once if the processor can.

    With `keeps_digits`, no processor loses the product's last ones, which count if `c` cancels it.
    """
    dtype = next(x.dtype for x in (a, b, c) if isinstance(x, Value))
    return Value("fma", dtype, *(convert(x, dtype) for x in (a, b, c)), detail=keeps_digits)


def libm(name: str, *operands: Value) -> Value:
    """The C library's function, by its name for doubles, called lane by lane."""
    return Value("libm", operands[0].dtype, *operands, detail=name)


def make_complex(real: Any, imag: Any) -> Any:
    """`real + 1j * imag` without the arithmetic, for symbols and arrays alike."""
    if isinstance(real, Symbol) or isinstance(imag, Symbol):
        dtype = compute_type(np.result_type(*(getattr(x, "dtype", x) for x in (real, imag))))
        return Complex(convert(real, dtype), convert(imag, dtype))
    joined = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, np.complex64))
    joined.real, joined.imag = real, imag
    return joined

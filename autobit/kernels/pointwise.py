"""One formula applied to each element, reading and writing through the bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.core.base import number_of
from autobit.core.bits import CONJ, NEG
from autobit.core.layout import (
    Array,
    Layout,
    Shape,
    address,
    allocate,
    allocator,
    dense_strides,
    order_of,
    too_large,
)
from autobit.core.quiet import quiet
from autobit.kernels.plans import PLANS, generated_loop, is_large, remember

Formula = Callable[..., Any]
_BLOCK = 8192


def shown(array: Any, bits: int) -> Any:
    """What a small array reads as through `bits`."""
    if bits & NEG:
        array = np.negative(array)
    return np.conjugate(array) if bits & CONJ else array


def apply_bits_to_sums(sums: Array, bits: int) -> Array:
    """Make sums of stored values, in place, what the sums of the shown values would be."""
    # Subtracted from zero, so that a sum that cancels is +0, as it is without the bits.
    if bits & NEG:
        np.subtract(0, sums, sums)
    if bits & CONJ:
        np.subtract(0, sums.imag, sums.imag)
    return sums


class _Typed:
    """A formula that first gives its operands their bits and its working dtypes."""

    def __init__(
        self,
        formula: Formula,
        operands: Sequence[Layout | None],
        dtypes: Sequence[np.dtype[Any]],
        result: np.dtype[Any],
    ) -> None:
        self._formula, self._result = formula, result
        self.conversions = [
            (n, x.bits if x else 0, dtype)
            for n, (x, dtype) in enumerate(zip(operands, dtypes))
            if x is None or x.bits or x.dtype != dtype
        ]

    def converted(self, operands: Sequence[Any]) -> list[Any]:
        values = [*operands]
        for n, bits, dtype in self.conversions:
            values[n] = np.asarray(shown(values[n], bits) if bits else values[n], dtype)
        return values

    def run(self, *operands: Any) -> Array:
        return np.asarray(self._formula(*self.converted(operands)), self._result, "C")


class Map:
    """A formula bound to the layouts of its operands and of its output.

    Each operand is converted to its entry of `dtypes` first. An operand whose layout is None is a
    Python number. `order` is the memory order of the output. Run it inside `quiet()`.
    """

    def __init__(
        self,
        formula: Formula,
        operands: Sequence[Layout | None],
        dtypes: Sequence[np.dtype[Any]],
        output: Layout,
        order: Shape | None,
    ) -> None:
        self.formula, self.output, self.form = formula, output, number_of(output)
        self._numbers = [(n, dtypes[n]) for n, x in enumerate(operands) if x is None]
        self._layouts = layouts = [x or Layout(dtype, (), ()) for x, dtype in zip(operands, dtypes)]
        self._typed = _Typed(formula, operands, dtypes, output.dtype)
        # Some of NumPy's ufuncs (negative, isfinite, signbit) go wrong on an output with gaps.
        row_major = output.strides == dense_strides(output.shape, output.dtype.itemsize)
        self._writes_itself = (
            isinstance(formula, np.ufunc)
            and row_major
            and not output.bits
            and formula.resolve_dtypes((*dtypes, None))[-1] == output.dtype
        )
        self._loop = generated_loop(output.shape, order, (*layouts, output), formula, tuple(dtypes))
        temporaries = len(self._typed.conversions) > len(self._numbers) or not self._writes_itself
        self._streams = bool(self._loop or (temporaries and is_large(output.shape)))
        self._allocate = allocator(output)
        self._may_skip_copy = row_major and not (self._loop or is_large(output.shape))

    def fresh(self, *operands: Any) -> Array:
        """Compute into new memory."""
        if self._may_skip_copy:
            self._may_skip_copy = False
            self._try_own_result(operands)
            return self.fresh(*operands)
        try:
            out = self._allocate()
        except (MemoryError, ValueError):
            raise too_large(self.output.shape, self.output.dtype) from None
        return self.into([*operands], out, is_new=True)

    def _try_own_result(self, operands: Sequence[Any]) -> None:
        """Let the formula stand for `fresh` if its result will do, which no value can change."""
        given = self._typed.converted(operands)
        result, (dtype, shape, strides, _) = self.formula(*given), self.output
        is_array = type(result) is np.ndarray
        borrows = any(result is x for x in given) or (is_array and result.base is not None)
        if np.shape(result) == shape and not borrows:
            is_exact = is_array and (result.dtype, result.strides) == (dtype, strides)
            is_bare = is_exact and not self._typed.conversions
            self.fresh = self.formula if is_bare else self._typed.run  # type: ignore[method-assign]

    def into(self, operands: list[Any], out: Array, is_new: bool = False) -> Array:
        """Compute into `out`, as if all operands were read first."""
        if not self._streams:
            self._with_numpy(operands, out)
            return out
        for n, dtype in self._numbers:
            operands[n] = np.array(operands[n], dtype)
        if not is_new and self._would_clobber(operands, out):
            copy(out, 0, self.fresh(*operands), 0)
        elif self._loop:
            self._loop.run((*operands, out))
        else:
            self._block_by_block(operands, out)
        return out

    def _would_clobber(self, operands: list[Array], out: Array) -> bool:
        """Whether writing one element of `out` might change an operand's later element."""
        owner = out if out.base is None else out.base
        is_known = type(owner) is np.ndarray and owner.base is None
        for x, layout in zip(operands, self._layouts):
            # Two arrays that each own their memory share none.
            if x is out or (is_known and x.base is None and x is not owner):
                continue
            if np.may_share_memory(x, out) and (address(x), x.itemsize, *layout[1:3]) != (
                (address(out), out.itemsize, *self.output[1:3])
            ):
                return True
        return False

    def _with_numpy(self, operands: list[Any], out: Array) -> None:
        if self._typed.conversions:
            operands = self._typed.converted(operands)
        if self._writes_itself:
            self.formula(*operands, out=out)
        elif self.output.bits:
            out[...] = shown(np.asarray(self.formula(*operands), out.dtype), self.output.bits)
        else:
            result = self.formula(*operands)
            # NumPy misjudges the overlap of 1-D arrays with unequal strides.
            out[...] = result.copy() if self.formula is identity else result

    def _block_by_block(self, operands: list[Array], out: Array) -> None:
        modes: Any = [["readonly"]] * len(operands) + [["writeonly"]]
        blocks = np.nditer(
            [*operands, out], ["external_loop", "buffered"], modes, buffersize=_BLOCK
        )
        with blocks:
            for *inputs, output in blocks:
                self._with_numpy(inputs, output)


def identity(x: Any) -> Any:
    return x


def copy(target: Array, target_bits: int, source: Array, source_bits: int) -> Array:
    """Make `target` read as `source` reads, broadcasting and casting, in one pass."""
    if source.dtype is target.dtype and source_bits == target_bits and not is_large(target.shape):
        target[...] = source.copy() if np.may_share_memory(source, target) else source
        return target
    if source.dtype.kind == "c" and target.dtype.kind not in "bc":
        source, source_bits = source.real, source_bits & NEG
    key = Layout.of(target, target_bits), Layout.of(source, source_bits)
    plan = PLANS.get(key) or remember(
        key, Map(identity, key[1:], [source.dtype], key[0], order_of(target))
    )
    return quiet().run(plan.into, [source], target)


def resolved(array: Array, bits: int) -> Array:
    """A copy that stores what `array` reads as through `bits`."""
    return copy(allocate(array.shape, array.dtype, order_of(array)), 0, array, bits)

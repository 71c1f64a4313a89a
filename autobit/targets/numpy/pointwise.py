"""One formula applied to each element, reading and writing through the bits."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.bits import apply_bits, bits_of_real_part, ufuncs_of_bits
from autobit.core.deferring import note_waiting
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
from autobit.core.source import Source
from autobit.ir.scalar.expression import identity, loses_fraction, truncated
from autobit.ir.scalar.special import needs_scipy
from autobit.targets.numpy.plans import PLANS, can_wait, generated_loop, is_large, remember

Formula = Callable[..., Any]
_BLOCK = 8192
# On NumPy's scalars these take a tenth of the ufuncs' time.
_OPERATORS: dict[Formula, Formula] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
}


def _converted(
    source: Source, operands: Sequence[Layout | None], dtypes: Sequence[Any]
) -> list[str]:
    """Expressions for the arguments `a0`, `a1`, ... with their bits and in their working dtypes."""
    values = []
    for n, (x, dtype) in enumerate(zip(operands, dtypes)):
        value = f"a{n}"
        for ufunc in ufuncs_of_bits(x.bits) if x and x.bits else ():
            value = source.call(ufunc, value)
        # A ufunc returns a scalar for a 0-dim array.
        if x is None or x.dtype != dtype or (x.bits and not x.shape):
            value = source.call(np.asarray, value, source.name(dtype))
        values.append(value)
    return values


def _typed(
    formula: Formula, operands: Sequence[Layout | None], dtypes: Sequence[Any], result: Any = None
) -> Formula:
    """The formula on stored arrays and numbers. With a `result` dtype, it makes a C array."""
    names = [f"a{n}" for n in range(len(operands))]
    source = Source(names)
    values = _converted(source, operands, dtypes)
    if values == names and result is None:
        return formula
    if result is not None and not any(x.shape for x in operands if x):
        formula, values = _OPERATORS.get(formula, formula), [f"{value}[()]" for value in values]
    call = source.call(formula, *values)
    if result is not None:
        call = source.call(np.asarray, call, source.name(result), "'C'")
    source.lines.append(f"return {call}")
    return source.function()


def _listed(*values: Any) -> tuple[Any, ...]:
    return values


@functools.cache
def _truncation(dtype: np.dtype[Any]) -> Formula:
    return lambda x: truncated(x, dtype)


class PointwisePlan:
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
        repeats: int = 1,
    ) -> None:
        if formula is identity and loses_fraction(dtypes[0], output.dtype):
            formula = _truncation(output.dtype)
        self.formula, self.output = formula, output
        self._given = operands, dtypes
        self._numbers = [(n, dtypes[n]) for n, x in enumerate(operands) if x is None]
        self._layouts = layouts = [x or Layout(dtype, (), ()) for x, dtype in zip(operands, dtypes)]
        self._converted = _typed(_listed, operands, dtypes)
        # Some of NumPy's ufuncs (negative, isfinite, signbit) go wrong on an output with gaps.
        row_major = output.strides == dense_strides(output.shape, output.dtype.itemsize)
        self._writes_itself = (
            isinstance(formula, np.ufunc)
            and row_major
            and not output.bits
            and formula.resolve_dtypes((*dtypes, None))[-1] == output.dtype
        )
        self._waits = (
            is_large((repeats, *output.shape))
            and can_wait(output.shape)
            and not needs_scipy(formula, dtypes)  # loading it takes longer than compiling
        )
        self._loop = None
        if not self._waits:
            self._loop = generated_loop(
                output.shape, order, (*layouts, output), formula, tuple(dtypes), repeats=repeats
            )
        # The loop, if it can take the operands as they are.
        self.bare_loop = None if self._numbers else self._loop
        converts = any(x.bits or x.dtype != dtype for x, dtype in zip(layouts, dtypes))
        temporaries = converts or not self._writes_itself
        self._streams = bool(self._loop or (temporaries and is_large(output.shape)))
        self._allocate = allocator(output)
        self._is_row_major = row_major
        self._may_skip_copy = not (self._loop or is_large(output.shape))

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
        if self.bare_loop:
            self.bare_loop.run((*operands, out))
        else:
            self.into(*operands, out)
        return out

    def _try_own_result(self, operands: Sequence[Any]) -> None:
        """Let the formula stand for `fresh` if its result will do, which no value can change."""
        given = self._converted(*operands)
        result, output = self.formula(*given), self.output
        dtype, shape, strides = output.dtype, output.shape, output.strides
        is_array = type(result) is np.ndarray
        borrows = any(result is x for x in given) or (is_array and result.base is not None)
        is_exact = is_array and (result.dtype, result.strides) == (dtype, strides)
        if np.shape(result) == shape and not borrows and (is_exact or self._is_row_major):
            self.fresh = _typed(self.formula, *self._given, None if is_exact else dtype)  # type: ignore[method-assign]

    def into(self, *arrays: Any) -> None:
        """Compute into the last array, as if all the others were read first."""
        if self._waits:
            note_waiting(self.output.size)
        if not self._streams:
            return self._with_numpy(*arrays)
        if self._numbers:
            values = [*arrays]
            for n, dtype in self._numbers:
                values[n] = np.array(values[n], dtype)
            arrays = (*values,)
        if not (self._loop.run(arrays) if self._loop else self._block_by_block(*arrays)):
            copy(arrays[-1], 0, self.fresh(*arrays[:-1]), 0)

    def _with_numpy(self, *arrays: Any) -> None:
        operands, out = self._converted(*arrays[:-1]), arrays[-1]
        if self._writes_itself:
            self.formula(*operands, out=out)
        elif self.output.bits:
            out[...] = apply_bits(np.asarray(self.formula(*operands), out.dtype), self.output.bits)
        else:
            result = self.formula(*operands)
            # NumPy misjudges the overlap of 1-D arrays with unequal strides.
            out[...] = result.copy() if self.formula is identity else result

    def _block_by_block(self, *arrays: Array) -> bool:
        """Like a loop's `run`, it refuses to change an element that is yet to be read."""
        *operands, out = arrays
        for x, layout in zip(operands, self._layouts):
            if np.may_share_memory(x, out) and (
                address(x),
                x.itemsize,
                layout.shape,
                layout.strides,
            ) != ((address(out), out.itemsize, self.output.shape, self.output.strides)):
                return False
        modes: Any = [["readonly"]] * len(operands) + [["writeonly"]]
        with np.nditer(arrays, ["external_loop", "buffered"], modes, buffersize=_BLOCK) as blocks:
            for block in blocks:
                self._with_numpy(*block)
        return True


def copy(target: Array, target_bits: int, source: Array, source_bits: int) -> Array:
    """Make `target` read as `source` reads, broadcasting and casting, in one pass."""
    if source.dtype is target.dtype and source_bits == target_bits and not is_large(target.shape):
        target[...] = source.copy() if np.may_share_memory(source, target) else source
        return target
    if source.dtype.kind == "c" and target.dtype.kind not in "bc":
        source, source_bits = source.real, bits_of_real_part(source_bits)
    key = Layout.of(target, target_bits), Layout.of(source, source_bits)
    plan = PLANS.get(key) or remember(
        key, PointwisePlan(identity, key[1:], [source.dtype], key[0], order_of(target))
    )
    quiet().run(plan.into, source, target)
    return target


class Copier:
    """`fresh(array)` is a copy of what an array of this layout shows. Run it inside `quiet()`."""

    def __init__(self, array: Array, bits: int, dtype: np.dtype[Any], order: Shape | None) -> None:
        self.output = output = Layout.dense(dtype, array.shape, order)
        self.fresh: Formula = np.ndarray.copy
        if array.dtype.kind == "c" and dtype.kind not in "bc":
            of_real_part = Copier(array.real, bits_of_real_part(bits), dtype, order).fresh
            self.fresh = lambda x: of_real_part(x.real)
        elif bits or order or dtype != array.dtype or is_large(array.shape) or not array.size:
            self.fresh = PointwisePlan(
                identity, [Layout.of(array, bits)], [array.dtype], output, order
            ).fresh


def resolved(array: Array, bits: int) -> Array:
    """A copy that stores what `array` reads as through `bits`."""
    return copy(allocate(array.shape, array.dtype, order_of(array)), 0, array, bits)

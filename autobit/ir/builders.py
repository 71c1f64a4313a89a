"""The pieces that lowerings and targets build statements from."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from autobit.core.dtypes import compute_type, is_narrow
from autobit.core.layout import Array, Layout, Shape, broadcast_strides, memory_order
from autobit.core.quiet import quiet
from autobit.core.symbols import is_symbolic
from autobit.ir.folds import accumulator_of
from autobit.ir.scalar.expression import NotLowered, convert, identity
from autobit.ir.scalar.tracing import load, trace
from autobit.ir.statements import (
    Apply,
    Buffer,
    Call,
    Check,
    Contract,
    Fold,
    Number,
    Ref,
    Statement,
    constant_table,
    temporary,
)

# Some also return the Ref of what they have prepared.
Statements = Generator[Statement, None, Any]


@functools.lru_cache(maxsize=4096)
def _check_traces(formula: Callable[..., Any], given: Any, dtypes: Any, result: Any) -> None:
    convert(trace(formula, [load(0, dtype) for dtype in given], dtypes), result)


def apply(
    out: Ref,
    formula: Callable[..., Any],
    inputs: Sequence[Ref | Number],
    dtypes: Sequence[np.dtype[Any]] | None = None,
) -> Statements:
    """`out = formula(*inputs)`, as if all were read before any is written."""
    given = tuple([x.dtype for x in inputs])
    action = Apply(formula, given if dtypes is None else tuple(dtypes))
    _check_traces(formula, given, action.dtypes, out.dtype)
    if not out.size:
        return
    out = out.broadcast_to(out.shape)
    spread = tuple([x.broadcast_to(out.shape) if type(x) is Ref else x for x in inputs])
    if any(type(x) is Ref and x.buffer is out.buffer and x[:5] != out[:5] for x in spread):
        scratch = like(out)
        yield Statement(action, spread, (scratch.broadcast_to(out.shape),))
        yield from copy(out, scratch)
    else:
        yield Statement(action, spread, (out,))


def number_ref(number: Any, dtype: np.dtype[Any]) -> Ref | Number:
    """One that follows from the sizes is read from memory, in a dtype that holds it exactly."""
    if not is_symbolic(number):
        return Number.of(number, dtype)
    layout = Layout(np.dtype(np.int64 if isinstance(number, int) else np.float64), (), ())
    return Buffer(layout, given=True, is_apart=True, formula=number).whole


def copy(out: Ref, source: Ref) -> Statements:
    return apply(out, identity, [source])


def fill(out: Ref, number: Any) -> Statements:
    return apply(out, identity, [number_ref(number, out.dtype)])


def like(ref: Ref, dtype: np.dtype[Any] | None = None) -> Ref:
    """A temporary of the same shape and memory order, and by default of the same dtype."""
    order = memory_order(ref.shape, [broadcast_strides(ref.layout, ref.shape)])
    return temporary(ref.shape, ref.dtype if dtype is None else dtype, order)


def in_compute_type(lowering: Callable[[Call], Statements], call: Call) -> Statements:
    """Lower a call as the fallback for narrow floats runs it: in float32, with one rounding."""

    def wide(x: Any) -> Any:
        is_stored_narrow = type(x) is Ref and is_narrow(x.dtype)
        return like(x, compute_type(x.dtype)) if is_stored_narrow else x

    operands, results = tuple(map(wide, call.operands)), tuple(map(wide, call.results))
    if all(new is old for new, old in zip(operands, call.operands)):
        return (yield from lowering(call))
    for new, old in zip(operands, call.operands):
        if new is not old:
            yield from copy(new, old)
    yield from lowering(call._replace(operands=operands, results=results, in_place=False))
    for new, old in zip(results, call.results):
        if new is not old:
            yield from copy(old, new)


def common_shape(refs: Sequence[Ref]) -> Shape:
    """For views that are known to broadcast together."""
    sizes = itertools.zip_longest(*(x.shape[::-1] for x in refs), fillvalue=1)
    return tuple([next((n for n in each if n != 1), 1) for each in sizes])[::-1]


def positions(shape: Shape, dims: Shape) -> Ref:
    """A table that counts through these dimensions of `shape`, with a size of 1 in the rest."""
    sizes = [n if dim in dims else 1 for dim, n in enumerate(shape)]
    if is_symbolic(count := math.prod(sizes)):
        layout = Layout.dense(np.dtype(np.int32), tuple(sizes))
        return Buffer(layout, given=True, is_apart=True, formula=count).whole
    return constant_table(np.arange(count, dtype=np.int32).reshape(sizes))


def check(
    formula: Callable[..., Any],
    inputs: Sequence[Ref | Number],
    on_failure: Callable[..., None],
    arguments: Sequence[Ref],
    params: dict[str, Any],
) -> Statements:
    """If `formula(*inputs)` is true anywhere, stop, and call `on_failure` on the `arguments`."""
    dtypes = tuple([x.dtype for x in inputs])
    _check_traces(formula, dtypes, dtypes, np.dtype(bool))
    shape = common_shape([x for x in inputs if type(x) is Ref])
    if 0 not in shape:
        # The arguments are inputs too, so that their memory is not reused before then.
        given = [*inputs, *(x.arranged([]) for x in arguments)]
        spread = tuple([x.broadcast_to(shape) if type(x) is Ref else x for x in given])
        yield Statement(Check(formula, dtypes, on_failure, tuple(arguments), params), spread, ())


def eager_if(
    formula: Callable[..., Any], inputs: Sequence[Ref], call: Call, kernel: Any = None
) -> Statements:
    """If `formula(*inputs)` is true anywhere, have a kernel write the call's results anew."""
    count, kernel = len(call.results), kernel or call.op.kernel

    def mend(*arrays: Array, **params: Any) -> None:
        found = quiet().run(kernel, *arrays[count:], **params)
        for out, values in zip(arrays, found if type(found) is tuple else (found,)):
            out[...] = values

    written = tuple([x.arranged([]).broadcast_to(inputs[0].shape) for x in call.results])
    arguments = [*call.results, *call.operands]
    for action, given, _ in check(formula, inputs, mend, arguments, call.params):
        yield Statement(action, given, written)


def fold(
    out: Ref,
    ufunc: np.ufunc,
    formula: Callable[..., Any],
    inputs: Sequence[Ref | Number],
    shape: Shape,
) -> Statements:
    """Combine `formula(*inputs)` over `shape` along the dimensions in which `out` has size 1."""
    given = tuple([x.dtype for x in inputs])
    if 0 in shape:
        raise NotLowered("an empty reduction")
    wide = accumulator_of(ufunc, out.dtype, math.prod(shape) // out.size)
    _check_traces(formula, given, given, out.dtype)
    _check_traces(ufunc, (wide, wide), (wide, wide), wide)
    total = out if wide == out.dtype else temporary(out.shape, wide)
    spread = tuple([x.broadcast_to(shape) if type(x) is Ref else x for x in inputs])
    yield Statement(Fold(formula, given, ufunc), spread, (total.broadcast_to(shape),))
    if total is not out:
        yield from copy(out, total)


def contract(out: Ref, left: Ref, right: Ref, uses: Shape = (1, 1)) -> Statements:
    """`out` is the product summed over the operands' further dimensions. Sizes of 1 broadcast."""
    shape = common_shape([left, right])
    yield Statement(Contract(uses), (left.broadcast_to(shape), right.broadcast_to(shape)), (out,))

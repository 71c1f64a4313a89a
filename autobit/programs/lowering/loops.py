"""The ops that repeat a body: a scan, and attention by blocks of queries."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from autobit.core.layout import Shape
from autobit.core.loading import load_module
from autobit.core.symbols import is_symbolic, sample_of
from autobit.ir.builders import Statements, copy, eager_if, fill, fold, positions
from autobit.ir.scalar.expression import NotLowered, identity
from autobit.ir.statements import Call, Check, Ref, Repeat, Statement, temporary
from autobit.ops.loops.scan import interpreted
from autobit.programs.tracing import traced

_IN_TURN, _EACH = 1, -1  # masks of the turn's number
_LEAST_BYTES_TO_SHARE, _ROWS_OF_A_PART = 1 << 17, 16
# The scores of a block of attention stay in the cache.
_BLOCK_BYTES, _FEWEST_ROWS = 1 << 18, 24
_CAUSAL_BANDS = 3
_HEAVY_BYTES = 1 << 21


class _Stack(NamedTuple):
    """Its first dimensions are the loop's. In turn `t`, the body gets `(t + shift) & mask`."""

    ref: Ref
    is_written: bool = False
    shift: int = 0
    mask: int = _EACH


def _repeated(body: Callable[..., Any], stacks: Sequence[_Stack], counts: Shape) -> Statements:
    """The runs along all but the last of `counts` must not depend on each other."""
    rank = len(counts)
    layouts = [x.ref.arranged(range(rank, len(x.ref.shape))).layout for x in stacks]
    calls, buffers = traced(body, layouts)
    invariant = {
        y for x, y in zip(stacks, buffers) if not (x.is_written or x.ref.strides[rank - 1])
    }
    statements, missed = load_module("autobit.programs.lowering").lower(calls, invariant)
    if missed:
        raise NotLowered(f"its body has {min(missed)}")
    parameters = {y: (n, x.shift, x.mask) for n, (x, y) in enumerate(zip(stacks, buffers))}
    failed = temporary((), np.dtype(bool))
    flag = failed.broadcast_to((1,) * rank)
    yield from fill(failed, False)
    yield Statement(
        Repeat(counts, parameters, invariant, statements),
        (*(x.ref for x in stacks), flag),
        (*(x.ref for x in stacks if x.is_written), flag),
    )
    return failed if any(type(x.action) is Check for x in statements) else None


def _parts(carries: Sequence[Ref], turns: int, sums: int | None) -> int:
    """Into how many a batch is cut, for threads. Their number must not decide how sums round."""
    if sums is None or is_symbolic(batch := carries[0].shape[0]):
        return 1
    if sample_of(carries[0].layout.nbytes * turns) < _LEAST_BYTES_TO_SHARE:
        return 1
    many = (n for n in (8, 4) if not batch % n and batch >= n * _ROWS_OF_A_PART)
    return next(many, 1 + (batch >= _ROWS_OF_A_PART // 2 and not batch % 2))


def scan(call: Call) -> Statements:
    body, form = call.params["loop"]
    (carries, sequences, constants), count = form.split(call.operands), form.carries
    finals, outputs = call.results[:count], call.results[count : count + len(form.outputs)]
    turns, mask = sequences[0].shape[0], _EACH if form.keeps else _IN_TURN
    # Each part would read all of a weight that leaves the cache, so threads share its products.
    is_heavy = sample_of(sum(x.layout.nbytes for x in constants)) >= _HEAVY_BYTES
    parts = 1 if is_heavy else _parts(carries, turns, form.sums)
    cut = count - (form.sums or 0) * (parts > 1)

    def in_order(x: Ref) -> Ref:
        return x.sliced(0, x.shape[0] - 1, x.shape[0], -1) if form.reverse else x

    def in_parts(x: Ref) -> Ref:
        """From (turns, batch, ...) to (parts, turns, batch of a part, ...)."""
        if parts == 1:
            return x.arranged([None, *range(len(x.shape))])
        return x.split(1, parts).arranged([1, 0, *range(2, len(x.shape) + 1)])

    def item(x: Ref, dim: int, index: int) -> Ref:
        return x.at([dim], [index]).arranged([n for n in range(len(x.shape)) if n != dim])

    kept = [*map(in_order, call.results[count + len(outputs) :])]
    kept = kept or [temporary((2, *x.shape), x.dtype) for x in carries[:cut]]
    sums = [temporary((parts, 2, *x.shape), x.dtype) for x in carries[cut:]]
    # Two places take turns, starting so that the last turn writes the first of them.
    first = 0 if form.keeps else turns % 2
    for state, x in zip(kept, carries):
        yield from copy(item(state, 0, first), x)
    for state, x in zip(sums, carries[cut:]):
        yield from fill(start := item(state, 1, first), 0)
        yield from copy(item(start, 0, 0), x)
    states = [*map(in_parts, kept), *sums]
    stacks = [_Stack(x, False, first, mask) for x in states]
    stacks += [_Stack(in_parts(in_order(x))) for x in sequences]
    stacks += [_Stack(x.arranged([None, None, *range(len(x.shape))])) for x in constants]
    stacks += [_Stack(x, True, first + 1, mask) for x in states]
    stacks += [_Stack(in_parts(in_order(x)), True) for x in outputs]

    def storing(*tensors: Any) -> None:
        given = len(call.operands)
        for target, value in zip(tensors[given:], body(*tensors[:given]), strict=True):
            target.copy_(value)

    failed = yield from _repeated(storing, stacks, (parts, turns))
    for state, final in zip(kept, finals):
        yield from copy(final, item(state, 0, turns * form.keeps))
    for state, final in zip(sums, finals[cut:]):
        if final.size:
            each, total = item(state, 1, 0), final.arranged([None, *range(len(final.shape))])
            yield from fold(total, np.add, identity, [each], each.shape)
    if failed is not None:
        yield from eager_if(identity, [failed], call, interpreted)


def _rows_of_a_block(length: int, keys: int, itemsize: int, is_causal: bool) -> int:
    fitting = _BLOCK_BYTES // (sample_of(keys) * itemsize * _FEWEST_ROWS)
    usual = _FEWEST_ROWS << max(fitting.bit_length() - 1, 0)
    if is_symbolic(length):
        return usual
    while is_causal and usual > _FEWEST_ROWS * 2 and 3 * usual // 2 > length // _CAUSAL_BANDS:
        usual //= 2
    near = range(min(3 * usual // 2, length), min(usual // 2, length - 1), -1)
    return next((n for n in near if not length % n), usual)


def _runs_of_blocks(length: int, rows: int, is_causal: bool) -> list[tuple[int, int, int]]:
    """The first query, the count and the height. Each run has kernels of its own to compile."""
    if is_symbolic(length):
        # The last block is never of 0 rows or 1, so that one program serves every length.
        whole = (length - 2) // rows
        return [(0, whole, rows), (whole * rows, 1, length - whole * rows)]
    whole = length // rows
    bands = min(_CAUSAL_BANDS, max(whole, 1)) if is_causal else 1
    edges = [0, *(whole * n // bands for n in range(1, bands)), whole]
    runs = [(first * rows, end - first, rows) for first, end in pairwise(edges)]
    return [x for x in (*runs, (whole * rows, 1, length - whole * rows)) if x[1] != 0 and x[2] != 0]


def attention(call: Call) -> Statements:
    """The operands are the queries, keys, values and mask, and then more with a row for a query.

    So are the results, but for the gradients of the keys and the values, which are sums.
    """
    query, key, value, mask, *others = call.operands
    (*batch, length, _), keys, (block,) = query.shape, key.shape[-2], call.params["blocks"]
    sums = call.results[1:] if others else ()
    for x in sums:
        yield from fill(x, 0)
    # Each with whether it is cut into blocks, whether it is written, and its dimension of keys.
    given = [(query, True, False, None), (key, False, False, 0), (value, False, False, 0)]
    given += [(x, True, False, None) for x in others]
    given += [(x, False, True, 0) if x in sums else (x, True, True, None) for x in call.results]
    if mask is not None:
        given.append((mask.broadcast_to((*batch, length, keys)), True, False, 1))
    for dim in (0, 1) if block.is_causal else ():
        places = positions((length, keys), (dim,))
        given.append((places.broadcast_to((*batch, *places.shape)), dim == 0, False, dim or None))
    rows, rank = _rows_of_a_block(length, keys, query.dtype.itemsize, block.is_causal), len(batch)
    is_one_block = is_symbolic(length) and length * keys * query.dtype.itemsize <= 2 * _BLOCK_BYTES
    runs = [(0, 1, length)] if is_one_block else _runs_of_blocks(length, rows, block.is_causal)
    for start, count, height in runs:
        stacks, end = [], start + count * height
        for x, is_cut, is_written, of_keys in given:
            if block.is_causal and of_keys is not None and not is_symbolic(length) and end < keys:
                x = x.sliced(rank + of_keys, 0, end)  # no query of the run sees a later key
            turns = x.arranged([*range(rank), None, rank, rank + 1])
            if is_cut:
                turns = turns.sliced(rank + 1, start, height)._replace(
                    shape=(*batch, count, height, x.shape[-1]),
                    strides=(*x.strides[:rank], rows * x.strides[rank], *x.strides[rank:]),
                )
            stacks.append(_Stack(turns, is_written))
        yield from _repeated(block, stacks, (*batch, count))

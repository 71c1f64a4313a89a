"""A call that can fail only on indices from outside is checked at once, and may then wait."""

from __future__ import annotations

import functools
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autobit.core.device import CPU
from autobit.core.symbols import Sizes, evaluator
from autobit.ir.statements import Apply, Buffer, Call, Check, Eager, Number, Ref, Statement
from autobit.ops.creation.ranges import ARANGE
from autobit.programs.lowering import lower
from autobit.stream.entries import Entry, InputForm
from autobit.stream.trace import ARRAY, LENT, Trace

if TYPE_CHECKING:
    from autobit.stream.tree import Step

_INT64 = np.dtype(np.int64)


class _Term(NamedTuple):
    """A pointwise function of one input, which None stands for, and of numbers or their texts."""

    formula: Any
    operands: tuple[Any, ...]

    def on(self, array: Any, sizes: Sizes) -> Any:
        values = []
        for x in self.operands:
            if type(x) is _Term:
                values.append(x.on(array, sizes))
            else:
                values.append(array if x is None else evaluator(x)(sizes) if type(x) is str else x)
        return self.formula(*values)


class EarlyCheck(NamedTuple):
    position: int
    term: _Term

    def fails(self, trace: Trace) -> bool:
        indices = trace.inputs[self.position][ARRAY]
        if indices.size == 1:
            return _fails_on_one(self.term, indices.item(), trace.sizes)
        return bool(np.count_nonzero(self.term.on(indices, trace.sizes)))


@functools.lru_cache(maxsize=1024)
def _fails_on_one(term: _Term, index: int, sizes: Sizes) -> bool:
    """An action or a token comes again and again."""
    return bool(term.on(np.array(index, _INT64), sizes))


def _is_all_of(x: Ref, *, in_order: bool) -> bool:
    whole, own = x.buffer.layout, x.distinct.layout
    if x.bits or (x.dtype, x.offset, own.span, own.size) != (
        whole.dtype,
        0,
        whole.span,
        whole.size,
    ):
        return False
    if not in_order or x.size != own.size:
        return not in_order
    steps = [[step for step in zip(y.shape, y.strides) if step[0] != 1] for y in (own, whole)]
    return (own.is_contiguous and whole.is_contiguous) or steps[0] == steps[1]


def _followed(statement: Statement, known: dict[Buffer, Any]) -> EarlyCheck | None:
    """What a statement computes, if each element follows from the same one of a single input."""
    action: Any = statement.action
    given = statement.inputs[: len(action.dtypes)]
    refs = [
        x
        for x in given
        if type(x) is Ref and not (x.buffer.formula is not None and not x.buffer.layout.ndim)
    ]
    in_order = type(action) is Apply or len(refs) > 1
    if not all(x.buffer in known and _is_all_of(x, in_order=in_order) for x in refs):
        return None
    positions = {known[x.buffer][0] for x in refs}
    if len(positions) != 1 or not all(x == _INT64 or x.kind == "b" for x in action.dtypes):
        return None

    def operand(x: Any) -> Any:
        if type(x) is Number:
            return x.value.item()
        return known[x.buffer][1] if x.buffer.formula is None else x.buffer.formula.text

    return EarlyCheck(positions.pop(), _Term(action.formula, tuple(map(operand, given))))


def _leading_to_failures(calls: list[Call]) -> list[Call]:
    """The calls that may fail, and those on integers, which may give them their indices."""
    return [
        x
        for x in calls
        if (x.op.can_fail and Ref in map(type, x.operands))
        or ((x.op.elementwise or x.op is ARANGE) and x.results[0].dtype.kind in "bi")
    ]


def early_checks(step: Step, entry: Entry, inputs: list[InputForm]) -> list[EarlyCheck] | None:
    """Those that no earlier call has made. None if the entry can fail on anything else."""
    entries = [*step.entries(), entry]
    written = {inputs[n].first_on_root for x in entries for n, _ in x.writes}
    known: dict[Buffer, Any] = {
        x.buffer: (n, None)
        for n, x in enumerate(inputs)
        if x.first_on_root not in written and x.layout.dtype == _INT64 and x.layout.device is CPU
    }
    writers = Counter(x.buffer for call in entry.calls for x in call.results)
    checks: dict[EarlyCheck, None] = {}
    for statement in lower(_leading_to_failures(entry.calls))[0]:
        kind, outputs = type(statement.action), statement.outputs
        if kind is Check and (check := _followed(statement, known)):
            checks[check] = None
        elif kind is Check or kind is Eager:
            return None
        elif kind is Apply and len(outputs) == 1 and writers[outputs[0].buffer] == 1:
            (out,) = outputs
            is_plain = out.dtype == _INT64 or out.dtype.kind == "b"
            if (
                is_plain
                and _is_all_of(out, in_order=True)
                and (found := _followed(statement, known))
            ):
                known[out.buffer] = found
    made = {check for x in entries for check in x.early_checks}
    # NumPy may have changed what it can reach.
    return [x for x in checks if x not in made or inputs[x.position].kind & LENT]

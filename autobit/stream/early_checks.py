"""A call that can fail only on values from outside is checked at once, and may then wait."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.substitution import substituted
from autobit.core.symbols import evaluator
from autobit.ir.statements import Check, Eager, Number, Ref
from autobit.programs.lowering import lower
from autobit.stream.entries import Entry, InputForm
from autobit.stream.trace import ARRAY, LENT, Trace

if TYPE_CHECKING:
    from autobit.stream.tree import Step


class EarlyCheck(NamedTuple):
    formula: Any
    # Each a constant, the text of a number that follows from the sizes, or an input and its view.
    operands: tuple[Any, ...]

    def fails(self, trace: Trace) -> bool:
        values = []
        for x in self.operands:
            if type(x) is str:
                x = evaluator(x)(trace.sizes)
            elif type(x) is Number:
                x = x.value
            elif x[1] is None:
                x = trace.inputs[x[0]][ARRAY]
            else:
                view = substituted(x[1], trace.sizes)
                x = view.layout.within(trace.inputs[x[0]][ARRAY], view.offset)
            values.append(x)
        return bool(self.formula(*values).any())


def early_checks(step: Step, entry: Entry, inputs: list[InputForm]) -> list[EarlyCheck] | None:
    """Those that no earlier call has made. None if the entry can fail on anything else."""
    entries = [*step.entries(), entry]
    written = {inputs[n].first_on_root for x in entries for n, _ in x.writes}
    positions = {x.buffer: n for n, x in enumerate(inputs) if x.first_on_root not in written}
    fallible = [x for x in entry.calls if x.op.can_fail and Ref in map(type, x.operands)]
    checks: dict[EarlyCheck, None] = {}
    for action, given, _ in lower(fallible)[0]:
        if type(action) is Eager:
            return None
        if type(action) is not Check:
            continue
        operands: list[Any] = []
        for x in given[: len(action.dtypes)]:
            if type(x) is not Ref:
                operands.append(x)
            elif x.buffer.formula is not None:
                operands.append(x.buffer.formula.text)
            elif x.bits or x.buffer not in positions:
                return None
            else:
                whole = x.buffer.layout
                is_whole = (x.dtype, x.offset, x.layout.span) == (whole.dtype, 0, whole.span)
                is_whole = is_whole and x.distinct.size == whole.size
                is_alone = (
                    sum(
                        type(y) is Ref and y.buffer.formula is None
                        for y in given[: len(action.dtypes)]
                    )
                    == 1
                )
                operands.append((positions[x.buffer], None if is_whole and is_alone else x))
        checks[EarlyCheck(action.formula, tuple(operands))] = None
    made = {check for x in entries for check in x.early_checks}

    def may_have_changed(check: EarlyCheck) -> bool:
        return any(type(x) is tuple and inputs[x[0]].kind & LENT for x in check.operands)

    return [x for x in checks if x not in made or may_have_changed(x)]

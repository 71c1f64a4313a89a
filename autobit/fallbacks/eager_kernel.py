"""What an op does in a replay if it has no lowering: its own kernel runs on the replay's memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from autobit.ir.statements import Call, Ref
from autobit.ops.copies.writes import COPY

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def run(call: Call, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """`inputs` are for those of the call's operands that are Refs, or else Ellipses."""
    remaining = iter(inputs)
    operands = [next(remaining) if type(x) is Ref or x is ... else x for x in call.operands]
    if call.in_place or call.op is COPY:
        call.op.execute_into(outputs[0], operands, call.params)
        return
    results = call.op.execute(operands, call.params)
    for output, result in zip(outputs, results if type(results) is tuple else (results,)):
        COPY.execute_into(output, (result,), {})

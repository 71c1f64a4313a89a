"""What an op does in a replay if it has no lowering: its own kernel runs on the replay's memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from autobit.core.substitution import substituted
from autobit.core.symbols import Sizes
from autobit.fallbacks.math_bits import write_through
from autobit.ir.statements import Call, Ref
from autobit.ops.copies.writes import COPY

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def run(
    call: Call,
    inputs: Sequence[Any],
    outputs: Sequence[Ref],
    tensors: Mapping[Ref, Tensor],
    sizes: Sizes,
) -> None:
    """`inputs` and `outputs` are the call's, as the passes have left them."""
    remaining = iter(inputs)
    operands = [tensors[next(remaining)] if type(x) is Ref else x for x in call.operands]
    operands, params = substituted((operands, call.params), sizes)
    if call.in_place or call.op is COPY:
        call.op.execute_into(tensors[outputs[0]], operands, params)
        return
    results = call.op.execute(operands, params)
    for ref, result in zip(outputs, results if type(results) is tuple else (results,)):
        write_through(tensors[ref], result._array, result._bits)

"""From recorded calls to statements.

An op names its lowering, a public function of a module here. A call keeps its eager kernel if its
op names none, or if the lowering raises `NotLowered`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from autobit.core.symbols import Unsized
from autobit.ir.builders import Statements, in_compute_type
from autobit.ir.scalar.expression import NotLowered
from autobit.ir.statements import Buffer, Call, Eager, Ref, Statement
from autobit.ops.callbacks import CALLBACK
from autobit.ops.products.matmul import MATMUL
from autobit.programs.lowering import (
    checks,
    elementwise,
    fourier,
    indexed,
    loops,
    ordering,
    pooling,
    products,
    random,
    reductions,
    scans,
)

_USUAL_TURNS = 32


def lowering_named(path: str) -> Callable[[Call], Statements]:
    module, function = path.split(".")
    return getattr(globals()[module], function)


def lower(
    calls: Sequence[Call | Statement], invariant: Collection[Buffer] = ()
) -> tuple[list[Statement], Counter[str]]:
    """The statements, and how often each op was not lowered, with the reason.

    The calls may be the body of a loop, all of whose turns have the same `invariant` inputs.
    """
    statements: list[Statement] = []
    missed: Counter[str] = Counter()
    matmuls = [x for x in calls if isinstance(x, Call) and x.op is MATMUL]
    uses = Counter(role for call in matmuls for role in enumerate(call.operands))
    for call in calls:
        if isinstance(call, Statement):
            statements.append(call)
            continue
        if call.op is MATMUL:
            turns = [_USUAL_TURNS if x.buffer in invariant else 1 for x in call.operands]
            counts = [uses[role] * n for role, n in zip(enumerate(call.operands), turns)]
            call = call._replace(uses=tuple(counts))
        try:
            if call.op.lowering is None:
                raise NotLowered("it has no lowering")
            lowering, as_stored = lowering_named(call.op.lowering), call.op.takes_narrow_floats
            statements += list(lowering(call) if as_stored else in_compute_type(lowering, call))
        except (NotLowered, Unsized) as reason:
            if call.op is not CALLBACK:
                missed[f"{call.op.name} ({reason})"] += 1
            inputs = tuple([x for x in call.operands if type(x) is Ref])
            statements.append(Statement(Eager(call), inputs, call.results))
    return statements, missed

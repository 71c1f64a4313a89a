"""From recorded calls to statements.

An op names its lowering, a public function of a module here. A call keeps its eager kernel if its
op names none, or if the lowering raises `NotLowered`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from autobit.ir.builders import Statements, in_compute_type
from autobit.ir.scalar.expression import NotLowered
from autobit.ir.statements import Call, Eager, Ref, Statement
from autobit.ops.callbacks import CALLBACK
from autobit.ops.products.matmul import MATMUL
from autobit.programs.lowering import (
    checks,
    elementwise,
    fourier,
    indexed,
    ordering,
    pooling,
    products,
    random,
    reductions,
    scans,
)


def lowering_named(path: str) -> Callable[[Call], Statements]:
    module, function = path.split(".")
    return getattr(globals()[module], function)


def lower(calls: Sequence[Call]) -> tuple[list[Statement], Counter[str]]:
    """The statements, and how often each op was not lowered, with the reason."""
    statements: list[Statement] = []
    missed: Counter[str] = Counter()
    uses = Counter(role for call in calls if call.op is MATMUL for role in enumerate(call.operands))
    for call in calls:
        if call.op is MATMUL:
            call = call._replace(uses=tuple([uses[role] for role in enumerate(call.operands)]))
        try:
            if call.op.lowering is None:
                raise NotLowered("it has no lowering")
            lowering, as_stored = lowering_named(call.op.lowering), call.op.takes_narrow_floats
            statements += list(lowering(call) if as_stored else in_compute_type(lowering, call))
        except NotLowered as reason:
            if call.op is not CALLBACK:
                missed[f"{call.op.name} ({reason})"] += 1
            inputs = tuple([x for x in call.operands if type(x) is Ref])
            statements.append(Statement(Eager(call), inputs, call.results))
    return statements, missed

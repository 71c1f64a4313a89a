"""From recorded calls to statements.

An op names its lowering, a public function of a module here. A call keeps its eager kernel if its
op names none, or if the lowering raises `NotLowered`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from autobit.core.loading import load_module
from autobit.core.symbols import Unsized, sample_of
from autobit.ir.builders import Statements, in_compute_type
from autobit.ir.scalar.expression import NotLowered
from autobit.ir.statements import Buffer, Call, Eager, Ref, Repeat, Statement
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
_MOST_TRANSFORMED = 1 << 19


def lowering_named(path: str) -> Callable[[Call], Statements]:
    module, function = path.split(".")
    return getattr(globals()[module], function)


def lower(
    calls: Sequence[Call | Statement], invariant: Collection[Buffer] = (), *, on_gpu: bool = False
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
        if on_gpu and (place := _place_outside_the_graph(call)):
            missed[f"{call.op.name} ({place})"] += 1
            statements.append(_eager(call))
            continue
        try:
            if call.op.lowering is None:
                raise NotLowered("it has no lowering")
            lowering, as_stored = lowering_named(call.op.lowering), call.op.takes_narrow_floats
            made = list(lowering(call) if as_stored else in_compute_type(lowering, call))
            if on_gpu and any(type(x.action) is Repeat for x in made):
                raise NotLowered("a loop")
            statements += made
        except (NotLowered, Unsized) as reason:
            if call.op is not CALLBACK:
                way = "on NVIDIA's library: " if call.op.library else "through the host: "
                missed[f"{call.op.name} ({way * on_gpu}{reason})"] += 1
            statements.append(_eager(call))
    return indexed.without_needless_checks(statements), missed


def _eager(call: Call) -> Statement:
    return Statement(Eager(call), tuple([x for x in call.operands if type(x) is Ref]), call.results)


def _place_outside_the_graph(call: Call) -> str | None:
    """For a call of a program on the GPU. Arithmetic on the CPU's single numbers comes along."""
    if not call.is_on_gpu:
        return "on the CPU" if any(x.shape for x in call.refs) else None
    cublas = load_module("autobit.targets.cuda.cublas")
    if call.op is MATMUL and cublas.takes(*[x.layout for x in call.operands]):
        return "on cuBLAS"
    is_small = call.op.lowering and sample_of(call.refs[0].size) <= _MOST_TRANSFORMED
    return "on NVIDIA's library" if call.op.library and not is_small else None

"""`scan`: a loop over a dimension whose body is compiled once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autobit.core.base import layout_of
from autobit.core.deferring import plainly
from autobit.core.shapes import wrap_dim
from autobit.core.trees import Outline, describe, flatten, unflatten
from autobit.nn.parameter import Buffer, Parameter
from autobit.ops.loops import scan as primitive
from autobit.ops.loops.tracing import Graph, traced
from autobit.tensor import Tensor

# A body whose numbers keep changing would be compiled at every call.
_MOST_VARIANTS, _MOST_BODIES = 8, 256
_variants: dict[Any, set[Graph]] = {}


def _flat(name: str, tree: Any) -> tuple[list[Tensor], Outline]:
    leaves: list[Any] = []
    outline = flatten(tree, leaves)
    if not all(x is None or isinstance(x, Tensor) for x in leaves):
        raise TypeError(f"scan: {name} is {describe(tree)}; it must hold only tensors and None")
    return leaves, outline


def _present(leaves: Sequence[Tensor | None]) -> list[Tensor]:
    return [x for x in leaves if x is not None]


def _rebuilt(model: tuple[list[Tensor], Outline], tensors: Sequence[Tensor]) -> Any:
    rest = iter(tensors)
    return unflatten(model[1], (None if x is None else next(rest) for x in model[0]))


def _kinds(leaves: Sequence[Tensor | None]) -> list[Any]:
    return [None if x is None else (x._layout.shape, x._dtype) for x in leaves]


def _is_worth_compiling(graph: Graph, kinds: Any) -> bool:
    if len(_variants) > _MOST_BODIES:
        _variants.clear()
    known = _variants.setdefault((graph.ops, graph.results, kinds), set())
    if len(known) < _MOST_VARIANTS:
        known.add(graph)
    return graph in known


def scan(
    combine_fn: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any,
    *,
    dim: int = 0,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = combine_fn(carry, x)` for each `x` along `dim` of `xs`, from `init` on.

    It returns the last carry, and each `y` at its place in a new first dimension. All of these may
    be nested containers of tensors. The carry must keep its shapes and dtypes.

    The function is called once, and its ops are compiled as one loop, which has derivatives of
    every order; so its Python code must do the same at each step. One that reads values, draws
    random numbers, writes in place, or uses hooks or a `Function` is called for each step instead.
    """
    carried, given = _flat("init", init), _flat("xs", xs)
    carries = _present(carried[0])
    sequences = [x.movedim(wrap_dim("scan", dim, x.ndim), 0) for x in _present(given[0])]
    lengths = [layout_of("scan", x).shape[:1] for x in sequences]
    if len(set(lengths)) != 1 or lengths[0] in [(), (0,)]:
        raise RuntimeError(
            f"scan: the tensors of xs have lengths {[n for x in lengths for n in x]} along dim "
            f"{dim}; pass at least one, all of the same length, which is not 0"
        )
    outputs: list[tuple[list[Tensor], Outline]] = []
    done: list[list[Tensor]] = []  # the first step, if it has been made

    def body(*tensors: Tensor) -> list[Tensor]:
        if done:
            return done.pop()
        count = len(carries)
        result = combine_fn(_rebuilt(carried, tensors[:count]), _rebuilt(given, tensors[count:]))
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise RuntimeError(f"scan: combine_fn returned {describe(result)}; return (carry, y)")
        new, y = _flat("the carry", result[0]), _flat("y", result[1])
        outputs[:] = outputs or [y]
        for name, found, wanted in ("the carry", new, carried), ("y", y, outputs[0]):
            if found[1] != wanted[1] or _kinds(found[0]) != _kinds(wanted[0]):
                raise RuntimeError(
                    f"scan: {name} was {_kinds(wanted[0])}, and combine_fn returned "
                    f"{_kinds(found[0])}; keep its structure, shapes and dtypes"
                )
        return _present(new[0] + y[0])

    def run() -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        if lengths[0][0] > primitive.MOST_UNROLLED and not primitive.is_transformed():
            first = [x.clone() for x in (*carries, *(x[-reverse] for x in sequences))]
            results, graph, constants = plainly(traced, body, first)
            tensors = [*first, *results, *constants]
            kinds = tuple(_kinds(results[len(carries) :]))
            is_plain = all(x.is_cpu and type(x) in (Tensor, Parameter, Buffer) for x in tensors)
            if graph is not None and is_plain and _is_worth_compiling(graph, kinds):
                return primitive.scan(graph, carries, sequences, constants, kinds, reverse=reverse)
            done.append([*results])
        return primitive.unrolled(body, carries, sequences, (), reverse=reverse)

    last, stacked = run()
    return _rebuilt(carried, last), _rebuilt(outputs[0], stacked)

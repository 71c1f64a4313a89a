"""A user's `autograd.Function` under the transforms: its `jvp` and its `vmap`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autobit.core import trees
from autobit.core.modes import current, switched
from autobit.fallbacks.transposed_jvp import is_inexact
from autobit.tape.backward import beside
from autobit.tape.custom import FunctionNode, among
from autobit.tensor import Tensor
from autobit.transforms.samples import ENTER, LEAVE
from autobit.transforms.tangents import Dual, DualLevel, replace_tangents
from autobit.transforms.vmap import VmapLevel, dims_for


class VmapInfo(NamedTuple):
    batch_size: int
    randomness: str


def newest_level(args: Sequence[Any]) -> VmapLevel | None:
    tensors = [x for x in args if isinstance(x, Tensor)]
    return max([level for x in tensors for level in x._storage.levels], default=None)


def on_whole_batch(level: VmapLevel, rule: Callable[..., Any], args: Sequence[Any]) -> Any:
    """One sample's output, from a rule that takes the batch."""
    in_dims = tuple([0 if level.has(x) else None for x in args])
    batches = [LEAVE(x, level) if level.has(x) else x for x in args]
    with switched(vmaps=tuple([older for older in current.vmaps if older < level])):
        output, out_dims = rule(VmapInfo(level.size, level.randomness), in_dims, *batches)
    pairs = zip(trees.leaves_of(output), dims_for("out_dims", out_dims, output))
    samples = [x if dim is None else ENTER(x.movedim(dim, 0), level) for x, dim in pairs]
    return trees.refilled(output, samples)


def _checked(function: str, pushed: Any, results: Sequence[Any]) -> Sequence[Tensor | None]:
    tangents = pushed if isinstance(pushed, tuple) else (pushed,)
    fits = len(tangents) == len(results) and all(
        tangent is None or (isinstance(tangent, Tensor) and tangent.shape == x.shape)
        for tangent, x in zip(tangents, results)
        if isinstance(x, Tensor)
    )
    if not fits:
        given, wanted = ([getattr(x, "shape", x) for x in row] for row in (tangents, results))
        raise RuntimeError(
            f"{function}.jvp returned {given} for the results {wanted}; "
            "return a tensor of its shape, or None, for each result of forward"
        )
    return [
        beside(f"{function}.jvp", "a tangent", tangent, x)
        if tangent is not None and isinstance(x, Tensor)
        else tangent
        for tangent, x in zip(tangents, results)
    ]


def connect_with_tangents(
    node: FunctionNode,
    jvp: Callable[..., Any],
    args: Sequence[Any],
    returned: Sequence[Any],
    tangents: dict[DualLevel, list[Tensor | None]],
) -> list[Any]:
    """`node.connect`, after which the results have the tangents that `jvp` gives."""
    ctx = node.ctx
    dirty, constant, for_forward = ctx._dirty, ctx._constant, ctx.saved_for_forward
    # Before the node is made, so that a result which it saves shares the dual.
    fresh = [x for x in returned if is_inexact(x) and x._dual is None and not among(x, args)]
    for x in fresh:
        x._dual = Dual()
    results = node.connect(args, returned)
    for x in filter(is_inexact, results):
        if not among(x, (*fresh, *dirty)):
            x._dual = Dual()
    written: dict[int, dict[DualLevel, Tensor | None]] = {}
    for level, row in tangents.items():
        try:
            ctx._in_jvp, ctx.saved_for_forward = True, for_forward
            with level.older_only():
                given = [_for_jvp(x, t, ctx._materialize_grads) for x, t in zip(args, row)]
                pushed = _checked(node.function, jvp(ctx, *given), results)
        finally:
            ctx._in_jvp, ctx.saved_for_forward = False, ()
        for n, (x, tangent) in enumerate(zip(results, pushed)):
            tangent = None if among(returned[n], constant) else tangent
            if among(x, dirty):
                written.setdefault(n, dict.fromkeys(current.duals))[level] = tangent
            elif is_inexact(x):
                level.attach(x._dual, tangent, x)
    for n, by_level in written.items():
        replace_tangents(results[n], by_level)
    return results


def _for_jvp(x: Any, tangent: Tensor | None, materialize: bool) -> Tensor | None:
    """A copy, since the user's code may write to it."""
    if tangent is not None:
        return tangent.clone()
    return x.new_zeros(x.shape) if materialize and isinstance(x, Tensor) else None

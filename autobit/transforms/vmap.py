"""`vmap`, and the level of batching that it opens. See Note [A sample is a storage]."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from autobit.core import trees
from autobit.core.modes import current, switched
from autobit.core.shapes import wrap_dim
from autobit.dispatch import FusedOp, Op, Operands, Params, ViewOp, below_tape
from autobit.fallbacks.vmap_loop import varying_shape
from autobit.ops.copies.conversion import converted
from autobit.ops.copies.joining import cat
from autobit.ops.copies.writes import COPY, assign
from autobit.ops.random.generator import get_rng_state, set_rng_state
from autobit.tape.views import base_of, link_view
from autobit.tensor import Tensor
from autobit.transforms.arguments import Argument, record_writes
from autobit.transforms.batching import run_on_batch
from autobit.transforms.samples import LEAVE, Crossing, Samples
from autobit.transforms.tangents import link_tangents


class VmapLevel(Samples):
    def __init__(self, size: int, randomness: str) -> None:
        super().__init__(size)
        self.randomness = randomness
        self.arguments: list[Argument] = []
        self._has_written = False

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        if self._has_written and self in current.vmaps:
            for argument in self.arguments:
                argument.check_unused(operands)
        varies = any(map(self.has, operands))
        if varies and isinstance(op, ViewOp):
            return op.execute(operands, params)
        if isinstance(op, FusedOp):
            return op.execute(operands, params)
        older = tuple([level for level in current.vmaps if level < self])
        with switched(vmaps=older, recording=False):
            if isinstance(op, Crossing) and operands[1] is self:
                return op.execute(operands, params)
            if "generator" in params:
                varies = self._draws_for_each(op, varies)
            if target is not None:
                return self._write(op, operands, params, target, varies)
            result = self._run(op, operands, params) if varies else below_tape(op, operands, params)
        if not isinstance(op, (ViewOp, Crossing)):
            for tensor in result if type(result) is tuple else (result,):
                tensor._storage.born = self.number
        return result

    def total(self, grad: Tensor) -> Tensor:
        """The sum over the samples: the gradient of a tensor that they all shared."""
        return LEAVE(grad, self).sum(0)

    def _draws_for_each(self, op: Op, varies: bool) -> bool:
        if self.randomness == "error" or (varies and self.randomness == "same"):
            raise RuntimeError(
                f"vmap: {op.name} is a random operation, and randomness is {self.randomness!r}; "
                "pass randomness='different'" + " or 'same'" * (not varies)
            )
        return self.randomness == "different"

    def _run(self, op: Op, operands: Operands, params: Params) -> Any:
        if not op.static_shape and op.batching is None:
            raise varying_shape(op)
        result = run_on_batch(self, op, operands, params)
        return tuple(map(self._dense, result)) if type(result) is tuple else self._dense(result)

    def _dense(self, batch: Tensor) -> Tensor:
        """A result's sample, which has no gaps, as it would have none outside `vmap`."""
        order = batch._layout.order
        if order is not None and order[0]:
            batch = converted(batch, batch._dtype, (0, *filter(None, order)))
        return self.sample_of(batch)

    def _write(
        self, op: Op, operands: Operands, params: Params, target: Tensor, varies: bool
    ) -> None:
        if not (varies or self.has(target)):
            below_tape(op, operands, params, target)
            return
        self._has_written = True
        if op is COPY:
            (value,) = operands
        else:
            value = self._run(op, operands, params) if varies else op(*operands, **params)
        if not self.has(target):
            if self.live and getattr(target._storage, "born", 0) < self.number:
                raise RuntimeError(
                    f"vmap: an in-place operation writes a value for each sample to a tensor of "
                    f"shape {list(target.shape)} that all samples share; use the out-of-place op, "
                    "or map over that tensor too"
                )
            self.give_each_sample_a_copy(target._storage)
        assign("vmap", self.batch_of(target), self.aligned(value, target._layout.ndim))


def dims_for(name: str, given: Any, tree: Any) -> list[int | None]:
    for kind in trees.registered_classes(tree):
        # Mapping its leaves alone would leave it a wrong idea of its own shape.
        if hasattr(kind, "_add_batch_dim"):
            raise NotImplementedError(
                f"vmap: {kind.__name__} has batching rules of its own, which autobit cannot call; "
                "pass and return its tensors in a dict"
            )
    alone = isinstance(given, tuple) and len(given) == 1 and isinstance(tree, Tensor)
    dims = trees.matched(given[0] if alone else given, tree, spread=True)
    if dims is None or not all(dim is None or type(dim) is int for dim in dims):
        raise ValueError(
            f"vmap: {name} is {given!r}; pass an integer, None, or such nested like "
            f"{trees.describe(tree)}"
        )
    return dims


def _batches(args: tuple[Any, ...], in_dims: Any) -> dict[int, Tensor]:
    """Each leaf that is mapped over, by its position, with that dimension first."""
    batches = {}
    for n, (x, dim) in enumerate(zip(trees.leaves_of(args), dims_for("in_dims", in_dims, args))):
        if dim is None:
            continue
        if not isinstance(x, Tensor) or not -x.ndim <= dim < x.ndim:
            what = f"shape {list(x.shape)}" if isinstance(x, Tensor) else type(x).__name__
            raise ValueError(
                f"vmap: got in_dim={dim} for an input of {what}; pass a tensor that has that "
                "dimension, or None as its in_dim"
            )
        batches[n] = x.movedim(dim, 0) if dim else x
    sizes = sorted({len(x) for x in batches.values()})
    if len(sizes) != 1:
        raise ValueError(
            f"vmap: the mapped dimensions have the sizes {sizes}; "
            "map over at least one tensor, and give them all the same size"
        )
    return batches


def _leave(level: VmapLevel, x: Any, dim: int | None, bases: dict[int, Tensor]) -> Any:
    """`bases` has the batch of each sample whose views must stay views, by the sample's id."""
    if dim is None and not level.has(x):
        return x
    if dim is None or not isinstance(x, Tensor):
        what = "a tensor that differs among samples" if dim is None else type(x).__name__
        raise ValueError(
            f"vmap: the function returned {what} where out_dim is {dim}; "
            "pass an integer for a tensor, and None for what all samples share"
        )
    if not level.has(x):
        return x.expand(level.size, *x.shape)
    batch, source = LEAVE(x, level), bases.get(id(_base_or_itself(x)))
    if source is not None:
        link_view(batch, source, current.recording)
        link_tangents(batch, source)
    return batch


def _base_or_itself(x: Tensor) -> Tensor:
    base = base_of(x)
    return x if base is None else base


def _shared_bases(level: VmapLevel, results: Sequence[Any]) -> dict[int, Tensor]:
    """The batch of each tensor that several results are views of, by that tensor's id."""
    bases = [_base_or_itself(x) for x in results if level.has(x)]
    counts = Counter(map(id, bases))
    shared = {id(x): x for x in bases if counts[id(x)] > 1}
    return {key: LEAVE(x, level) for key, x in shared.items()}


def _map(
    call: Callable[..., Any], args: Any, batches: dict[int, Tensor], out_dims: Any, randomness: str
) -> tuple[Any, list[Any]]:
    """What the call returned, and the batch of each of its leaves."""
    level = VmapLevel(len(next(iter(batches.values()))), randomness)
    arguments = {n: Argument(batch, level) for n, batch in batches.items()}
    leaves = [
        arguments[n].sample if n in arguments else x for n, x in enumerate(trees.leaves_of(args))
    ]
    try:
        level.arguments = list(arguments.values())
        with switched(vmaps=(*current.vmaps, level)):
            returned = call(*trees.refilled(args, leaves))
    finally:
        level.live, level.arguments = False, []
    record_writes(list(arguments.values()))
    results, dims = trees.leaves_of(returned), dims_for("out_dims", out_dims, returned)
    bases = _shared_bases(level, results) | {id(x.sample): x.batch for x in arguments.values()}
    return returned, [_leave(level, x, dim, bases) for x, dim in zip(results, dims)]


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """`func`, which is written for one sample, as a function of a batch of them.

    `in_dims` gives the dimension of each argument that holds the samples, or None if they share
    it; `out_dims` gives that of each result. Both may be nested like what they describe. Keyword
    arguments are shared. Random ops need `randomness="same"` or `"different"`. With `chunk_size`,
    that many samples run at a time, which saves memory.
    """
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(f"vmap: randomness is {randomness!r}; pass error, same or different")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"vmap: chunk_size is {chunk_size}; pass None, or at least 1")

    @functools.wraps(func, updated=())
    def on_batch(*args: Any, **kwargs: Any) -> Any:
        call, batches = functools.partial(func, **kwargs), _batches(args, in_dims)
        chunks, start = [batches], None
        if chunk_size is not None:
            pieces = zip(*[batch.split(chunk_size) for batch in batches.values()])
            chunks = [dict(zip(batches, piece)) for piece in pieces]
            start = get_rng_state() if randomness == "same" and len(chunks) > 1 else None
        parts = []
        for chunk in chunks:
            if start is not None:
                set_rng_state(start)
            returned, leaves = _map(call, args, chunk, out_dims, randomness)
            parts.append(leaves)
        dims = dims_for("out_dims", out_dims, returned)
        if len(parts) > 1:
            leaves = [xs[0] if dim is None else cat(xs) for dim, *xs in zip(dims, *parts)]
        moved = [
            x.movedim(0, wrap_dim("vmap", d, x.ndim)) if d else x for x, d in zip(leaves, dims)
        ]
        return trees.refilled(returned, moved)

    return on_batch

"""How an op runs on a whole batch, by its traits."""

from __future__ import annotations

from typing import Any

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.levels import Batch, batch_order, one_further
from autobit.dispatch import BatchRule, Op, Operands, Params
from autobit.fallbacks import vmap_loop
from autobit.ops.copies.conversion import converted
from autobit.ops.pointwise.kind import Pointwise
from autobit.tensor import Tensor


def _pointwise(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    assert isinstance(op, Pointwise)
    dtype, shape = op.result_of(operands)
    batches = [level.aligned(x, len(shape)) for x in operands]
    if not any(level.has(x) and not x._layout.ndim for x in operands):
        return op(*batches)
    # A 0-dim tensor has less say in promotion than the vector that holds its samples.
    for n, (x, working) in enumerate(zip(operands, op.typing.apply(op.name, operands)[0])):
        if isinstance(x, TensorBase) and not x._layout.ndim:
            batches[n] = _as(batches[n], dtypes.FROM_NUMPY[working])
    return _as(op(*batches), dtype)


def _as(x: Tensor, dtype: dtypes.dtype) -> Tensor:
    return x if x._dtype is dtype else converted(x, dtype, x._layout.order)


def _on_dims(level: Batch, op: Op, operands: Operands, params: Params) -> Any:
    moved, batches = dict(params), list(map(level.batch_of, operands))
    for name in op.dim_params:
        given = params[name]
        if name == "order":
            moved[name] = batch_order(given)
        elif isinstance(given, tuple):
            moved[name] = one_further(given)
        elif operands[0]._layout.ndim:
            moved[name] = given + (given >= 0)
        else:
            # A 0-dim tensor is its own only row.
            rows = {name: 1} | dict.fromkeys({"order"} & params.keys())
            return op(batches[0].unsqueeze(1), **params | rows).view(level.size)
    return op(*batches, **moved)


def _on_stacks(level: Batch, op: Op, operands: Operands, params: Params) -> Any:
    assert op.core_dims is not None
    cores = op.core_dims if isinstance(op.core_dims, tuple) else (op.core_dims,) * len(operands)
    stacks = [x._layout.ndim - core for x, core in zip(operands, cores)]
    batches = [
        level.batch_of(x)[:, *[None] * (max(stacks) - own)] for x, own in zip(operands, stacks)
    ]
    results: Any = op(*batches, **params)
    if type(results) is not tuple or op.shape is None:
        return results
    # One of several may not follow the stack: it was not asked for, or tells of one operand.
    layouts = op.shape(*[x._layout for x in operands], **params)
    return tuple([x.view(level.size, *own.shape) for x, own in zip(results, layouts)])


def _on_more_samples(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    result = op(*[level.batch_of(x).flatten(0, 1) for x in operands], **params)
    return result.unflatten(0, (level.size, len(operands[0])))


def _generic_rule(op: Op) -> BatchRule:
    if isinstance(op, Pointwise):
        return _pointwise
    if op.dim_params:
        return _on_dims
    if op.core_dims is not None:
        return _on_stacks
    return _on_more_samples if op.samples_first else vmap_loop.run


def run_on_batch(level: Batch, op: Op, operands: Operands, params: Params) -> Any:
    """The op's result for every sample, along a first dimension."""
    result = op.batching(level, op, operands, params) if op.batching else None
    return _generic_rule(op)(level, op, operands, params) if result is None else result

"""How each family of ops runs on a whole batch. An op that belongs to none runs in a loop.

A rule takes one sample's operands and returns the batch of results, or None to ask for the loop.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.dispatch import Op, Operands, Params, UpdateOp
from autobit.ops.copies.conversion import CONVERT, converted
from autobit.ops.copies.joining import CAT, STACK
from autobit.ops.creation.ranges import arange
from autobit.ops.indexing.primitives import INDEX, INDEX_PUT, with_ndim
from autobit.ops.pointwise.kind import Pointwise
from autobit.ops.products.convolution import CONV, CONV_INPUT
from autobit.ops.products.matmul import MATMUL
from autobit.ops.random.primitives import INTEGERS, NORMAL, UNIFORM
from autobit.ops.reductions.extrema import ARG_EXTREME
from autobit.ops.reductions.scans import ARG_RUNNING_EXTREME, CUMPROD, CUMSUM, LOGCUMSUMEXP, SHIFT
from autobit.ops.reductions.sums import Reduction, WideReduction
from autobit.ops.signal.fourier import C2C, C2R, R2C
from autobit.ops.views.splitting import UNBIND
from autobit.tensor import Tensor
from autobit.transforms.samples import ENTER, LEAVE, Samples, batch_order, one_further

_Rule = Callable[[Samples, Any, Operands, Params], Any]


def _most_dims(operands: Operands) -> int:
    return max([x._layout.ndim for x in operands if isinstance(x, TensorBase)])


def _pointwise(level: Samples, op: Pointwise, operands: Operands, params: Params) -> Tensor:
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


def _on_dims(level: Samples, op: Op, operands: Operands, params: Params) -> Any:
    """An op that is told its dimensions and memory order, and treats all others alike."""
    moved = dict(params)
    if "dims" in params:
        moved["dims"] = one_further(params["dims"])
    if "order" in params:
        moved["order"] = batch_order(params["order"])
    if "dim" in params:
        if params["dim"] is None or not (op is STACK or operands[0]._layout.ndim):
            return None
        moved["dim"] += params["dim"] >= 0
    return op(*map(level.batch_of, operands), **moved)


def _matmul(level: Samples, op: Op, operands: Operands, params: Params) -> Tensor:
    ndim = _most_dims(operands)
    a, b = [level.aligned(x, ndim) for x in operands]
    if a._layout.shape[-1] == 1:
        return (a * b).contiguous()
    if a._layout.ndim == 2 and b._layout.shape[-1] == 1:
        # The vectors become the rows of one matrix.
        return MATMUL(b.mT, a.mT).mT
    return MATMUL(a, b)


def _indices(level: Samples, indices: Operands) -> list[Tensor]:
    """Indices of a batch, led by one that gives each sample its own slice."""
    ndim = _most_dims(indices)
    return [with_ndim(arange(level.size), ndim + 1), *[level.aligned(x, ndim) for x in indices]]


def _index(level: Samples, op: Op, operands: Operands, params: Params) -> Tensor:
    source, indices = operands[0], _indices(level, operands[1:])
    if level.has(source):
        return op(level.batch_of(source), *indices, **params)
    return op(source, *indices[1:], **params)


def _index_put(level: Samples, op: UpdateOp, operands: Operands, params: Params) -> Tensor:
    target, values, *indices = operands
    ndim = _most_dims(indices) + target._layout.ndim - len(indices)
    batch = level.batch_of(target)
    return op(batch, level.aligned(values, ndim), *_indices(level, indices), **params)


def _convolution(level: Samples, op: Op, operands: Operands, params: Params) -> Tensor | None:
    signal, weight = operands
    if level.has(weight):
        return None
    result = op(level.batch_of(signal).flatten(0, 1), weight, **params)
    return result.unflatten(0, (level.size, len(signal)))


def _draw(level: Samples, op: Op, operands: Operands, params: Params) -> Tensor:
    shape, order = params["shape"], batch_order(params["order"])
    operands = [level.aligned(x, len(shape)) for x in operands]
    return op(*operands, **{**params, "shape": (level.size, *shape), "order": order})


def _enter_older(level: Samples, op: Op, operands: Operands, params: Params) -> Tensor:
    return op(level.batch_of(operands[0]).transpose(0, 1), operands[1])


def _leave_older(level: Samples, op: Op, operands: Operands, params: Params) -> Tensor:
    return op(level.batch_of(operands[0]), operands[1]).transpose(0, 1)


_SCANS = CUMSUM, CUMPROD, LOGCUMSUMEXP, SHIFT, ARG_RUNNING_EXTREME
_RULES: dict[Any, _Rule] = {
    Pointwise: _pointwise,
    Reduction: _on_dims,
    WideReduction: _on_dims,
    **dict.fromkeys((CONVERT, CAT, STACK, ARG_EXTREME, C2C, R2C, C2R, *_SCANS), _on_dims),
    **dict.fromkeys((CONV, CONV_INPUT), _convolution),
    **dict.fromkeys((UNIFORM, NORMAL, INTEGERS), _draw),
    MATMUL: _matmul,
    INDEX: _index,
    INDEX_PUT: _index_put,
    ENTER: _enter_older,
    LEAVE: _leave_older,
}


def _stacked(samples: Operands) -> Tensor:
    """A batch whose samples keep their memory order."""
    order = samples[0]._layout.order
    batch = STACK(*samples, dim=0, dtype=samples[0]._dtype)
    return batch if order is None else converted(batch, batch._dtype, batch_order(order))


def _loop(level: Samples, op: Op, operands: Operands, params: Params) -> Any:
    if not level.size:
        raise RuntimeError(f"vmap: {op.name} runs sample by sample; pass at least one sample")
    columns = [
        UNBIND.results(level.batch_of(x), dim=0) if level.has(x) else [x] * level.size
        for x in operands
    ]
    results: list[Any] = [op(*[x[n] for x in columns], **params) for n in range(level.size)]
    rows = [x if type(x) is tuple else (x,) for x in results]
    if len({tuple([(x._layout.shape, x._dtype) for x in row]) for row in rows}) > 1:
        raise varying_shape(op)
    batches = tuple(map(_stacked, zip(*rows)))
    return batches if type(results[0]) is tuple else batches[0]


def varying_shape(op: Op) -> RuntimeError:
    return RuntimeError(
        f"vmap: the shape of the result of {op.name} depends on values, so the samples would not "
        "stack; keep the shape, and mask with autobit.where"
    )


def run_on_batch(level: Samples, op: Op, operands: Operands, params: Params) -> Any:
    """The op's result for every sample, along a first dimension."""
    rule = _RULES.get(op) or _RULES.get(type(op))
    result = rule(level, op, operands, params) if rule else None
    return _loop(level, op, operands, params) if result is None else result

"""What an op does under `vmap` if it declares no way to batch: it runs once for each sample."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from autobit.core.levels import Batch, batch_order
from autobit.core.listeners import with_listeners
from autobit.ops.copies.conversion import converted
from autobit.ops.copies.joining import STACK
from autobit.ops.views.splitting import UNBIND

if TYPE_CHECKING:
    from autobit.dispatch import Op, Operands, Params
    from autobit.tensor import Tensor


def varying_shape(op: Op) -> RuntimeError:
    return RuntimeError(
        f"vmap: the shape of the result of {op.name} depends on values, so the samples would not "
        "stack; keep the shape, and mask with autobit.where"
    )


def _stacked(samples: Sequence[Tensor]) -> Tensor:
    """A batch whose samples keep their memory order."""
    order = samples[0]._layout.order
    batch = STACK(*samples, dim=0, dtype=samples[0]._dtype)
    return batch if order is None else converted(batch, batch._dtype, batch_order(order))


def run(level: Batch, op: Op, operands: Operands, params: Params) -> Any:
    return with_listeners("loop", partial(_each_in_turn, level, op, operands, params), op)


def _each_in_turn(level: Batch, op: Op, operands: Operands, params: Params) -> Any:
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

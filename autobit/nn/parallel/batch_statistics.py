"""Batch normalization by the statistics of all the ranks' batches."""

from __future__ import annotations

from typing import Any

from autobit.autograd.function import Function
from autobit.core.grad_mode import no_grad
from autobit.distributed import ProcessGroup, all_reduce, get_world_size, is_initialized
from autobit.ops.copies.joining import cat
from autobit.ops.layers.normalization import batch_norm
from autobit.ops.pointwise.double_precision import doubled
from autobit.tensor import Tensor


class SumOverRanks(Function):
    """Every rank's loss depends on the sum, so the gradients are summed too."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, group: ProcessGroup | None) -> Tensor:
        ctx.group, total = group, values.clone()
        all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return SumOverRanks.apply(grads[0], ctx.group), None


def joint_batch_norm(
    group: ProcessGroup | None,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: Tensor | float,
    eps: float,
) -> Tensor:
    """What `batch_norm` gives for this rank's share of one large batch."""
    if not is_initialized() or get_world_size(group) == 1:
        return batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
    # A batch of no samples has the arguments checked, before any other rank waits for this one.
    batch_norm(input.detach()[:0], running_mean, running_var, weight, bias, True, momentum, eps)
    channels = doubled(input).movedim(1, -1)
    rows = channels.flatten(0, -2)
    sums = SumOverRanks.apply(cat([rows.sum(0), rows.new_full((1,), len(rows))]), group)
    count = sums[-1].detach().real
    if count < 2:
        raise ValueError(
            f"SyncBatchNorm: expected more than 1 value per channel when training, got "
            f"{int(count)} over all ranks; use a larger batch, or eval()"
        )
    mean = sums[:-1] / count
    centred = rows - mean
    squares = SumOverRanks.apply((centred * centred.conj()).real.sum(0), group)
    with no_grad():
        for running, seen in (running_mean, mean), (running_var, squares / (count - 1)):
            if running is not None:
                running.copy_(running + momentum * (seen - running))
    result = centred * (squares / count + eps).rsqrt()
    result = result if weight is None else result * weight
    result = result if bias is None else result + bias
    return result.view(channels.shape).movedim(-1, 1).to(input.dtype).contiguous()

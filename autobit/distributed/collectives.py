"""Calls that every rank makes together. They write their tensors in place, unseen by the tape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import timedelta

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.layout import Shape
from autobit.core.shapes import as_int
from autobit.dispatch import check_writable, mutate
from autobit.distributed.job import group_for
from autobit.distributed.process_group import ProcessGroup, ReduceOp
from autobit.distributed.transfers import ALL_GATHER, ALL_REDUCE, BARRIER, BROADCAST
from autobit.ops.copies.writes import COPY
from autobit.tensor import Tensor

__all__ = [
    "Work",
    "all_gather",
    "all_gather_into_tensor",
    "all_reduce",
    "barrier",
    "broadcast",
    "reduce",
]

_BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)


class Work:
    """What a collective returns with `async_op=True`. The transfer is already complete."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Return True at once."""
        return True

    def is_completed(self) -> bool:
        """Always true."""
        return True


def _finish(writes: Iterable[tuple[Tensor, Tensor]], async_op: bool) -> Work | None:
    for target, result in writes:
        mutate(COPY, target, (result,), {})
    return Work() if async_op else None


def rank_in(op: str, name: str, rank: int, group: ProcessGroup) -> int:
    rank = as_int(op, name, rank)
    if not 0 <= rank < group.size():
        raise ValueError(f"{op}: {name} is {rank}; pass a rank in [0, {group.size()})")
    return rank


def _check_reduction(name: str, tensor: Tensor, op: ReduceOp) -> None:
    check_writable(name, tensor)
    if not isinstance(op, ReduceOp):
        raise TypeError(f"{name}: op is {op!r}; pass a member of ReduceOp")
    if dtypes.is_inexact(tensor.dtype):
        undefined = op in _BITWISE or (tensor.is_complex() and op in (ReduceOp.MIN, ReduceOp.MAX))
    else:
        undefined = op is ReduceOp.AVG
    if undefined:
        raise ValueError(f"{name}: {op} is not defined for {tensor.dtype}; convert the tensor")


def _check_output(op: str, output: Tensor, like: Tensor, shapes: Sequence[Shape]) -> None:
    check_writable(op, output)
    if output.dtype is not like.dtype or output.shape not in shapes:
        raise (RuntimeError if output.dtype is like.dtype else ValueError)(
            f"{op}: an output is {output.dtype} of shape {list(output.shape)}; pass {like.dtype} "
            f"of shape {' or '.join(str(list(shape)) for shape in shapes)}"
        )


def all_reduce(
    tensor: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Replace `tensor` on every rank by the sum over the ranks, or by another `op` of them."""
    group = group_for("all_reduce", group)
    _check_reduction("all_reduce", tensor, op)
    result = ALL_REDUCE(tensor, group=group, intent=("all_reduce",), op=op)
    return _finish([(tensor, result)], async_op)


def reduce(
    tensor: Tensor,
    dst: int,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Like `all_reduce`, but only the tensor of rank `dst` changes."""
    group = group_for("reduce", group)
    dst = rank_in("reduce", "dst", dst, group)
    _check_reduction("reduce", tensor, op)
    result = ALL_REDUCE(tensor, group=group, intent=("reduce", f"the destination {dst}"), op=op)
    return _finish([(tensor, result)] if dst == group.rank() else [], async_op)


def broadcast(
    tensor: Tensor, src: int, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Replace `tensor` on every other rank by that of rank `src`."""
    group = group_for("broadcast", group)
    src = rank_in("broadcast", "src", src, group)
    receives = src != group.rank()
    (check_writable if receives else layout_of)("broadcast", tensor)
    result = BROADCAST(tensor, group=group, intent=("broadcast",), source=src)
    return _finish([(tensor, result)] if receives else [], async_op)


def all_gather(
    tensor_list: Sequence[Tensor],
    tensor: Tensor,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Copy the `tensor` of each rank `n` into `tensor_list[n]`, on every rank."""
    group, shape = group_for("all_gather", group), layout_of("all_gather", tensor).shape
    if not isinstance(tensor_list, (list, tuple)):
        raise TypeError(f"all_gather: tensor_list is a {type(tensor_list).__name__}; pass a list")
    if len(tensor_list) != group.size():
        raise RuntimeError(
            f"all_gather: tensor_list has {len(tensor_list)} tensors; pass {group.size()}, one for "
            "each rank"
        )
    for output in tensor_list:
        _check_output("all_gather", output, tensor, [shape])
    stacked = ALL_GATHER(tensor, group=group, intent=("all_gather",))
    return _finish(zip(tensor_list, stacked.unbind()), async_op)


def all_gather_into_tensor(
    output_tensor: Tensor,
    input_tensor: Tensor,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Fill `output_tensor` with the ranks' inputs, stacked or joined along the first dimension."""
    op = "all_gather_into_tensor"
    group, shape = group_for(op, group), layout_of(op, input_tensor).shape
    joined = [(group.size() * shape[0], *shape[1:])] if shape else []
    _check_output(op, output_tensor, input_tensor, [(group.size(), *shape), *joined])
    stacked = ALL_GATHER(input_tensor, group=group, intent=(op,))
    return _finish([(output_tensor, stacked.view(output_tensor.shape))], async_op)


def barrier(group: ProcessGroup | None = None, async_op: bool = False) -> Work | None:
    """Wait until every rank has called this."""
    BARRIER.results(group=group_for("barrier", group), intent=("barrier",))
    return _finish([], async_op)

"""What an op does on the GPU if it has no kernel there: it goes to the host and back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from autobit.core.base import TensorBase, wrap
from autobit.core.device import CUDA
from autobit.core.layout import memory_of, uploaded

if TYPE_CHECKING:
    from autobit.dispatch import Op
    from autobit.tensor import Tensor

# Of the reports that are open: how often each op has come this way.
tallies: list[Counter[str]] = []


def _twins(op: Op, operands: Sequence[Any]) -> list[Any]:
    """With the same strides and bits. A tensor that is given twice has one."""
    for tally in tallies:
        tally[op.name] += 1
    away: dict[int, Any] = {
        id(x): x for x in operands if isinstance(x, TensorBase) and x._layout.device is CUDA
    }
    twins = {key: wrap(x._array.to_host(), x._bits) for key, x in away.items()}
    return [twins.get(id(x), x) for x in operands]


def results(op: Op, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
    def on_gpu(x: Tensor) -> Tensor:
        return wrap(uploaded(x._array), x._bits)

    found = op.execute(_twins(op, operands), dict(params))
    return tuple(map(on_gpu, found)) if type(found) is tuple else on_gpu(found)


def write(op: Op, target: Any, operands: Sequence[Any], params: Mapping[str, Any]) -> None:
    twin, *others = _twins(op, [target, *operands])
    op.execute_into(twin, others, dict(params))
    target._array.fill_from(memory_of(twin._array))

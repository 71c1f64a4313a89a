"""An interceptor that notes which primitives run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from autobit.core import modes
from autobit.dispatch import Op, Operands, Params
from autobit.tensor import Tensor


class Record:
    """The primitives that ran, those inside fused ops too, and the tensors that Python read."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.reads: list[Tensor] = []

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        self.ops.append(op)
        with recording(self):
            if target is None:
                return op.execute(operands, params)
            return op.execute_into(target, operands, params)

    def observe(self, tensor: Tensor, reason: str) -> None:
        self.reads.append(tensor)


@contextmanager
def recording(record: Record | None = None) -> Iterator[Record]:
    """Note what this thread does to tensors in a block."""
    record = record or Record()
    with modes.interceptors((*modes.current.interceptors, record)):
        yield record

"""The collectives, as rank 1 of 2 sees them. Their transfers by MPI have tests of their own."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit import distributed
from autobit.core.layout import Array
from autobit.distributed.process_group import Intent, ProcessGroup, ReduceOp
from autobit.tensor import Tensor
from autobit.testing.opinfo import (
    ALL,
    BOOL,
    INEXACT,
    INTEGERS,
    REAL,
    Dtypes,
    ErrorInput,
    Function,
    Maker,
    OpInfo,
    Sample,
)
from autobit.testing.tables import calls, refusals


class _Mirror(ProcessGroup):
    """Stands in for MPI with a rank 0 that holds this rank's values in reverse."""

    def __init__(self) -> None:
        self._rank, self._size = 1, 2

    def _agree(self, intent: Intent) -> None:
        """Rank 0 always does what this one does."""

    def _stack(self, array: Array) -> Array:
        return _both(array)

    def _sum(self, array: Array) -> Array:
        return np.asarray(_both(array).sum(0))

    def _broadcast(self, array: Array, source: int) -> Array:
        return np.array(_both(array)[source])


_MIRROR = _Mirror()


def _both(x: Array) -> Array:
    return np.array([np.flip(x), x], order="C")


def _collective(name: str, samples: Any, reference: Function, *dtypes: Any, **more: Any) -> OpInfo:
    """Its result is the first argument, which it writes."""
    collective = getattr(distributed, name)

    def function(written: Any, *args: Any) -> Any:
        collective(written, *args, group=_MIRROR)
        return written

    return OpInfo(
        f"distributed.{name}",
        samples,
        reference,
        *dtypes,
        function=function,
        writes_to=(0,),
        loops_in_vmap=True,
        differentiable=False,
        **more,
        eager_in=ALL,
    )


def _combined(combine: Function, x: Array, *arguments: Any) -> Array:
    return combine(*_both(x))


def _gather_samples(make: Maker) -> Iterator[Sample]:
    for shape in (2, 3), (), (0, 2):
        yield Sample([make(shape), make(shape)], make(shape))


def _gather_errors(make: Maker) -> Iterator[ErrorInput]:
    x = make((2,))
    yield ErrorInput(Sample([make((2,))], x), RuntimeError, "one for each rank")
    yield ErrorInput(Sample([make((2,)), make((3,))], x), RuntimeError, r"shape \[3\]")
    yield ErrorInput(Sample([make((2,)), make((2,)).double()], x), ValueError, "float64")
    yield ErrorInput(Sample(make((2, 2)), x), TypeError, "pass a list")


def _after_barrier(x: Tensor) -> Tensor:
    distributed.barrier(_MIRROR)
    return x.detach().clone()


_REDUCTIONS: list[tuple[ReduceOp, Function, Dtypes]] = [
    (ReduceOp.SUM, np.add, ALL),
    (ReduceOp.AVG, lambda x, y: (x + y) / 2, INEXACT),
    (ReduceOp.PRODUCT, np.multiply, ALL),
    (ReduceOp.MIN, np.minimum, REAL),
    (ReduceOp.MAX, np.maximum, REAL),
    (ReduceOp.BAND, np.bitwise_and, BOOL + INTEGERS),
    (ReduceOp.BOR, np.bitwise_or, BOOL + INTEGERS),
    (ReduceOp.BXOR, np.bitwise_xor, BOOL + INTEGERS),
]

OPINFOS = [
    *(
        _collective(
            "all_reduce",
            calls([(2, 3), op], [(), op], [(0, 2), op]),
            functools.partial(_combined, combine),
            dtypes,
            variant=op.name.lower(),
            range_limits={"largest": "MPI sums in the dtype"} if op is ReduceOp.AVG else {},
        )
        for op, combine, dtypes in _REDUCTIONS
    ),
    _collective(
        "reduce",
        calls([(2, 3), 1], [(3,), 0]),
        lambda x, dst: np.flip(x) + x if dst else x,
        errors=refusals(
            ([(2,), 2], ValueError, r"rank in \[0, 2\)"),
            ([(2,), 0, "sum"], TypeError, "member of ReduceOp"),
            ([(2,), 0, ReduceOp.BOR], ValueError, "not defined for"),
        ),
    ),
    _collective(
        "broadcast",
        calls([(2, 3), 0], [(3,), 1], [(), 0], [(0, 2), 0]),
        lambda x, src: _both(x)[src],
        errors=refusals(([(2,), -1], ValueError, r"rank in \[0, 2\)")),
    ),
    _collective("all_gather", _gather_samples, lambda _, x: list(_both(x)), errors=_gather_errors),
    _collective(
        "all_gather_into_tensor",
        calls([(4, 3), (2, 3)], [(2, 2, 3), (2, 3)], [(2,), ()], tensors=2),
        lambda out, x: _both(x).reshape(out.shape),
        errors=refusals(([(3, 4), (2, 3)], RuntimeError, r"\[2, 2, 3\] or \[4, 3\]"), tensors=2),
    ),
    OpInfo(
        "distributed.barrier",
        calls([(2,)]),
        np.copy,
        function=_after_barrier,
        differentiable=False,
        eager_in=ALL,
    ),
]

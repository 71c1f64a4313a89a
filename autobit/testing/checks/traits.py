"""Checks that what the primitives under an op declare of themselves is true."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layouts_of, wrap
from autobit.core.layout import Array
from autobit.dispatch import Op, Operands, Params, ViewOp
from autobit.tensor import Tensor
from autobit.testing.checks.backward import Forward, gradient_dtypes, variables_of
from autobit.testing.checks.calls import blaming, call, require, tensors_in
from autobit.testing.comparison import difference
from autobit.testing.opinfo import OpInfo
from autobit.testing.recording import Record, recording
from autobit.testing.samples import Maker, shown

_Call = tuple[Op, Operands, Params]


class _Calls(Record):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_Call] = []
        self.failed: list[_Call] = []

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        self.calls.append((op, operands, dict(params)))
        try:
            return super().execute(op, operands, params, target)
        except Exception:
            self.failed.append((op, operands, params))
            raise


def _is_double(x: Any) -> bool:
    return isinstance(x, Tensor) and x.dtype in (dtypes.float64, dtypes.complex128)


def _linear_in(op: Op, operands: Operands) -> Iterator[Sequence[int]]:
    """Each set of places in which the op says that it is linear."""
    places = range(1 if op.linear == "first" else len(operands))
    yield from [places] if op.linear == "jointly" else ([n] for n in places)


def _check_superposition(op: Op, operands: Operands, params: Params, places: Sequence[int]) -> None:
    def result(values: Sequence[Array]) -> Array:
        given = dict(zip(places, (wrap(np.asarray(x)) for x in values)))
        return shown(op(*[given.get(n, x) for n, x in enumerate(operands)], **params))

    us, vs = (
        [shown(Maker(operands[n].dtype, seed + n)(operands[n].shape)) for n in places]
        for seed in (200, 300)
    )
    # Real weights, since an op such as `irfft` is linear over the reals alone.
    mixed = result([2 * u - 3 * v for u, v in zip(us, vs)])
    if dtypes.is_inexact(dtypes.FROM_NUMPY[mixed.dtype]):
        atol = np.sqrt(np.finfo(mixed.dtype).eps) * np.abs(mixed).max(initial=1)
        problem = difference(mixed, np.asarray(2 * result(us) - 3 * result(vs)), 0, atol)
        require(not problem, f"{op.name} is not linear in the operands {list(places)}: {problem}")


def check_linearity(info: OpInfo, most: int | None = 2) -> None:
    """Each primitive of the forward and the backward pass is as linear as it declares."""
    for dtype in gradient_dtypes(info):
        samples = [x for x in info.samples_in(dtype, most) if x.is_smooth and variables_of(x)]
        for sample in samples:
            with blaming(sample):
                with recording(record := _Calls()):
                    Forward(info, sample).gradients()
                # A view only shows elements, and the last call of any other op stands for all.
                latest = {x[0]: x for x in record.calls if not isinstance(x[0], ViewOp)}
                for op, operands, params in latest.values():
                    for places in _linear_in(op, operands) if op.linear else ():
                        if all(_is_double(operands[n]) for n in places):
                            _check_superposition(op, operands, params, places)


def _shape_rule_accepts(op: Op, operands: Operands, params: Params) -> bool:
    with suppress(Exception):
        return op.shape is not None and op.shape(*layouts_of(operands), **params) is not None
    return False


def check_can_fail(info: OpInfo) -> None:
    """A primitive that says it cannot fail on values raises only where its shape rule does."""
    assert info.errors is not None
    dtype = dtypes.float32 if dtypes.float32 in info.dtypes else info.dtypes[-1]
    for sample, kind, _ in info.errors(Maker(dtype)):
        with recording(record := _Calls()), suppress(kind):
            call(info, sample)
        for op, operands, params in record.failed:
            with blaming(sample):
                require(
                    op.can_fail
                    or not (tensors_in(operands) and _shape_rule_accepts(op, operands, params)),
                    f"{op.name} declares can_fail=False, but raises on these values",
                )

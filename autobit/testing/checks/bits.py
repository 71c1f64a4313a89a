"""Checks of the bits' contract: the values that come out, and the memory that they lie in."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from autobit.bits import BitPolicy
from autobit.tensor import Tensor
from autobit.testing.checks.calls import (
    blaming,
    call,
    compare,
    outcome,
    require,
    tensors_in,
    typical_dtypes,
    typical_samples,
    unchanged,
    written,
)
from autobit.testing.checks.disguises import plain_and_bit_views
from autobit.testing.opinfo import OpInfo
from autobit.testing.recording import recording
from autobit.testing.samples import Sample


def check_bit_views(info: OpInfo) -> None:
    """Neg views, conj views and both give what their materialised values give."""
    for sample in typical_samples(info):
        plain, *bit_views = plain_and_bit_views(info, sample)
        with blaming(plain):
            expected = outcome(info, plain)
        for disguised in bit_views:
            with blaming(disguised):
                compare(info, outcome(info, disguised), expected)


def _plain_and_flagged(info: OpInfo) -> Iterator[Sample]:
    """Each sample in the widest typical dtype, without bits and with all of them."""
    for sample in info.samples_in(typical_dtypes(info)[-1]):
        plain, *bit_views = plain_and_bit_views(info, sample)
        yield from (plain, *bit_views[-1:])


def check_memory(info: OpInfo) -> None:
    """A result is a true view or new memory, and only the arguments in `writes_to` change."""
    for sample in _plain_and_flagged(info):
        targets = {id(x): x._bits for x in written(info, sample)}
        with blaming(sample):
            with unchanged(x for x in sample.tensors if id(x) not in targets):
                results = tensors_in(call(info, sample))
            for target in written(info, sample):
                require(target._bits == targets[id(target)], "the target lost or gained a bit")
            for result in results:
                if id(result) not in targets:
                    _check_result(info, result, sample.tensors)


def _check_result(info: OpInfo, result: Tensor, inputs: list[Tensor]) -> None:
    if any(result._storage is x._storage for x in inputs):
        may_view = info.view != "never" or not info.is_builtin
        require(may_view, "the result is a view of an input; copy it, or declare view=")
        return
    require(info.view != "always", "the result is not a view of an input")
    if info.is_builtin:
        require(not result._bits, "a result on new memory has a bit")
        require(not result._layout.overlaps_itself(), "the result overlaps itself")
    shared = any(np.may_share_memory(result._array, x._array) for x in inputs)
    require(not shared, "the result shares memory with an input, but not its version counter")


def check_falls_through(info: OpInfo) -> None:
    """A view op runs only primitives that touch no data."""
    for sample in _plain_and_flagged(info):
        with blaming(sample):
            with recording() as record:
                call(info, sample)
            busy = {op.name for op in record.ops if op.bits is not BitPolicy.FALL_THROUGH}
            require(not busy, f"{info} should only make views, but ran {sorted(busy)}")
            read = any(x is sample.args[0] for x in record.reads)
            require(not read, f"{info} read the values of its input")

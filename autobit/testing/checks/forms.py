"""Checks that the method, in-place and `out=` forms agree with the function, through any bits."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from autobit.bits import BOTH
from autobit.core.base import wrap
from autobit.core.promotion import can_cast
from autobit.tensor import Tensor
from autobit.testing.checks.calls import (
    arrays_in,
    blaming,
    call,
    cast,
    compare,
    outcome,
    refused,
    require,
    tensors_in,
    typical_samples,
    unchanged,
)
from autobit.testing.checks.disguises import plain_and_bit_views, twin, with_gaps
from autobit.testing.opinfo import Function, OpInfo, look_up
from autobit.testing.samples import Sample, shown


def other_names(info: OpInfo) -> dict[str, Function | None]:
    """The aliases, and the method unless it is the function itself."""
    forms = {alias: look_up(alias) for alias in info.aliases}
    if info.method and info.method is not info.op:
        forms["the method"] = info.method
    return forms


def check_other_names(info: OpInfo) -> None:
    """The method and the aliases give what the function gives."""
    for name, form in other_names(info).items():
        require(form, f"{info}: there is no {name}")
        for sample in typical_samples(info) if form is not info.op else ():
            if form is not info.method or target_of(sample) is not None:
                with blaming(sample, f"through {name}"):
                    expected = outcome(info, sample.map(twin))
                    compare(info, outcome(info, sample.map(twin), form), expected)


def target_of(sample: Sample) -> Tensor | None:
    """The first argument, if it is a tensor."""
    return sample.args[0] if sample.args and isinstance(sample.args[0], Tensor) else None


def in_place_samples(info: OpInfo, samples: Iterable[Sample]) -> Iterator[tuple[Sample, Tensor]]:
    """The samples that have something to write to, each with its out-of-place result."""
    for sample in samples:
        target = target_of(sample)
        if target is not None and not target._layout.overlaps_itself():
            with blaming(sample):
                result = call(info, sample.map(twin))
            # Whether a real result may be written to its complex input is up to each op.
            if isinstance(result, Tensor) and result.is_complex() >= target.is_complex():
                yield sample, result


def fits(info: OpInfo, result: Tensor, target: Tensor) -> bool:
    """Whether the in-place form can leave `result` in `target`."""
    same_shape = result.shape == target.shape or info.view == "always"
    return same_shape and can_cast(result.dtype, target.dtype)


def check_in_place(info: OpInfo) -> None:
    """The target shows the result and keeps its bits; if the result does not fit, it is refused."""
    for sample, result in in_place_samples(info, typical_samples(info)):
        if not fits(info, result, sample.args[0]):
            with blaming(sample, "in place"), refused(RuntimeError, sample.tensors):
                call(info, sample, info.in_place)
            continue
        expected = cast(shown(result), sample.args[0]._layout.dtype)
        strided = [] if info.needs_strides or info.random else [sample.map(with_gaps)]
        for disguised in *plain_and_bit_views(info, sample), *strided:
            target, *others = disguised.tensors
            bits, storage = target._bits, target._storage
            with blaming(disguised, "in place"), unchanged(others):
                require(call(info, disguised, info.in_place) is target, "it must return its target")
                require(target._bits == bits, "the target lost or gained a bit")
                require(target._storage is storage, "the target moved to other memory")
                require(target._version or info.view != "never", "the version did not move")
                compare(info, [shown(target)], [expected])


def check_out(info: OpInfo) -> None:
    """`out` shows the result, whether it is plain, strided, a bit view, empty, or the input."""
    for sample in typical_samples(info):
        with blaming(sample):
            result = call(info, sample.map(twin))
        expected, results = arrays_in(result), tensors_in(result)
        stale = [wrap(np.full(x.shape, 3, x._layout.dtype)) for x in results]
        for kind, targets in {
            "plain": stale,
            "strided": [with_gaps(x) for x in stale],
            "a bit view with gaps": [twin(with_gaps(x), BOTH) for x in stale],
            "empty": [wrap(np.empty(0, x._layout.dtype)) for x in results],
        }.items():
            if kind == "empty" and not info.is_builtin:
                continue
            bits, given = [x._bits for x in targets], sample.map(twin)
            with blaming(sample, f"where out is {kind}"):
                _call_with_out(info, given, result, targets)
                require([x._bits for x in targets] == bits, "out lost or gained a bit")
                compare(info, arrays_in(targets), expected)
        for given in itertools.islice(plain_and_bit_views(info, sample), 2):
            if _can_hold(target := target_of(given), result):
                with blaming(given, "where out is the input"):
                    compare(info, arrays_in(call(info, given, out=target)), expected)


def _call_with_out(info: OpInfo, sample: Sample, like: Any, targets: list[Tensor]) -> None:
    out = targets[0] if isinstance(like, Tensor) else tuple(targets)
    returned = tensors_in(call(info, sample, out=out))
    require(list(map(id, returned)) == list(map(id, targets)), "it must return out")


def _can_hold(target: Tensor | None, result: Any) -> bool:
    return (
        target is not None
        and isinstance(result, Tensor)
        and (target.shape, target.dtype) == (result.shape, result.dtype)
        and not target._layout.overlaps_itself()
    )

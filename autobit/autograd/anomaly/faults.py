"""Telling a new NaN or infinity from one that was handed in, and describing it."""

from __future__ import annotations

import cmath
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.autograd.anomaly.sites import Call, Site
from autobit.bits import apply_bits
from autobit.core.base import TensorBase
from autobit.core.device import META
from autobit.core.gpu import on_host
from autobit.core.layout import Array, Shape
from autobit.core.listeners import tensors_in
from autobit.core.shapes import broadcasts_to
from autobit.dispatch import OPS, Op
from autobit.tape.custom import FunctionNode
from autobit.tape.nodes import Node
from autobit.tape.op_nodes import OpNode

Inputs = Sequence[tuple[str, Any]]
_MOST_INPUTS = 6


def is_inexact(value: Any) -> bool:
    """Whether it is a tensor that can hold a NaN. One on the meta device holds nothing."""
    return (
        isinstance(value, TensorBase)
        and value._layout.kind in "fc"
        and value._layout.device is not META
    )


def is_bad(value: Any) -> bool:
    """Whether a tensor or a number has a NaN or an infinity. The bits change neither."""
    if isinstance(value, (float, complex, np.inexact)):
        return not cmath.isfinite(value)
    return is_inexact(value) and not np.isfinite(stored(value)).all()


def stored(value: Any) -> Any:
    return on_host(value._array) if isinstance(value, TensorBase) else value


def has_nan(value: Any) -> bool:
    return is_bad(value) and bool(np.isnan(stored(value)).any())


def is_elementwise(op: Any) -> bool:
    return isinstance(op, Op) and op.elementwise


def named(op: Any, operands: Sequence[Any]) -> Inputs:
    names = getattr(op, "operands", ())
    if len(names) != len(operands) or any(name.startswith("*") for name in names):
        names = [f"argument {n}" for n in range(len(operands))]
    return list(zip(names, operands))


def first(mask: Array) -> Shape:
    return tuple([int(n) for n in np.unravel_index(int(np.argmax(mask)), mask.shape)])


def new_bad_elements(result: TensorBase, given: Sequence[Any], elementwise: bool) -> Array | None:
    """Where a result has a NaN that came from no NaN, or an infinity from finite values."""
    nan, inf = np.isnan(stored(result)), np.isinf(stored(result))
    inf &= ~nan
    for value in filter(is_bad, given):
        values = stored(value)
        if elementwise:
            nan, inf = nan & ~np.isnan(values), inf & np.isfinite(values)
        else:
            nan, inf = nan & (not has_nan(value)), inf & False
    return np.asarray(nan | inf) if nan.any() or inf.any() else None


def all_like(given: Any, result: TensorBase) -> bool:
    """Whether a Function looks elementwise."""
    return all(x._layout.shape == result._layout.shape for x in tensors_in(given))


def element_of(tensor: TensorBase, shape: Shape, index: Shape) -> Any:
    return apply_bits(np.broadcast_to(stored(tensor), shape)[index], tensor._bits)


def _summary(tensor: TensorBase) -> str:
    values = np.asarray(apply_bits(stored(tensor), tensor._bits))
    text = f"of shape {list(values.shape)}"
    if is_bad(tensor):
        index = first(~np.isfinite(values))
        return f"{text} has {values[index]!s} at {list(index)}"
    if not values.size:
        return f"{text} is empty"
    if values.dtype.kind == "c":
        return f"{text} has magnitudes from {abs(values).min()!s} to {abs(values).max()!s}"
    return f"{text} lies in [{values.min()!s}, {values.max()!s}]"


def _input(name: str, value: Any, shape: Shape, index: Shape, elementwise: bool) -> str:
    if not isinstance(value, TensorBase):
        return f"{name} = {value}"
    if not value._layout.ndim or (elementwise and broadcasts_to(value._layout.shape, shape)):
        return f"{name} = {element_of(value, shape, index)!s}"
    return f"{name} {_summary(value)}"


def details(result: TensorBase, mask: Array, inputs: Inputs, elementwise: bool) -> str:
    """The lines of an error that give the first element of `mask`, and what it was made from."""
    shape, index = result._layout.shape, first(mask)
    worth_showing = [x for x in inputs if isinstance(x[1], (TensorBase, int, float, complex))]
    worth_showing.sort(key=lambda x: len(inputs) > _MOST_INPUTS and not is_bad(x[1]))
    listed = [_input(*x, shape, index, elementwise) for x in worth_showing[:_MOST_INPUTS]]
    return (
        f"  element: {list(index)} is {element_of(result, shape, index)!s} "
        f"({np.count_nonzero(mask)} of {mask.size} in {result._dtype} of shape {list(shape)})\n"
        f"  inputs: {'; '.join(listed)}"
    )


def kind_at(result: TensorBase, mask: Array) -> str:
    return "nan" if np.isnan(stored(result)[first(mask)]) else "inf"


def is_nan_from_inf(mask: Array, given: Sequence[Any], elementwise: bool) -> bool:
    """Whether the new bad elements are all owed to infinite operands, as in `0 * inf`."""
    for value in filter(is_bad, given):
        mask = mask & np.isfinite(stored(value)) if elementwise else mask & False
    return not mask.any()


class Fault:
    """A NaN or an infinity at its birth. `sequel` tells of an infinity that then became NaN."""

    def __init__(self, kind: str, report: str, *, in_gradient: bool) -> None:
        self.kind, self.report, self.in_gradient = kind, report, in_gradient
        self.sequel = self.advice = ""
        self.may_be_a_mask = False  # as the -inf of `log(0)` often is

    def became_nan_in(self, site: Site) -> None:
        self.may_be_a_mask = False
        self.sequel = self.sequel or f"\n  then: {site} turned it into nan"

    def __str__(self) -> str:
        return self.report + self.sequel + self.advice


def forward_fault(site: Site, result: Any, mask: Array, inputs: Inputs, elementwise: bool) -> Fault:
    kind = kind_at(result, mask)
    who = f"summing or casting gradients ({site})" if site.by_engine else site
    report = f"{who} returned {kind} values\n{details(result, mask, inputs, elementwise)}"
    fault = Fault(kind, report, in_gradient=site.within is not None)
    fault.may_be_a_mask = bool(element_of(result, mask.shape, first(mask)) == -np.inf)
    return fault


class Unpicked(NamedTuple):
    """The elements of a branch that a `where` left out, as long as their places are known."""

    site: Site
    mask: Array | None

    def covers(self, shape: Shape, index: Shape) -> bool:
        mask = self.mask
        return mask is None or mask.shape != shape or bool(mask[index])


def advice_for(grads: Any, mask: Array | None, unpicked: Unpicked | None) -> str:
    """What to do about a NaN gradient that is zero times an infinite or undefined slope.

    `mask` has the NaNs, if each comes from the incoming gradient in the same place.
    """
    given = tensors_in(grads)
    if mask is not None and [x._layout.shape for x in given] == [mask.shape]:
        is_zero = stored(given[0])[first(mask)] == 0
        unpicked = unpicked if unpicked and unpicked.covers(mask.shape, first(mask)) else None
    else:
        is_zero = unpicked is not None and any((stored(x) == 0).any() for x in given)
    if not is_zero:
        return ""
    cause = "a later op discards it"
    if unpicked:
        cause = f"it is in the branch that {unpicked.site} did not pick"
    return (
        f"\n  cause: {cause}; its gradient of 0 times a slope of inf or nan is nan"
        "\n  remedy: mask the input as well, as in where(mask, f(where(mask, x, 1.0)), 0.0)"
    )


def backward_fault(
    node: Node,
    call: Call | None,
    grads: Any,
    result: TensorBase,
    inputs: Inputs,
    unpicked: Unpicked | None,
    earlier: Fault | None,
) -> Fault:
    """A bad gradient from a node. `earlier` is the fault of a forward value that it used."""
    mask = np.asarray(~np.isfinite(stored(result)))
    if np.isnan(stored(result)).any():
        mask = np.asarray(np.isnan(stored(result)))
    kind, given = kind_at(result, mask), tensors_in(grads)
    op = call.op if call else OPS.get(node.derivative.op) if isinstance(node, OpNode) else None
    elementwise = is_elementwise(op) or (isinstance(node, FunctionNode) and all_like(given, result))
    who = f"the backward of {call.site}" if call else node.name()
    listed = [*inputs, *[("incoming gradient", x) for x in given]]
    report = f"{who} returned {kind} values\n{details(result, mask, listed, elementwise)}"
    if earlier:
        report = f"{earlier}\nA later op masked it, but {report}"
    if kind == "nan":
        report += advice_for(grads, mask if elementwise else None, unpicked)
    if not earlier and any(has_nan(x) for _, x in listed):
        report += "\n  note: an input held nan that no op in anomaly mode made; check the data"
    if not call:
        report += "\n  note: run the forward pass in anomaly mode too, to learn its line"
    return Fault(kind, report, in_gradient=True)

"""The ops that repeat a body: a scan of two kinds of body, and attention by blocks."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.nn.functional import blocked_attention
from autobit.ops.loops.scan import scan
from autobit.tensor import Tensor
from autobit.testing.opinfo import ErrorInput, Maker, OpInfo, Sample
from autobit.testing.registry.layers import attention_reference

_WIDE = dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128


def _step(state: Any, x: Any, weight: Any) -> tuple[Any, Any]:
    new = (state @ weight.conj()) * 0.25 + x * (1 + state * 0.125)
    return new, new[0] * state[-1]


def _step_with_lookup(state: Any, index: Any, table: Any) -> tuple[Any, Any]:
    new = state * 0.5 + table[index]
    return new, new[0] * state[-1]


_step_with_lookup.can_fail = True  # type: ignore[attr-defined]


def _scanning(body: Any, samples: Any, **more: Any) -> OpInfo:
    def function(first: Tensor, xs: Tensor, constant: Tensor, reverse: bool = False) -> Any:
        kind = first._layout.shape[1:], first._dtype
        (last,), (outputs,) = scan(body, [first], [xs], [constant], [kind], reverse=reverse)
        return last, outputs

    def reference(state: Any, xs: Any, constant: Any, reverse: bool = False) -> Any:
        outputs = []
        for x in xs[::-1] if reverse else xs:
            state, y = body(state, x, constant)
            outputs.append(y)
        return state, np.stack(outputs[::-1] if reverse else outputs)

    limits = {"": "it is a polynomial of a high degree"}
    return OpInfo("scan", samples, reference, _WIDE, function=function, range_limits=limits, **more)


def _samples(make: Maker) -> Iterator[Sample]:
    def small(*shape: int) -> Tensor:
        return make(shape, low=-1, high=1)

    yield Sample(small(2, 2), small(5, 2, 2), small(2, 2))
    yield Sample(small(1, 2), small(6, 1), small(2, 2), reverse=True)


def _lookup_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 2)), make.index((5, 2), 3), make((3, 2)))


def _lookup_errors(make: Maker) -> Iterator[ErrorInput]:
    indices = make.of([[0], [1], [3], [0], [1]], dtype=dtypes.int64)
    yield ErrorInput(Sample(make((1, 2)), indices, make((3, 2))), IndexError, "out of bounds")


def _attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, is_causal: bool = False
) -> Tensor:
    return blocked_attention.attend(query, key, value, mask, 0.5, is_causal)


def _attention_samples(make: Maker) -> Iterator[Sample]:
    def operands(*batch: int) -> tuple[Tensor, ...]:
        return make((*batch, 2, 2)), make((*batch, 3, 2)), make((*batch, 3, 1))

    yield Sample(*operands(2), make((2, 3), constant=True), is_causal=True)
    yield Sample(*operands(), make.of([[1, 0, 1], [0, 0, 0]], dtype=dtypes.bool))
    yield Sample(*operands(1, 2))


OPINFOS = [
    _scanning(_step, _samples),
    _scanning(_step_with_lookup, _lookup_samples, variant="lookup", errors=_lookup_errors),
    OpInfo(
        "nn.functional.scaled_dot_product_attention",
        _attention_samples,
        functools.partial(attention_reference, scale=0.5),
        _WIDE[:2],
        variant="blocks",
        function=_attend,
        loops_in_vmap=True,
        range_limits=dict.fromkeys(("float32 huge", "float32 largest"), "the scores must fit"),
    ),
]

"""Matrix products."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array, Shape
from autobit.testing.opinfo import NUMERIC, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.tables import calls, refusals

# The product is rounded to float16 before it is added.
_ADDED = {dtypes.float16: (2e-3, 1e-2), dtypes.bfloat16: (1.6e-2, 8e-2)}


def _product_errors(left: Shape, right: Shape, misfit: Shape) -> Callable[..., Iterator[Any]]:
    def errors(make: Maker) -> Iterator[ErrorInput]:
        yield ErrorInput(Sample(make(left), make(misfit)), match="cannot be multiplied")
        yield ErrorInput(Sample(make(()), make(right)), match="cannot be multiplied")
        yield ErrorInput(Sample(make(left), make(right, dtype=dtypes.float64)), match="same dtype")
        yield ErrorInput(Sample(make.mask(left), make.mask(right)), match="bool")
        yield ErrorInput(Sample(make(left), [1.0]), TypeError, "expected a tensor")

    return errors


def _product(name: str, reference: Any, misfit: Shape, *pairs: tuple[Shape, Shape]) -> OpInfo:
    errors = _product_errors(*pairs[0], misfit)
    return OpInfo(name, calls(*pairs, tensors=2), reference, NUMERIC, errors=errors)


def _added(name: str, left: Shape, right: Shape, result: Shape) -> OpInfo:
    def samples(make: Maker) -> Iterator[Sample]:
        beta, alpha = (0.5j, -2.0) if make.dtype.is_complex else (2, 3)
        yield Sample(make(result), make(left), make(right), beta=beta, alpha=alpha)
        yield Sample(make(result[-1:]), make(left), make(right))
        if dtypes.is_inexact(make.dtype):
            spoilt = make.of(np.full(result, np.nan))
            yield Sample(spoilt, make(left), make(right), beta=0).values_only()

    def reference(x: Array, a: Array, b: Array, beta: Any = 1, alpha: Any = 1) -> Array:
        return (beta * x if beta else 0) + alpha * (a @ b)

    errors = refusals(([(7,), left, right], RuntimeError, "broadcast"), tensors=3)
    return OpInfo(name, samples, reference, NUMERIC, errors=errors, tolerances=_ADDED)


OPINFOS = [
    _product(
        "matmul",
        np.matmul,
        (2, 4),
        ((2, 1, 2, 3), (2, 3, 4)),
        ((2, 2, 3), (3, 5)),
        ((3,), (2, 3, 2)),
        ((4, 3), (3,)),
        ((3,), (3,)),
        ((2, 0), (0, 3)),
        ((0, 2, 3), (3, 2)),
    ),
    _product("mm", np.matmul, (4, 2), ((2, 3), (3, 4)), ((5, 1), (1, 3)), ((0, 2), (2, 3))),
    _product("bmm", np.matmul, (1, 3, 4), ((2, 2, 3), (2, 3, 4)), ((0, 1, 2), (0, 2, 1))),
    _product("mv", np.matmul, (2,), ((4, 3), (3,)), ((2, 0), (0,))),
    _product("dot", np.dot, (2,), ((3,), (3,)), ((0,), (0,))),
    _product("vdot", np.vdot, (2,), ((3,), (3,)), ((1,), (1,))),
    OpInfo("__matmul__", calls([(2, 3), (3, 2)], tensors=2), np.matmul, NUMERIC),
    OpInfo("__rmatmul__", calls([(3, 2), (4, 3)], tensors=2), lambda a, b: b @ a, NUMERIC),
    OpInfo(
        "outer",
        calls([3, 2], [0, 2], tensors=2),
        np.outer,
        aliases=("ger",),
        errors=refusals(([(2, 2), 2], RuntimeError, "two vectors"), tensors=2),
    ),
    _added("addmm", (2, 3), (3, 4), (2, 4)),
    _added("addmv", (2, 3), (3,), (2,)),
    _added("baddbmm", (2, 2, 3), (2, 3, 2), (2, 2, 2)),
]

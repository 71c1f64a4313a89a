"""What the checks share: choosing samples, calling an op, and comparing what came of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import autobit
from autobit.core import dtypes
from autobit.core.base import stored_values
from autobit.core.layout import Array, Layout
from autobit.core.trees import leaves_of
from autobit.tensor import Tensor
from autobit.testing.comparison import difference
from autobit.testing.opinfo import Function, OpInfo
from autobit.testing.samples import Sample, shown

# (rtol, atol) by the dtype of one component.
_TOLERANCES = {
    dtypes.float16: (2e-3, 2e-3),
    dtypes.bfloat16: (1.6e-2, 1.6e-2),
    dtypes.float32: (4e-6, 1e-5),
    dtypes.float64: (1e-10, 1e-11),
}
# For each kind, the first of these that an op takes gets all of its samples.
_TYPICAL = (
    (dtypes.bool,),
    (dtypes.int8, dtypes.int64),
    (dtypes.float32, dtypes.float64),
    (dtypes.complex64, dtypes.complex128),
)


def typical_dtypes(info: OpInfo) -> list[dtypes.dtype]:
    """One dtype of each kind that the op takes."""
    choices = ([dtype for dtype in kind if dtype in info.dtypes] for kind in _TYPICAL)
    return [taken[0] for taken in choices if taken] or list(info.dtypes)


def typical_samples(info: OpInfo) -> Iterator[Sample]:
    """All samples in the typical dtypes, and the first in each other dtype."""
    typical = typical_dtypes(info)
    for dtype in info.dtypes:
        yield from info.samples_in(dtype, None if dtype in typical else 1)


def outline(sample: Sample) -> tuple[Any, ...]:
    """All of a sample but the values in its tensors."""
    return repr(sample), [Layout.of(x._array) for x in sample.tensors]


@contextmanager
def blaming(sample: Sample, circumstances: str = "") -> Iterator[None]:
    """Add the sample to whatever is raised."""
    try:
        yield
    except Exception as error:
        error.add_note(f"on {sample} {circumstances}".strip())
        raise


def require(condition: object, problem: str) -> None:
    """`assert`, which `python -O` cannot remove."""
    if not condition:
        raise AssertionError(problem)


def call(info: OpInfo, sample: Sample, form: Function | None = None, **more: Any) -> Any:
    if info.random:
        autobit.manual_seed(0)
    return (form or info.op)(*sample.args, **sample.kwargs, **more)


def written(info: OpInfo, sample: Sample) -> list[Tensor]:
    """The tensors of a sample that the op may change."""
    given: dict[Any, Any] = {**dict(enumerate(sample.args)), **sample.kwargs}
    return tensors_in([given.get(place) for place in info.writes_to])


def tensors_in(nested: Any) -> list[Tensor]:
    return [x for x in leaves_of(nested) if isinstance(x, Tensor)]


def arrays_in(nested: Any) -> list[Array]:
    """A copy of each tensor and number."""
    found = (x for x in leaves_of(nested) if x is not None)
    return [shown(x) if isinstance(x, Tensor) else np.array(x) for x in found]


def outcome(info: OpInfo, sample: Sample, form: Function | None = None) -> list[Array]:
    """The results of a call, and then the arguments that it may have changed."""
    return arrays_in([call(info, sample, form), written(info, sample)])


def cast(array: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(all="ignore"):
        return array.astype(dtype)


def compare(info: OpInfo, actual: Sequence[Array], expected: Sequence[Array]) -> None:
    """Require the same shapes and dtypes, and values within the op's tolerance."""
    require(len(actual) == len(expected), f"{len(actual)} results should be {len(expected)}")
    for position, (got, wanted) in enumerate(zip(actual, expected)):
        if problem := _disagreement(info, got, wanted):
            raise AssertionError(f"{info}: result {position}: {problem}")


def _disagreement(info: OpInfo, got: Array, wanted: Array) -> str | None:
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return f"{got.dtype}{list(got.shape)} should be {wanted.dtype}{list(wanted.shape)}"
    if info.uninitialized or got.tobytes() == wanted.tobytes():
        return None
    dtype = dtypes.FROM_NUMPY[got.dtype]
    tolerance = info.tolerances.get(dtype) or _TOLERANCES.get(dtype.to_real(), (0, 0))
    if problem := difference(got, wanted, *tolerance):
        return problem
    if info.signed_zeros:
        for ours, theirs in (got.real, wanted.real), (got.imag, wanted.imag):
            if np.any((ours == 0) & (theirs == 0) & (np.signbit(ours) != np.signbit(theirs))):
                return f"the sign of a zero in {got} should be as in {wanted}"
    return None


@contextmanager
def unchanged(tensors: Iterable[Tensor]) -> Iterator[None]:
    """Require that a block leaves the memory, layout, bits and version of these tensors alone."""

    def state(x: Tensor) -> tuple[Any, ...]:
        memory = stored_values(x, "unchanged").tobytes()
        return memory, x.shape, x._layout.strides, x.dtype, x._bits, x._version

    before = [(x, state(x)) for x in tensors]
    yield
    require(all(state(x) == old for x, old in before), "an argument was changed")


@contextmanager
def refused(kind: type[Exception], tensors: Iterable[Tensor]) -> Iterator[list[Exception]]:
    """Require that a block raises `kind` and changes no tensor. The list receives the error."""
    caught: list[Exception] = []
    with unchanged(tensors):
        try:
            yield caught
        except kind as error:
            caught.append(error)
    require(caught, f"{kind.__name__} was not raised")

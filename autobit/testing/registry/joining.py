"""Several tensors joined into one, or brought to a common shape."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from autobit.core.layout import Array
from autobit.core.promotion import WIDE_UNSIGNED
from autobit.tensor import Tensor
from autobit.testing.opinfo import ErrorInput, Maker, OpInfo, Sample


def _weakest(make: Maker, shape: tuple[int, ...]) -> Tensor:
    """Bools, for a dtype that promotion lets them meet."""
    return make(shape) if make.dtype in WIDE_UNSIGNED else make.mask(shape)


def _cat_samples(make: Maker) -> Iterator[Sample]:
    twice = make((2, 1))
    yield Sample([twice, make((2, 3)), make((2, 0)), twice], -1)
    yield Sample((make(2),))
    yield Sample([make(0), make((2, 2)), _weakest(make, (2, 1))], dim=1)


def _cat(parts: list[Array], dim: int = 0) -> Array:
    return np.concatenate([part for part in parts if part.shape != (0,)], dim)


def _cat_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample([]), ValueError, "non-empty")
    yield ErrorInput(Sample(make((2, 2))), TypeError, "list or a tuple")
    yield ErrorInput(Sample([make(2), 1.0]), TypeError, "expected a tensor")
    yield ErrorInput(Sample([make(2), make(())]), RuntimeError, "zero-dimensional")
    yield ErrorInput(Sample([make((2, 2)), make((2, 3))]), RuntimeError, "must match except")
    yield ErrorInput(Sample([make((2, 2)), make(2)], 1), RuntimeError, "must match except")
    yield ErrorInput(Sample([make(2)], 1), IndexError, "out of range")


def _stack_samples(make: Maker) -> Iterator[Sample]:
    yield Sample([make((2, 3)), make((2, 3))], -2)
    yield Sample([make(()), make(()), _weakest(make, ())], 0)
    yield Sample([make(0)], 1)


def _stack_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample([]), RuntimeError, "non-empty")
    yield ErrorInput(Sample([make(2), make(3)]), RuntimeError, "equal size")


def _pair_samples(make: Maker) -> Iterator[Sample]:
    for shape in (2,), (2, 1, 2), ():
        yield Sample([make(shape), make(shape)])


def _rank_samples(make: Maker) -> Iterator[Sample]:
    for shape in (), (2,), (2, 3), (1, 2, 1, 2):
        yield Sample(make(shape))


OPINFOS = [
    OpInfo("cat", _cat_samples, _cat, errors=_cat_errors, aliases=("concat", "concatenate")),
    OpInfo("stack", _stack_samples, np.stack, errors=_stack_errors),
    OpInfo("hstack", _pair_samples, np.hstack),
    OpInfo("vstack", _pair_samples, np.vstack, aliases=("row_stack",)),
    OpInfo("dstack", _pair_samples, np.dstack),
    OpInfo("column_stack", _pair_samples, np.column_stack),
    OpInfo("atleast_1d", _rank_samples, np.atleast_1d, view="always"),
    OpInfo("atleast_2d", _rank_samples, np.atleast_2d, view="always"),
    OpInfo("atleast_3d", _rank_samples, np.atleast_3d, view="always"),
    OpInfo(
        "broadcast_tensors",
        lambda make: [Sample(make((2, 1)), make(3), make(()))],
        np.broadcast_arrays,
        view="maybe",
        errors=lambda make: [ErrorInput(Sample(make(2), make(3)), RuntimeError, "broadcast")],
    ),
    OpInfo(
        "meshgrid",
        lambda make: [Sample(make(2), make(3), make(()), indexing=order) for order in ("xy", "ij")],
        np.meshgrid,
        view="maybe",
        errors=lambda make: [ErrorInput(Sample(make((2, 2))), RuntimeError, "1-dim")],
    ),
    OpInfo(
        "block_diag",
        lambda make: [Sample(make((2, 1)), make(2), make((0, 1)), make(()))],
        scipy.linalg.block_diag,
        errors=lambda make: [ErrorInput(Sample(make((1, 1, 1))), match="at most 2")],
    ),
]

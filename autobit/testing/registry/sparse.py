"""Products and solves with a sparse matrix, as functions of its values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.sparse.construction import sparse_coo_tensor
from autobit.sparse.products import spsolve
from autobit.tensor import Tensor
from autobit.testing.opinfo import COMPLEX, FLOATS, Maker, OpInfo, Sample

# Out of order, and with one place twice.
_PLACES = [2, 0, 1, 0, 2, 2], [2, 0, 1, 2, 0, 2]
_DOMINANT = [4, 8, 8, 0, 0, 4]  # added to the values, it keeps the matrix far from singular
_DTYPES = (*FLOATS[2:], *COMPLEX)
_READS_INDICES = {"breaks_capture": True, "needs_values": True, "loops_in_vmap": True}


def _sparse(values: Tensor) -> Tensor:
    return sparse_coo_tensor(_PLACES, values, (3, 3))


def _dense(values: Any) -> Any:
    matrix = np.zeros((3, 3), values.dtype)
    np.add.at(matrix, _PLACES, values)
    return matrix


def _samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make(6, low=-1, high=1), make((3, 2)))
    yield Sample(make(6, low=-1, high=1), make(3))
    yield Sample(make(6, low=-1, high=1), make((3, 0)))


OPINFOS = [
    OpInfo(
        "sparse.mm",
        _samples,
        lambda values, x: _dense(values) @ x,
        (dt.int64, *_DTYPES),
        function=lambda values, x: _sparse(values) @ x,
        **_READS_INDICES,  # type: ignore[arg-type]
    ),
    OpInfo(
        "sparse.spsolve",
        _samples,
        lambda values, x: np.linalg.solve(_dense(values + _DOMINANT), x),
        _DTYPES,
        function=lambda values, x: spsolve(_sparse(values + values.new_tensor(_DOMINANT)), x),
        **_READS_INDICES,  # type: ignore[arg-type]
    ),
]

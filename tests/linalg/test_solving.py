"""Triangular systems at sizes beyond the OpInfos'."""

import numpy as np
import pytest

import autobit


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("size", [33, 300])
@pytest.mark.parametrize(("upper", "unit"), [(False, False), (True, False), (False, True)])
def test_large_triangular_systems_read_one_triangle(dtype, size, upper, unit):
    rng = np.random.default_rng(0)
    real, imag = rng.normal(size=(2, 2, size, size)) / size
    a = (real + 1j * imag if dtype == "complex128" else real).astype(dtype) + 2 * np.eye(
        size, dtype=dtype
    )
    kept = np.triu(a, int(unit)) if upper else np.tril(a, -int(unit))
    whole = kept + unit * np.eye(size)
    given = autobit.from_numpy(np.where(kept != 0, a, np.nan).conj().mT.copy()).mH
    for columns in 1, 3:
        b = rng.normal(size=(size, columns)).astype(dtype)
        x = autobit.linalg.solve_triangular(
            given, autobit.tensor(b), upper=upper, unitriangular=unit
        )
        np.testing.assert_allclose(
            whole @ x.numpy(), [b, b], atol=1e-5 if dtype == "float32" else 1e-13
        )

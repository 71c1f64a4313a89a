import numpy as np
import pytest
import scipy.linalg

import autobit


@pytest.mark.parametrize("largest", [True, False])
def test_lobpcg_solves_the_generalized_problem(largest):
    a, b = (x @ x.conj().T for x in np.random.default_rng(0).normal(size=(2, 5, 5, 2)) @ [1, 1j])
    found = autobit.lobpcg(autobit.tensor(a), 2, autobit.tensor(b), largest=largest)
    values, vectors = (x.numpy() for x in found)
    np.testing.assert_allclose(values, scipy.linalg.eigvalsh(a, b)[:: -1 if largest else 1][:2])
    np.testing.assert_allclose(a @ vectors, b @ vectors * values)
    np.testing.assert_allclose(vectors.conj().T @ b @ vectors, np.eye(2), atol=1e-10)

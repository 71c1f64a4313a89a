import numpy as np
import pytest

import autobit
from autobit import func, nn

Z, V = np.array([1 + 2j, -0.5j]), np.array([0.3 - 1j, 2 + 1j])


def test_the_function_runs_once_for_all_tangents():
    calls = []

    def function(z, unused):
        calls.append(1)
        return {"a": z * z.conj().sin(), "b": (z.abs(), autobit.ones(1))}

    output, push = func.linearize(function, autobit.tensor(Z), autobit.ones(1))
    for v in V, 1j * V:
        moved = push(autobit.tensor(v), autobit.ones(1))
        np.testing.assert_allclose(moved["a"], v * np.sin(Z.conj()) + Z * (np.cos(Z) * v).conj())
        np.testing.assert_allclose(moved["b"][0], (Z.conj() * v).real / abs(Z))
        assert moved["b"][1].item() == 0
    assert calls == [1] and not output["a"].requires_grad
    with pytest.raises(RuntimeError, match="like the primals"):
        push(autobit.tensor(V[:1]), autobit.ones(1))


def test_it_is_batched_and_differentiated():
    x = autobit.tensor([1.0, 2.0], requires_grad=True)
    jacobian = func.vmap(func.linearize(lambda x: x**3, x)[1])(autobit.eye(2))
    jacobian.sum().backward()
    assert jacobian.tolist() == [[3, 0], [0, 12]] and x.grad.tolist() == [6, 12]


def test_batch_norms_without_statistics_can_be_mapped():
    model = func.replace_all_batch_norm_modules_(nn.Sequential(nn.BatchNorm1d(1, eps=1e-12)))
    result = func.vmap(model)(autobit.tensor([[[1.0], [3.0]], [[9.0], [5.0]]]))
    np.testing.assert_allclose(result.detach().flatten(), [-1, 1, 1, -1], rtol=1e-6)


@pytest.mark.parametrize("is_learned", [False, True])
def test_a_transposed_pullback_has_a_history_only_if_the_function_has_one(is_learned):
    x, scale = autobit.tensor([0.5, 2.0]), autobit.tensor(3.0, requires_grad=is_learned)
    output, pull = func.vjp(lambda x: (scale * x).sin(), x)
    _, push = func.vjp(pull, autobit.zeros_like(output))
    (moved,) = push((autobit.ones(2),))
    np.testing.assert_allclose(moved.detach(), 3 * np.cos([1.5, 6]), rtol=1e-5)
    assert moved.requires_grad == is_learned
    if is_learned:
        moved.sum().backward()
        angles = np.array([1.5, 6])
        np.testing.assert_allclose(scale.grad, sum(np.cos(angles) - angles * np.sin(angles)), 1e-5)

import math

import numpy as np
import pytest

import autobit
from autobit.nn.utils import clip_grad_norm_, clip_grad_value_


def with_grad(values):
    grad = autobit.tensor(values)
    parameter = autobit.zeros_like(grad, requires_grad=True)
    parameter.grad = grad
    return parameter


@pytest.mark.parametrize(("order", "norm"), [(2, 13), (1, 17), ("inf", 12)])
@pytest.mark.parametrize("limit", [1, 20])
def test_gradients_shrink_together_to_the_limit(order, norm, limit):
    parameters = with_grad([3 + 4j]), with_grad([-12.0]), with_grad([]), autobit.ones(1)
    assert clip_grad_norm_(iter(parameters), limit, order).item() == pytest.approx(norm)
    clipped = [p.grad.item() for p in parameters[:2]]
    np.testing.assert_allclose(clipped, np.array([3 + 4j, -12]) * min(limit / norm, 1), rtol=1e-6)


def test_a_non_finite_norm_can_be_refused():
    parameter = with_grad([math.inf, 1])
    with pytest.raises(RuntimeError, match="non-finite"):
        clip_grad_norm_(parameter, 1, error_if_nonfinite=True)
    assert parameter.grad.tolist() == [math.inf, 1]


def test_a_used_up_generator_warns():
    with pytest.warns(UserWarning, match="used up"):
        assert clip_grad_norm_((p for p in ()), 1).item() == 0


def test_each_part_of_a_value_is_clamped():
    real, complex = with_grad([-3.0, 0.5]), with_grad([3 + 0.5j, -4j])
    complex.grad = complex.grad.conj()
    clip_grad_value_([real, complex], 1)
    assert (real.grad.tolist(), complex.grad.tolist()) == ([-1, 0.5], [1 - 0.5j, 1j])

"""Older and lower-level names, and the other ways to pass arguments."""

import numpy as np
import pytest

import autobit
import autobit.nn.functional as F

A = np.array([[1.0, -2.0, 3.0], [0.5, 4.0, -1.0]])
TWICE = 2 * np.eye(3)
t = autobit.tensor


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: x.max(dim=t(0)).values, A.max(0)),
        (lambda x: x.min(t(1), True).values, A.min(1, keepdims=True)),
        (lambda x: x.max(t(0)), A.clip(0)),
        (lambda x: x.addmm_(1, -2, x.clone(), t(TWICE)), -3 * A),
        (lambda x: x.addmm(3, x, t(TWICE)), 5 * A),
        (lambda x: autobit.addmm(3, x, 2, x, t(TWICE)), 7 * A),
        (lambda x: x.addmm(x, t(TWICE), beta=t(3.0)), 5 * A),
        (lambda x: autobit.sum(a=x, axis=0), A.sum(0)),
        (lambda x: autobit.fft.fft(x, axis=0), np.fft.fft(A, axis=0)),
        (lambda x: autobit.det(input=x[:, :2]), 5),
        (lambda x: autobit.linalg.vector_norm(input=x, axis=0), np.hypot(*A)),
        (lambda x: x.hsplit(sections=3)[1], A[:, 1:2]),
        (lambda x: x.broadcast_to(1, 2, 3).sum_to_size(size=(3,)), A.sum(0)),
        (lambda x: F.pad(x[0], (1, 0), value=t(7.0)), [7, *A[0]]),
        (lambda x: t(1).to(tensor=x, memory_format=None) / 3, 1 / 3),
        (lambda x: autobit.zeros_like(x, memory_format=None, requires_grad=None), 0 * A),
        (lambda x: x.map_(x[0].clone(), lambda a, b: a - b), A - A[0]),
        (lambda x: x.map2_(x, x, lambda a, b, c: a * b + c), A * A + A),
        (lambda x: autobit._weight_norm(x, x[:1], 1), A * A[:1] / np.hypot(*A)),
        (lambda x: autobit._softmax_backward_data(x, x, 0, x.dtype), A**2 - A * (A**2).sum(0)),
        (autobit._shape_as_tensor, [2, 3]),
        (lambda x: autobit._convert_indices_from_coo_to_csr(t([0, 0, 2]), 4), [0, 2, 2, 3, 3]),
        (
            lambda x: autobit._convert_indices_from_csr_to_coo(t([0, 2, 2, 3]), t([4, 5, 6])),
            [[0, 0, 2], [4, 5, 6]],
        ),
        (lambda x: x[1].as_strided_scatter(x[0, :2], (2,), (2,), 2), [0.5, -2, -1]),
    ],
)
def test_a_form_means_what_it_does_in_pytorch(call, expected):
    np.testing.assert_allclose(call(t(A)).numpy(), expected, rtol=1e-12)


def test_deprecated_forms_warn():
    with pytest.warns(UserWarning, match="includes the end"):
        assert autobit.range(4, 1, -1.5).tolist() == [4, 2.5, 1]
    with pytest.warns(UserWarning, match="use reshape"):
        assert t(A).resize(3, 2).tolist() == A.reshape(3, 2).tolist()
    with pytest.warns(UserWarning, match="uint8"):
        assert autobit.where(t([2, 0], dtype=autobit.uint8), 1, 5).tolist() == [1, 5]


def test_a_setting_that_requires_grad_is_refused():
    with pytest.raises(TypeError, match="beta requires grad"):
        t(A).addmm(t(A), t(TWICE), beta=t(1.0, requires_grad=True))


def test_names_of_types():
    assert (autobit.typename(3), autobit.typename(np.ndarray)) == ("int", "numpy.ndarray")
    assert autobit.typename(t(A)).endswith(".DoubleTensor")
    assert type(t(A).topk(1)) is autobit.return_types.topk
    assert type(autobit.linalg.qr(t(A))) in autobit.return_types.all_return_types

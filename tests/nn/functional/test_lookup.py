import numpy as np
import pytest

import autobit
import autobit.nn.functional as F


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"padding_idx": -3}, [0, 0, 6]), ({"scale_grad_by_freq": True}, [1, 0, 3])],
)
def test_settings_that_change_only_the_gradient(settings, expected):
    table, index = autobit.ones(3, 1, requires_grad=True), autobit.tensor([0, 2, 2])
    seed = autobit.tensor([[1.0], [2.0], [4.0]], requires_grad=True)
    rows = F.embedding(index, table, **settings)
    (grad,) = autobit.autograd.grad(rows, table, seed, create_graph=True)
    assert grad.flatten().tolist() == expected
    assert autobit.autograd.grad((grad * grad).sum(), seed)[0].flatten().tolist() == (
        [0, 12, 12] if "padding_idx" in settings else [2, 3, 3]
    )


def test_max_norm_shortens_only_the_long_rows_that_are_used():
    table = autobit.tensor([[3j, 4], [0.3, 0.4], [6, 8]], requires_grad=True)
    rows = F.embedding(autobit.tensor([0, 1, 0]), table, max_norm=1)
    expected = np.array([[0.6j, 0.8], [0.3, 0.4], [6, 8]])
    np.testing.assert_allclose(table.numpy(force=True), expected, rtol=1e-6)
    np.testing.assert_allclose(rows.numpy(force=True), expected[[0, 1, 0]], rtol=1e-6)


def test_sparse_gives_a_dense_gradient_of_the_same_values():
    table, index = autobit.tensor([[1.0], [2.0]]), autobit.tensor([[1, 1]])
    assert F.embedding_bag(index, table, mode="sum", sparse=True).tolist() == [[4]]
    layer = autobit.nn.Embedding.from_pretrained(table, freeze=False, sparse=True)
    layer(index).sum().backward()
    assert layer.weight.grad.tolist() == [[0], [2]]

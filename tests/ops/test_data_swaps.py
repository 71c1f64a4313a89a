"""A saved tensor whose `.data` is replaced before the backward pass."""

import pytest

import autobit as ab
from autobit.nn import functional as F


@pytest.mark.parametrize("op", [ab.mul, ab.matmul, F.conv2d])
@pytest.mark.parametrize(
    "replace", [lambda x: x[..., :1, :1], lambda x: ab.ones(1, 1, 1, 1), ab.Tensor.double]
)
def test_another_shape_or_dtype_counts_as_a_write(op, replace):
    x, y = ab.ones(1, 1, 2, 2, requires_grad=True), ab.ones(1, 1, 2, 2)
    loss = op(x, y).sum()
    y.data = replace(y.data)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()

import pytest

import autobit
import autobit.nn.functional as F


def test_both_parts_of_a_complex_value_share_one_mask():
    autobit.manual_seed(0)
    z = autobit.full((5000,), 1 + 2j, requires_grad=True)
    dropped = F.dropout(z, 0.75)
    dropped.real.sum().backward()
    assert set(dropped.tolist()) == {0, 4 + 8j}
    assert dropped.tolist().count(0) / 5000 == pytest.approx(0.75, abs=0.03)
    assert z.grad.tolist() == dropped.real.tolist()


def test_the_ends_of_the_range():
    x = autobit.tensor([1.0, float("inf")])
    assert F.dropout(x, 0) is F.dropout(x, training=False) is x
    assert F.dropout(x, 1, inplace=True) is x
    assert x.tolist() == [0, 0]


def test_attention_drops_weights():
    autobit.manual_seed(0)
    x = autobit.zeros(8, 1)
    weights = F.scaled_dot_product_attention(x, x, autobit.eye(8), dropout_p=0.5)
    assert set(weights.flatten().tolist()) == {0, 0.25}

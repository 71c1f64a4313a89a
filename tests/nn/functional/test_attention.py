import numpy as np

import autobit
import autobit.nn.functional as F


def test_large_causal_attention_with_scores_that_would_overflow():
    q, k, v = np.random.default_rng(0).normal(0, 8, (3, 2, 47, 4))
    weights = np.tril(np.exp(q @ k.swapaxes(1, 2) / 2))
    expected = weights / weights.sum(-1, keepdims=True) @ v
    operands = (autobit.tensor(x).float() for x in (q, k, v))
    attended = F.scaled_dot_product_attention(*operands, is_causal=True)
    np.testing.assert_allclose(attended.numpy(), expected, atol=1e-3)


def test_a_masked_key_may_hold_anything():
    query, key = autobit.ones(1, 1), autobit.tensor([[1.0], [float("nan")]])
    mask = autobit.tensor([True, False])
    assert F.scaled_dot_product_attention(query, key, autobit.eye(2), mask).tolist() == [[1, 0]]

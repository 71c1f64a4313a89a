"""A replay refuses the values that eager mode refuses, in the same words."""

import pytest

import autobit
import autobit.nn.functional as F
from autobit.distributions import MultivariateNormal, Normal

CASES = {
    "range": (lambda x: F.binary_cross_entropy(x * 0.5, x * 0), [0.0, 2], [0.0, 3]),
    "probability": (lambda x: autobit.bernoulli(x.neg_view()), [-0.5, -1], [-0.5, autobit.nan]),
    "divisor": (lambda x: 7 // (x - 1), [3, -2], [3, 1]),
    "falling": (lambda x: F.embedding_bag(x, autobit.ones(3, 2), x), [0, 1, 2], [0, 2, 1]),
    "late start": (lambda x: F.embedding_bag(x, autobit.ones(3, 2), x), [0], [1]),
    "parameter": (lambda x: Normal(x, x + 1).log_prob(x), [0.0, 1], [0.0, -3]),
    "event": (
        lambda x: MultivariateNormal(x * 2, scale_tril=autobit.eye(2)).mean,
        [[0.0, 1], [2, 3]],
        [[0.0, 1], [autobit.nan, 3]],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_eager_error_comes_before_later_writes(case):
    (function, good, bad), counter = CASES[case], autobit.zeros(())

    def step(x):
        result = function(x)
        counter.add_(1)
        return result

    compiled = autobit.compile(step, fullgraph=True)
    for _ in range(2):
        compiled(autobit.tensor(good))
    assert not compiled.explain().not_lowered
    with pytest.raises((RuntimeError, ValueError)) as eager:
        step(autobit.tensor(bad))
    with pytest.raises(eager.type) as replayed:
        compiled(autobit.tensor(bad))
    assert (str(replayed.value), counter.item()) == (str(eager.value), 2)

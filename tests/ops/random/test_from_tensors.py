"""The samplers follow their laws."""

import numpy as np
import pytest
from scipy import stats

import autobit


@pytest.mark.parametrize(
    ("fill", "law"),
    [
        (lambda x: x.cauchy_(1, 2), stats.cauchy(1, 2)),
        (lambda x: x.log_normal_(1, 0.5), stats.lognorm(0.5, scale=np.e)),
        (lambda x: x.geometric_(0.2), stats.geom(0.2)),
        (lambda x: autobit.poisson(x + 4), stats.poisson(4)),
        (lambda x: autobit.binomial(x + 9, x + 0.3), stats.binom(9, 0.3)),
    ],
)
def test_law(fill, law):
    autobit.manual_seed(0)
    samples, points = fill(autobit.zeros(4000)).numpy(), law.ppf([0.1, 0.5, 0.9])
    np.testing.assert_allclose((samples[:, None] <= points).mean(0), law.cdf(points), atol=0.03)

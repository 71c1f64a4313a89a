import pytest

import autobit
from autobit.targets.numpy.plans import large_from

COUNT = 2**24 + 2**10


@pytest.mark.parametrize("generated", [True, False])
@pytest.mark.parametrize(("shape", "dim"), [((COUNT,), 0), ((COUNT, 2), 0), ((2, COUNT), 1)])
def test_a_float32_sum_keeps_growing_along_any_axis(shape, dim, generated):
    ones = autobit.ones(shape)
    with large_from(1 if generated else 2**40):
        assert set(ones.sum(dim).flatten().tolist()) == {COUNT}

"""`axis=` stands for `dim=`."""

import pytest

import autobit


def test_axis():
    x = autobit.ones(1, 2, 1)
    assert x.squeeze(axis=0).unsqueeze_(axis=1).shape == (2, 1, 1)
    assert len(x.unbind(axis=1)) == len(autobit.chunk(x, 2, axis=1)) == 2
    with pytest.raises(TypeError, match="both dim and axis"):
        x.squeeze(dim=0, axis=0)

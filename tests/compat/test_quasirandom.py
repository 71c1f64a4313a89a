import copy

import numpy as np
import pytest
from autobit.quasirandom import SobolEngine
from scipy.stats import qmc

import autobit as ab


def test_plain_points_are_scipys_however_they_are_taken():
    expected = qmc.Sobol(9, scramble=False).random(64)
    engine, out = SobolEngine(9), ab.empty(0, dtype=ab.float64)
    assert engine.draw(0).shape == (0, 9)
    np.testing.assert_array_equal(engine.draw(5).numpy(), expected[:5])
    np.testing.assert_array_equal(copy.deepcopy(engine).draw().numpy(), expected[5:6])
    assert engine.fast_forward(27).draw_base2(5, out, ab.float64) is out
    np.testing.assert_array_equal(out.numpy(), expected[32:])
    np.testing.assert_array_equal(engine.reset().draw(64).numpy(), expected)


def test_scrambled_points_stay_one_in_each_cell_and_follow_the_seed():
    points = SobolEngine(3, scramble=True, seed=1).draw(64, dtype=ab.float64).numpy()
    np.testing.assert_array_equal(np.sort((points * 64).astype(int), 0).T, [np.arange(64)] * 3)
    assert len({tuple(cell) for cell in (points[:, :2] * 8).astype(int)}) == 64
    # A shift alone would put each point at the same place in its cell.
    assert len(np.unique(points[:, 0] * 64 % 1)) > 1
    ab.manual_seed(1)
    np.testing.assert_array_equal(SobolEngine(3, True).draw(64, dtype=ab.float64).numpy(), points)
    assert not np.isin(SobolEngine(3, True, 2).draw(64, dtype=ab.float64).numpy(), points).any()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda engine: SobolEngine(0), ValueError, "from 1 to 21201"),
        (lambda engine: engine.draw(-1), RuntimeError, "by -1 points"),
        (lambda engine: engine.fast_forward(2**30), RuntimeError, "ask for 0 to"),
        (lambda engine: engine.draw_base2(2), ValueError, "no power of two"),
        (lambda engine: engine.draw(dtype=ab.int64), TypeError, "floating point"),
    ],
)
def test_bad_requests_leave_the_engine_where_it_was(call, error, words):
    engine = SobolEngine(2).fast_forward(3)
    with pytest.raises(error, match=words):
        call(engine)
    assert engine.num_generated == 3

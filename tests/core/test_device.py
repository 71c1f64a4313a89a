import pickle

import numpy as np
import pytest

import autobit as ab
from autobit.core.device import check_cpu, order_for
from autobit.core.layout import Layout


def test_any_device_can_be_named():
    second = ab.device("cuda:1")
    assert (second.type, second.index, str(second)) == ("cuda", 1, "cuda:1")
    same = ab.device("cuda", 1), ab.device(1), ab.device(second), pickle.loads(pickle.dumps(second))
    assert set(same) == {second}
    assert repr(second) == "device(type='cuda', index=1)"
    assert ab.ones(1).device == ab.device("cpu") != second


@pytest.mark.parametrize("name", ["gpu", "", "cuda:", "cuda:-1", "cpu:x"])
def test_bad_names(name):
    with pytest.raises(RuntimeError, match="names no device"):
        ab.device(name)


def test_only_the_cpu_can_be_used():
    for given in None, "cpu", "cpu:0", ab.device("cpu"):
        check_cpu("op", given)
    for given in "cuda", "mps", 0, ab.device("meta"):
        with pytest.raises(RuntimeError, match=r"^op: .*CPU only"):
            check_cpu("op", given)


def test_memory_formats():
    values = np.empty((2, 3, 4, 5))
    image, volume, turned, plane = map(Layout.of, (values, values[None], values.T, values[0]))
    assert order_for("op", image, ab.channels_last) == (0, 2, 3, 1)
    assert order_for("op", volume, ab.channels_last_3d) == (0, 2, 3, 4, 1)
    assert order_for("op", turned, ab.preserve_format) == (3, 2, 1, 0)
    assert order_for("op", turned, ab.contiguous_format) is None
    with pytest.raises(RuntimeError, match="needs 4 dimensions"):
        order_for("op", plane, ab.channels_last)
    with pytest.raises(TypeError, match="memory_format"):
        order_for("op", image, "channels_last")

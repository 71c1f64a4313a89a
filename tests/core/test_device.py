import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autobit as ab
from autobit.core.device import CPU, META, as_device, order_for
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


def test_only_the_cpu_and_meta_can_be_used():
    assert all(as_device("op", x) is CPU for x in ("cpu", "cpu:0", ab.device("cpu")))
    assert all(as_device("op", x) is META for x in ("meta", "meta:0", ab.device("meta")))
    for given in "cuda", "mps", 0:
        with pytest.raises(RuntimeError, match=r"^op: .*CPU only"):
            as_device("op", given)
    with pytest.raises(RuntimeError, match=r"^Generator: the meta device holds no values"):
        ab.Generator("meta")


def test_a_block_goes_before_the_default_device():
    with ab.device("meta") as entered:
        assert entered == ab.get_default_device() == ab.ones(1).device == META
        assert ab.ones(1, device="cpu").is_cpu
        with ab.device("cpu"):
            assert ab.ones(1).is_cpu
        ab.set_default_device("cpu")
        assert ab.ones(1).is_meta
    try:
        ab.set_default_device("meta")
        with pytest.raises(KeyError), ab.device("cpu"):
            raise KeyError
        assert ab.arange(3).is_meta
    finally:
        ab.set_default_device(None)
    assert ab.get_default_device() == CPU
    with pytest.raises(RuntimeError, match="CPU only"), ab.device("cuda"):
        pass


def test_each_thread_has_its_own_default_device():
    with ab.device("meta"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(ab.ones, 1).result().is_cpu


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

import numpy as np
import pytest

import autobit as ab
from autobit.testing.recording import recording

FACTORIES = {
    "empty": lambda **options: ab.empty(2, **options),
    "zeros": lambda **options: ab.zeros(2, **options),
    "ones": lambda **options: ab.ones(size=(2,), **options),
    "full": lambda **options: ab.full((2,), 1.0, **options),
    "eye": lambda **options: ab.eye(2, **options),
    "empty_strided": lambda **options: ab.empty_strided((2,), (1,), **options),
    "scalar_tensor": lambda **options: ab.scalar_tensor(1, **options),
    "arange": lambda **options: ab.arange(2.0, **options),
    "linspace": lambda **options: ab.linspace(0, 1, 2, **options),
    "logspace": lambda **options: ab.logspace(0, 1, 2, **options),
    "zeros_like": lambda **options: ab.zeros_like(ab.ones(2), **options),
    "new_full": lambda **options: ab.ones(1).new_full((2,), 3, **options),
    "rand": lambda **options: ab.rand(2, **options),
    "randn": lambda **options: ab.randn(2, **options),
    "randint": lambda **options: ab.randint(9, (2,), **options),
    "randperm": lambda **options: ab.randperm(2, **options),
    "normal": lambda **options: ab.normal(0, 1, (2,), **options),
}
every_factory = pytest.mark.parametrize("name", FACTORIES)


@every_factory
def test_options(name):
    with recording() as record:
        x = FACTORIES[name](dtype=ab.float64, device="cpu", layout=ab.strided, requires_grad=True)
    assert x.dtype is ab.float64 and x.requires_grad and x.is_leaf and x._base is None
    assert record.ops and not record.reads


@every_factory
def test_out_gives_the_dtype_is_resized_and_keeps_its_bits(name):
    ab.manual_seed(0)
    expected = FACTORIES[name](dtype=ab.float64)
    out = ab.empty(0, dtype=ab.float64).neg_view()
    ab.manual_seed(0)
    assert FACTORIES[name](out=out) is out
    assert out.is_neg() and out.tolist() == expected.tolist()


@every_factory
def test_bad_options(name):
    for options, error, words in (
        ({"device": "cuda"}, RuntimeError, "CPU only"),
        ({"dtype": "float32"}, TypeError, "autobit dtype"),
        ({"layout": "sparse"}, TypeError, "strided"),
        ({"pin_memory": True}, RuntimeError, "accelerator"),
        ({"dtype": ab.int64, "requires_grad": True}, RuntimeError, "require gradients"),
        ({"dtype": ab.float64, "out": ab.zeros(2)}, RuntimeError, "does not match"),
        ({"shape": (2,)}, TypeError, "unexpected keyword"),
    ):
        with pytest.raises(error, match=f"^{name}: .*{words}"):
            FACTORIES[name](**options)


def test_the_arguments_suggest_the_dtype():
    values = True, 1, 1.0, np.float64(1), 1j
    expected = [ab.bool, ab.int64, ab.float32, ab.float32, ab.complex64]
    assert [ab.full((1,), value).dtype for value in values] == expected
    assert (ab.arange(3).dtype, ab.arange(0, 3, 1.0).dtype) == (ab.int64, ab.float32)
    assert (ab.linspace(0, 3, 4).dtype, ab.scalar_tensor(1).dtype) == (ab.float32, ab.float32)


def test_memory_order():
    x = ab.empty(2, 3, 4, 5, memory_format=ab.channels_last)
    assert x.stride() == (60, 1, 15, 3)
    for like in ab.zeros_like, ab.empty_like, ab.rand_like, ab.randn_like:
        assert like(x).stride() == x.stride()
        assert like(x, memory_format=ab.contiguous_format).is_contiguous()
        assert like(ab.ones(4, 6).t()[::2]).stride() == (1, 3)
        assert like(ab.ones(4, 1).expand(4, 3)).stride() == (3, 1)
    assert ab.empty_strided((2, 3), (1, 5)).stride() == (1, 5)


def test_a_template_is_not_resolved():
    huge = ab.ones(1, dtype=ab.complex64).expand(10**12).conj().neg_view()
    assert huge.new_ones(2).tolist() == [1, 1]
    with recording() as record:
        ab.ones_like(huge[:2])
    assert record.ops[-1].name == "full" and "clone" not in {op.name for op in record.ops}


def test_linspace_hits_both_ends():
    for steps in 2, 7, 50:
        values = ab.linspace(0.1, 0.7, steps, dtype=ab.float64).tolist()
        assert (values[0], values[-1]) == (0.1, 0.7)


def test_arange_does_not_accumulate_error():
    np.testing.assert_array_equal(ab.arange(0, 1000, 0.1), np.float32(np.arange(10000) * 0.1))


def test_no_cuda():
    assert not ab.cuda.is_available() and ab.cuda.device_count() == 0

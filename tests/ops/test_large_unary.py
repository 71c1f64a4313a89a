"""The five headline unary ops, at sizes that reach the generated loops and the threads."""

import numpy as np
import pytest

import autobit as torch
from autobit.dispatch import OPS

INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
FLOATS = ["float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
REFERENCES = {
    "abs": (np.abs, INTEGERS + FLOATS + COMPLEX),
    "bitwise_not": (np.invert, ["bool", *INTEGERS]),
    "frac": (lambda x: x - np.trunc(x), FLOATS),
    "neg": (np.negative, INTEGERS + FLOATS + COMPLEX),
    "reciprocal": (lambda x: 1 / x, ["bool", *INTEGERS, *FLOATS, *COMPLEX]),
}
EVERY_DTYPE = [(name, dtype) for name, (_, dtypes) in REFERENCES.items() for dtype in dtypes]
ONE_DTYPE = [(name, "int32" if name == "bitwise_not" else "float32") for name in REFERENCES]


def values(shape, dtype):
    rng = np.random.default_rng(0)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if dtype in COMPLEX:
        return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)
    if dtype in INTEGERS:
        array = rng.integers(-100, 100, shape).astype(dtype)
        array.flat[:3] = np.iinfo(dtype).min, np.iinfo(dtype).max, 0
    else:
        array = (10 * rng.normal(size=shape)).astype(dtype)
        array.flat[:5] = 0.0, -0.0, np.inf, -np.inf, np.nan
    return array


def check(name, result, source):
    """Real results are exact. A complex operand is allowed a few roundings."""
    found = result.numpy(force=True)
    with np.errstate(all="ignore"):
        if source.dtype.kind == "c":
            expected = REFERENCES[name][0](source.astype(np.complex128))
            np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(source.dtype).eps)
        else:
            np.testing.assert_array_equal(found, REFERENCES[name][0](source).astype(found.dtype))


@pytest.fixture(autouse=True)
def eager_for_good():
    """Ops that may yet be fused get no loops of their own."""
    with torch.compiler.set_stance("force_eager"):
        yield


@pytest.fixture
def restore_threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(("name", "dtype"), EVERY_DTYPE)
def test_every_form_is_right_and_generated(name, dtype):
    source = values(4099, dtype)
    x = torch.tensor(source)
    assert OPS[name]._plan([x], None)._loop is not None
    result = getattr(torch, name)(x)
    check(name, result, source)
    check(name, getattr(x, name)(), source)
    out = torch.zeros_like(result)
    assert getattr(torch, name)(x, out=out) is out
    check(name, out, source)
    if result.dtype is x.dtype:
        assert getattr(x, f"{name}_")() is x
        check(name, x, source)


@pytest.mark.parametrize(("name", "dtype"), ONE_DTYPE)
@pytest.mark.parametrize("key", [np.s_[:, ::2], np.s_[1::2, 1::3], np.s_[:, 5:-6]], ids=str)
def test_strided_writes_leave_the_gaps_alone(name, dtype, key):
    source = values((131, 211), dtype)
    check(name, getattr(torch, name)(torch.tensor(source)[key].T), source[key].T)
    whole = torch.tensor(source)
    getattr(whole[key], f"{name}_")()
    check(name, whole[key], source[key])
    gaps = np.ones(source.shape, bool)
    gaps[key] = False
    np.testing.assert_array_equal(whole.numpy()[gaps], source[gaps])


@pytest.mark.parametrize(("name", "dtype"), ONE_DTYPE)
def test_neg_views_on_both_sides(name, dtype):
    source = values(4099, dtype)
    out = torch.neg_view(torch.tensor(source))
    getattr(torch, name)(torch.neg_view(torch.tensor(-source)), out=out)
    check(name, out, source)


@pytest.mark.parametrize(("name", "dtype"), ONE_DTYPE)
@pytest.mark.parametrize("size", [7, 4099])
def test_an_output_that_overlaps_itself_is_refused(name, dtype, size):
    source = values(size, dtype)
    x = torch.tensor(source)
    with pytest.raises(RuntimeError, match="single memory location"):
        getattr(x.expand(2, size), f"{name}_")()
    with pytest.raises(RuntimeError, match="single memory location"):
        getattr(torch, name)(x.unfold(0, 3, 1).clone(), out=x.unfold(0, 3, 1))
    np.testing.assert_array_equal(x.numpy(), source)


@pytest.mark.parametrize(("name", "dtype"), [*ONE_DTYPE, ("neg", "float16"), ("neg", "complex64")])
@pytest.mark.parametrize("side", [4, 100])
def test_partial_overlap_reads_the_old_values(name, dtype, side):
    size = side * side
    source = values(size, dtype)
    for read, write in [
        (np.s_[:-1], np.s_[1:]),
        (np.s_[1:], np.s_[:-1]),
        (np.s_[: size // 2], np.s_[::2]),
        (np.s_[::2], np.s_[size // 2 :]),
    ]:
        x = torch.tensor(source)
        check(name, getattr(torch, name)(x[read], out=x[write]), source[read])
    square = torch.tensor(source).view(side, side)
    check(name, getattr(torch, name)(square.T, out=square), source.reshape(side, side).T)


@pytest.mark.parametrize(("name", "dtype"), ONE_DTYPE)
def test_any_thread_count_gives_the_same(name, dtype, restore_threads):
    source = values((509, 521), dtype)
    for count in (1, 2, 3, 7):
        torch.set_num_threads(count)
        x = torch.tensor(source)
        check(name, getattr(torch, name)(x), source)
        check(name, getattr(x[:, 3:], f"{name}_")(), source[:, 3:])


@pytest.mark.parametrize("size", [1, 4099])
@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_extremes(size, dtype):
    def filled(value):
        return torch.tensor(np.full(size, value, dtype))

    for infinite in (complex(np.inf, 0), complex(2, -np.inf), complex(-np.inf, np.inf)):
        assert not filled(infinite).reciprocal().numpy().any()
        assert np.isposinf(filled(infinite).abs().numpy()).all()
    limits = np.finfo(dtype)
    for scale in (float(limits.max) / 64, float(limits.tiny) * 4):
        z = filled((3 - 4j) * scale).requires_grad_()
        magnitude = z.abs()
        np.testing.assert_allclose(magnitude.numpy(force=True), 5 * scale, rtol=4 * limits.eps)
        inverse = z.reciprocal().numpy(force=True)
        np.testing.assert_allclose(inverse, (0.12 + 0.16j) / scale, rtol=4 * limits.eps)
        magnitude.backward(torch.ones_like(magnitude))
        np.testing.assert_allclose(z.grad.numpy(), 0.6 - 0.8j, rtol=4 * limits.eps)

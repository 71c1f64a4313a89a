"""The generated matrix product of eager mode, on whole numbers, against NumPy."""

import mmap

import numpy as np
import pytest

import autobit
from autobit.bits import apply_bits
from autobit.core import threads
from autobit.core.layout import Layout, address
from autobit.targets.llvm.products import eager
from tests.fences import forbid_page


def fenced(values):
    """A copy that ends where no access is allowed, and the bytes in front of it."""
    end = (values.nbytes // mmap.PAGESIZE + 2) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    memory[:end] = 0xFF
    forbid_page(address(memory) + end)
    array = memory[end - values.nbytes : end].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array, memory[: end - values.nbytes]


def operand(rng, shape, dtype):
    real, imag = rng.integers(-3, 4, (2, *shape))
    values = (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)
    array = fenced(values.mT)[0].mT if rng.integers(2) else fenced(values)[0]
    return array, int(rng.integers(4 if dtype.kind == "c" else 2))


@pytest.mark.parametrize("vector_bytes", ["32", "64"])
@pytest.mark.parametrize("dtype", [*map(np.dtype, "fdFD")], ids=str)
@pytest.mark.slow
def test_any_size_layout_bits_and_thread_count(monkeypatch, dtype, vector_bytes):
    monkeypatch.setenv("AUTOBIT_VECTOR_BYTES", vector_bytes)
    monkeypatch.setattr(eager, "_WORK_PER_THREAD", 1)
    # So that the larger ones are taken in blocks.
    small_cache = eager.current_processor()._replace(l2_bytes=8192)
    monkeypatch.setattr(eager, "current_processor", lambda: small_cache)
    monkeypatch.setattr(eager, "_SHALLOWEST", 32)
    rng, batches = np.random.default_rng(0), [(), (3,), (2, 1), (5, 3)]
    for _ in range(120):
        monkeypatch.setattr(threads, "_count", int(rng.integers(1, 5)))
        rows, depth, columns = rng.integers(1, rng.choice([9, 40, 200]), 3)
        a = operand(rng, (*batches[rng.integers(4)], rows, depth), dtype)
        b = operand(rng, (*batches[rng.integers(2)], depth, columns), dtype)
        expected = apply_bits(*a) @ apply_bits(*b)
        out, fence = fenced(np.full_like(expected, np.nan))
        assert eager.Product(Layout.of(*a), Layout.of(*b), Layout.of(out)).run((a[0], b[0], out))
        np.testing.assert_array_equal(out, expected)
        assert (fence == 0xFF).all()


def test_the_thread_count_changes_no_bit(monkeypatch):
    a, b = autobit.randn(131, 300), autobit.randn(300, 77)
    results = set()
    for count in 1, 2, 3:
        monkeypatch.setattr(threads, "_count", count)
        results |= {(a @ b).numpy().tobytes(), (b.T @ a.T).T.numpy().tobytes()}
    assert len(results) == 1


@pytest.mark.parametrize("turned", ["", "a", "b", "ab"])
def test_operands_that_exceed_the_cache(turned):
    rng = np.random.default_rng(0)
    a, b = (
        np.asarray(rng.integers(-3, 4, shape), "f", order="F" if name in turned else "C")
        for name, shape in (("a", (203, 601)), ("b", (601, 333)))
    )
    product = autobit.from_numpy(a) @ autobit.from_numpy(b)._neg_view()
    np.testing.assert_array_equal(product, a @ -b)


def test_nan_and_inf_reach_only_their_own_row_and_column():
    a, b = np.ones((70, 130), "f"), np.ones((130, 67), "f")
    a[69, 129], b[0, 66] = np.nan, np.inf
    expected = np.full((70, 67), 130, "f")
    expected[:, 66], expected[69] = np.inf, np.nan
    for right in b, np.asfortranarray(b):
        np.testing.assert_array_equal(autobit.from_numpy(a) @ autobit.from_numpy(right), expected)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[0, 0, 0, ::2, ::2],
        lambda x: x[0, 0, 0, :1, :1].expand(70, 70),
        lambda x: x[0, 0, 0, :1, :70].expand(70, 70),
        lambda x: x[0, :, :, :70, 3:73].transpose(0, 1),
        lambda x: x[..., :70, :70].permute(2, 0, 1, 4, 3).flip(0).transpose(0, 2),
    ],
)
def test_operands_with_gaps_repeats_and_many_batch_dimensions(view):
    values = np.random.default_rng(0).integers(-3, 4, (2, 2, 2, 140, 140))
    x = view(autobit.from_numpy(values.astype("f")))
    np.testing.assert_array_equal(x @ x, x.numpy() @ x.numpy())

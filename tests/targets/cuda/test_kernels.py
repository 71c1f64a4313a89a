"""Each way of dividing a loop among threads, on whole numbers, against NumPy."""

import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import autobit as ab
from autobit.targets.cuda import cublas, grid, phases, ptx
from autobit.testing.checks.deferred import deferring_set_to

from .emulator import CAPABILITIES


def numbers(*shape, dtype="float32"):
    real, imag = np.random.default_rng(len(shape) + sum(shape)).integers(-3, 4, (2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


def on_gpu(*arrays):
    return [ab.tensor(x, device="cuda") for x in arrays]


def assert_equal(tensor, expected):
    assert tensor.is_cuda
    np.testing.assert_array_equal(tensor.cpu().numpy(), expected, strict=True)


@pytest.mark.parametrize("count", [1, 255, 257, (1 << 18) + 1, (1 << 18) + 1023, (1 << 22) + 5])
def test_every_element_is_visited_once(count):
    (x,) = on_gpu(values := numbers(count))
    assert_equal(x.add_(2), values + 2)


@pytest.mark.parametrize("dtype", ["float32", "complex64", "int64"])
@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        *[((n,), 0) for n in (1, 15, 17, 65, 300, 1025, 70_001)],
        *[(shape, dim) for shape in [(3, 4100), (700, 19), (40_000, 3)] for dim in (0, 1)],
        ((9, 7, 33), (0, 2)),
    ],
)
@pytest.mark.slow
def test_sums_shared_among_threads_and_blocks(shape, dims, dtype):
    (x,) = on_gpu(values := numbers(*shape, dtype=dtype))
    assert_equal(x.sum(dims), values.sum(dims))
    if dtype == "float32":
        assert_equal(x.argmax(-1), values.argmax(-1))


def test_folds_of_unlike_dtypes_in_one_group():
    def both(x):
        y = x * 2
        return (y > 4).any(1), y.sum(1), (y < 6).all(1), y.amax(1)

    (x,) = on_gpu(values := numbers(7, 300, dtype="float64"))
    compiled = ab.compile(both, fullgraph=True)
    found = [compiled(x) for _ in range(2)][-1]
    wanted = (values > 2).any(1), 2 * values.sum(1), (values < 3).all(1), 2 * values.max(1)
    for got, expected in zip(found, wanted):
        assert_equal(got, expected)


def each_grid(monkeypatch, call, usual=grid.for_sums):
    """The call's results with its first sums on each grid that might be chosen for them."""
    seen = []
    monkeypatch.setattr(grid, "for_sums", lambda x: seen.append(x) or usual(x))
    ab.cuda.empty_cache()
    yield call()
    choices = {(x[1], min(x[2], 2)): x[1:] for x in grid.estimates(seen[0])}
    for choice in choices.values():
        monkeypatch.setattr(grid, "for_sums", lambda x, y=choice: y if x == seen[0] else usual(x))
        ab.cuda.empty_cache()
        yield call()


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.slow
def test_a_product_and_its_epilogue_on_each_grid(dtype, monkeypatch):
    a, b = numbers(2, 9, 2101, dtype=dtype), numbers(2, 2101, 7, dtype=dtype)
    x, y = on_gpu(a, b)

    def replayed():
        function = ab.compile(lambda x, y: ((z := x.conj() @ y), 1 - z), fullgraph=True)
        return [function(x, y) for _ in range(2)][-1]

    found = [*each_grid(monkeypatch, replayed)]
    for product, rest in found:
        assert_equal(product, a.conj() @ b)
        assert_equal(rest, 1 - a.conj() @ b)
    assert len(found) > 25


@pytest.mark.slow
def test_a_window_and_a_fold_on_each_grid(monkeypatch):
    images, weights = numbers(5, 33, 6, 11), numbers(6, 33, 3, 9)
    windows = np.lib.stride_tricks.sliding_window_view(images, (3, 9), (2, 3))
    x, w = on_gpu(images, weights)
    for found in each_grid(monkeypatch, lambda: ab.conv2d(x, w)):
        assert_equal(found, np.einsum("nchwij,ocij->nohw", windows, weights))
    for found in each_grid(monkeypatch, lambda: x.amax((0, 2, 3))):
        assert_equal(found, images.max((0, 2, 3)))


@pytest.mark.slow
def test_tiles_and_parts_serve_other_sizes_than_they_were_chosen_for():
    (w,) = on_gpu(weights := numbers(70, 33))
    w.requires_grad_()
    with deferring_set_to("always"), ab.compiler.explain_loops() as report:
        for rows in *range(4001, 4600, 37), *[5, 2, 9013, 257, 4099] * 3:
            (x,) = on_gpu(values := numbers(rows, 70))
            y = (x + 1) @ w
            total, (grad,) = y.sum(0), ab.autograd.grad(y.sum(), w)
            assert_equal(y.detach(), expected := (values + 1) @ weights)
            assert_equal(total.detach(), expected.sum(0))
            assert_equal(grad, (values + 1).sum(0)[:, None].repeat(33, 1))
    assert report.share > 0.3, report


@pytest.mark.parametrize("count", [1, 2, 3, 7, 641, 2**16 + 1, 2**30 + 1, 2**31 - 1])
def test_a_reciprocal_divides_exactly(count):
    (factor, shift), most = phases.reciprocal(count), phases.MOST_DIVIDED
    last = most - most % count
    assert factor < 2**32
    for n in 0, count - 1, count, last - 1, last, most:
        assert n * factor >> shift == n // count


def test_folds_over_other_dimensions_in_one_group():
    def both(x):
        y = x * 2
        return y.sum(0), y.amax(1), y + 1

    (x,), compiled = on_gpu(values := numbers(70, 90)), ab.compile(both, fullgraph=True)
    for _ in range(2):
        found = compiled(x)
    for got, wanted in zip(found, [2 * values.sum(0), 2 * values.max(1), 2 * values + 1]):
        assert_equal(got, wanted)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (5, 3, 7), (33, 70, 9), (2, 3000, 3), (300, 17, 260)])
@pytest.mark.slow
def test_generated_products(sizes, dtype):
    a, b = numbers(*sizes[:2], dtype=dtype), numbers(*sizes[1:], dtype=dtype)
    x, y, transposed = on_gpu(a, b, b.T.copy())
    assert_equal(x @ y, a @ b)
    assert_equal(x.conj()._neg_view() @ transposed.mH, -(a @ b).conj())


@pytest.mark.parametrize("dtype", ["float64", "complex64", "float16"])
def test_products_on_cublas(dtype, monkeypatch):
    monkeypatch.setattr(cublas, "LEAST_WORK", 1)
    a, b = numbers(2, 3, 4, 5, dtype=dtype), numbers(3, 5, 6, dtype=dtype)
    x, y = on_gpu(a, b)
    cases = [
        lambda x, y: x[0] @ y,
        lambda x, y: x @ y,
        lambda x, y: x.conj() @ y[0],
        lambda x, y: y[0].mT.conj() @ x[1].mT,
        lambda x, y: x[0, :, ::2, 1:] @ y[:, 1:, ::2],
        lambda x, y: x[0, 0, :1] @ y[0, :, :1],
        lambda x, y: x[0, 0, :, :1] @ y[0, :1],
    ]
    for case in cases:
        assert_equal(case(x, y), case(a, b))
        assert_equal(case(x._neg_view(), y), -case(a, b))


def test_a_large_conjugate_transpose_is_a_flag(emulator):
    (z,) = on_gpu(values := numbers(330, 320, dtype="complex64"))
    before = emulator.counts["kernels"]
    assert_equal(z.mH @ z._neg_view(), -values.conj().T @ values)
    assert emulator.gemm_flags[-1] == (0, 2) and emulator.counts["kernels"] == before


@pytest.mark.parametrize("length", [300, 301])
def test_large_transforms_and_factorisations_stay_on_the_gpu(length):
    values = numbers(70, length, dtype="complex128")
    matrix = values @ values.conj().T + np.eye(70)
    z, a = on_gpu(values, matrix)
    with ab.compiler.explain_loops() as report:
        pairs = [
            (ab.fft.ifft2(z.conj(), norm="ortho"), np.fft.ifft2(values.conj(), norm="ortho")),
            (ab.fft.rfft(z.real), np.fft.rfft(values.real)),
            (ab.fft.irfft2(z, (70, 2 * length - 2)), np.fft.irfft2(values)),
            (ab.linalg.cholesky(a), np.linalg.cholesky(matrix)),
            (ab.linalg.solve(a, z), np.linalg.solve(matrix, values)),
            (ab.linalg.eigvalsh(a), np.linalg.eigvalsh(matrix)),
            (ab.linalg.svdvals(z), np.linalg.svdvals(values)),
            (ab.matmul(*ab.linalg.qr(z)), values),
        ]
    for got, wanted in pairs:
        np.testing.assert_allclose(got.cpu().numpy(), wanted, 1e-9, 1e-9)
    assert "through the host" not in repr(report)
    with pytest.raises(ab.linalg.LinAlgError, match="leading minor of order 1"):
        ab.linalg.cholesky(-a)


@pytest.mark.parametrize("is_deterministic", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "complex64", "int8"])
@pytest.mark.slow
def test_repeated_indices(dtype, is_deterministic):
    places, values = np.random.default_rng(0).integers(0, 9, 700), numbers(700, 3, dtype=dtype)
    index, source = on_gpu(places, values)
    replaced, summed = np.zeros((2, 9, 3), dtype)
    for place, row in zip(places, values):
        replaced[place], summed[place] = row, summed[place] + row
    ab.use_deterministic_algorithms(is_deterministic)
    try:
        assert_equal(source.new_zeros(9, 3).index_put((index,), source), replaced)
        assert_equal(source.new_zeros(9, 3).index_add(0, index, source), summed)
    finally:
        ab.use_deterministic_algorithms(False)


@pytest.mark.slow
def test_nvidias_assembler_takes_every_kind_of_kernel(emulator, tmp_path, monkeypatch):
    monkeypatch.setattr(emulator, "kernels", {})
    ab.cuda.empty_cache()
    x, z, index = on_gpu(numbers(70, 90), numbers(70, 70, dtype="complex128"), np.arange(70) // 2)
    (x.sin() ** x).half().long(), (z @ z.mH).tanh(), z.sum(), (x > 0).all(0), x.cumsum(0)
    x.index_add(0, index, x), x.index_reduce(0, index, x, "amax"), x.repeat(50, 1).abs()
    assembler = Path(ptx.find_libdevice()).parents[2] / "bin" / "ptxas"
    assert len(emulator.kernels) > 10
    for module in emulator.kernels:
        for capability in CAPABILITIES:
            (source := tmp_path / "kernel.ptx").write_bytes(
                ptx.cached(module, capability, ptx.find_libdevice())
            )
            command = [assembler, f"-arch=sm_{capability}", "--warn-on-spills", "-Werror", source]
            subprocess.run(command, cwd=tmp_path, check=True)


@pytest.mark.posix
def test_libdevice_is_found_beside_nvcc(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", ModuleType("an older one"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(ptx, "_USUAL_NVCC", str(tmp_path / "usual/bin/nvcc"))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/nvcc").touch(0o700)
    with pytest.raises(RuntimeError, match="install nvidia-nvvm"):
        ptx.find_libdevice.__wrapped__()
    for toolkit in tmp_path / "usual", tmp_path:
        (path := toolkit / "nvvm/libdevice/libdevice.10.bc").parent.mkdir(parents=True)
        path.touch()
        assert ptx.find_libdevice.__wrapped__() == str(path.resolve())

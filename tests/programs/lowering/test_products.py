"""Generated matrix products and convolutions, against NumPy. Whole numbers make them exact."""

import itertools
import os

import numpy as np
import pytest

import autobit
import autobit.nn.functional as F
from autobit.ir.statements import Buffer, Contract
from autobit.ops.products import convolution
from autobit.programs import program, single_call
from autobit.targets.llvm.products import planning
from autobit.targets.llvm.products.blocking import Product
from autobit.testing.checks.disguises import column_major, twin, with_gaps
from autobit.testing.samples import shown

ROUNDS = int(os.environ.get("AUTOBIT_SWEEP_ROUNDS", "1"))
DTYPES = ["float32", "float64", "complex64", "complex128"]


def operand(rng, shape, dtype):
    """Whole numbers, in a random layout and behind random bits."""
    real, imag = rng.integers(-3, 4, (2, *shape))
    x = autobit.from_numpy((real + 1j * imag if "complex" in dtype else real).astype(dtype))
    return twin(rng.choice([twin, twin, column_major, with_gaps])(x), int(rng.integers(4)))


def assert_equal(tensors, arrays):
    for tensor, array in zip(tensors, arrays, strict=True):
        np.testing.assert_array_equal(shown(tensor), array, strict=True)


def products(*operands):
    return [a @ b for a, b in zip(operands[::2], operands[1::2])]


@pytest.mark.parametrize("dtype", DTYPES)
def test_matrices_of_sizes_that_fit_no_tile(replay, vector_bytes, dtype):
    rng = np.random.default_rng([vector_bytes, DTYPES.index(dtype)])
    for _ in range(ROUNDS):
        sizes = rng.integers(1, [30, 9, 40], (4, 3)).tolist()
        sizes += [[1, 19, 21], [13, 5, 1], [2, 7, 2], [rng.integers(3, 20), 1, 2]]
        operands = [operand(rng, s, dtype) for m, k, n in sizes for s in ((m, k), (k, n))]
        assert_equal(replay(products, *operands), products(*map(shown, operands)))


@pytest.mark.parametrize(("dtype", "widest"), [("float32", 33), ("complex64", 17)])
def test_every_remainder_of_rows_and_of_columns(replay, dtype, widest):
    rng, turns = np.random.default_rng(0), itertools.product(range(ROUNDS), range(1, widest + 1))
    shapes = [shape for turn, n in turns for shape in (((n + turn) % 13 + 1, 3), (3, n))]
    operands = [operand(rng, shape, dtype) for shape in shapes]
    assert_equal(replay(products, *operands), products(*map(shown, operands)))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_batches_that_broadcast(replay, dtype):
    rng = np.random.default_rng(0)
    batches = [((3,), ()), ((), (2,)), ((2, 1), (3,)), ((2, 3), (2, 3))]
    operands = [
        operand(rng, shape, dtype) for a, b in batches for shape in ((*a, 5, 4), (*b, 4, 9))
    ]
    assert_equal(replay(products, *operands), products(*map(shown, operands)))
    a, b = operands[:2]
    expanded = replay(lambda a, b: [a[..., :1].expand(3, 5, 4) @ b[:, :1].expand(4, 9)], a, b)
    assert_equal(expanded, [shown(a)[..., [0] * 4] @ shown(b)[:, [0] * 9]])


def test_every_pairing_of_bits(replay):
    rng = np.random.default_rng(0)
    a, b = operand(rng, (3, 2), "complex64"), operand(rng, (2, 4), "complex64")
    pairs = [(twin(a, left), twin(b, right)) for left in range(4) for right in range(4)]
    assert_equal(replay(products, *itertools.chain(*pairs)), [shown(a) @ shown(b)] * 16)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_epilogues(replay, vector_bytes, dtype):
    def layer(a, b, bias, scale, total):
        hidden = a @ b + bias
        total += (a @ b) * scale
        b -= a.T @ hidden
        return hidden, (hidden * hidden.conj()).real > 9, total, b

    rng = np.random.default_rng(vector_bytes)
    operands = [operand(rng, s, dtype) for s in ((13, 5), (5, 19), (19,), (13, 1), (13, 19))]
    expected = layer(*map(shown, operands))
    assert_equal(replay(layer, *operands), expected)


def convolution_by_taps(x, weight, y, stride, padding, dilation, groups):
    """The convolution of `x`, and the gradients of `x` and `weight` for the seed `y`."""
    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
    out, x_grad, weight_grad = np.zeros_like(y), np.zeros_like(padded), np.zeros_like(weight)
    outputs, inputs = weight.shape[0] // groups, weight.shape[1]
    for group, tap in itertools.product(range(groups), np.ndindex(weight.shape[2:])):
        o, i = (slice(group * n, (group + 1) * n) for n in (outputs, inputs))
        steps = zip(tap, dilation, stride, y.shape[2:])
        seen = (slice(None), i, *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in steps))
        taps, summed = (o, slice(None), *tap), [0, *range(2, x.ndim)]
        out[:, o] += np.einsum("oi,bi...->bo...", weight[taps], padded[seen])
        x_grad[seen] += np.einsum("oi,bo...->bi...", weight[taps].conj(), y[:, o])
        weight_grad[taps] = np.tensordot(y[:, o], padded[seen].conj(), (summed, summed))
    inside = (..., *(slice(p, p + n) for p, n in zip(padding, x.shape[2:])))
    return out, x_grad[inside], weight_grad


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolution_and_its_adjoints(replay, vector_bytes, rank):
    rng = np.random.default_rng([vector_bytes, rank])
    convolve = getattr(F, f"conv{rank}d")
    for dtype in rng.choice(DTYPES, 3 * ROUNDS):
        kernel, stride, dilation = rng.integers(1, 4, (3, rank))
        padding, (batch, groups, inputs, outputs) = (
            rng.integers(0, 4, rank),
            rng.integers(1, [3, 3, 5, 11]),
        )
        reach = (kernel - 1) * dilation + 1
        sizes = np.maximum(reach - 2 * padding, 1) + rng.integers(0, 24 // rank**2, rank)
        settings = *(x.tolist() for x in (stride, padding, dilation)), int(groups)
        x = operand(rng, (batch, groups * inputs, *sizes), dtype)
        weight = operand(rng, (groups * outputs, inputs, *kernel), dtype)
        positions = (sizes + 2 * padding - reach) // stride + 1
        seed = operand(rng, (batch, groups * outputs, *positions), dtype)

        def both_ways(x, weight, seed, settings=settings):
            y = convolve(x, weight, None, *settings)
            return y.detach(), *autobit.autograd.grad(y, (x, weight), seed)

        expected = convolution_by_taps(shown(x), shown(weight), shown(seed), *settings)
        assert_equal(replay(both_ways, x.requires_grad_(), weight.requires_grad_(), seed), expected)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.slow
def test_operands_that_exceed_the_cache(replay, vector_bytes, dtype):
    rng = np.random.default_rng(vector_bytes)
    sizes = (40, 331, 277), (150, 1031, 141), (5, 7001, 9), (3, 520, 530)
    operands = [operand(rng, s, dtype) for m, k, n in sizes for s in ((m, k), (k, n))]
    assert_equal(replay(products, *operands), products(*map(shown, operands)))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(("groups", "stride"), [(1, 1), (3, 1), (1, 2)])
@pytest.mark.slow
def test_each_plan_gives_the_same_convolution(replay, monkeypatch, dtype, groups, stride):
    rng, settings = np.random.default_rng(0), ([stride] * 2, [1, 1], [1, 1], groups)
    x, weight = operand(rng, (2, 3, 5, 6), dtype), operand(rng, (9, 3 // groups, 2, 3), dtype)
    seed = operand(rng, F.conv2d(x, weight, None, *settings).shape, dtype)
    expected = convolution_by_taps(shown(x), shown(weight), shown(seed), *settings)

    def both_ways(x, weight, seed):
        y = F.conv2d(x, weight, None, *settings)
        return y.detach(), *autobit.autograd.grad(y, (x, weight), seed)

    def best_plan(layouts, *_):
        plans = list(planning._plans(Product(*(Buffer(x).whole for x in layouts))))
        counts.append(len(plans))
        return plans[turn % len(plans)]

    monkeypatch.setattr(planning, "_best_plan", best_plan)
    counts, turn = [1], 0
    while turn < max(counts):
        assert_equal(replay(both_ways, x.requires_grad_(), weight.requires_grad_(), seed), expected)
        turn += 1


@pytest.mark.parametrize(("channels", "groups", "size"), [(32, 1, 4), (12, 1, 11), (21, 21, 14)])
def test_small_images_fill_most_lanes(monkeypatch, channels, groups, size):
    monkeypatch.setenv("AUTOBIT_VECTOR_BYTES", "64")
    convolve = autobit.compile(lambda x, weight: F.conv2d(x, weight, None, 1, 1, 1, groups))
    operands = (
        autobit.ones(8, channels, size, size),
        autobit.ones(channels, channels // groups, 3, 3),
    )
    convolve(*operands)
    (step,) = (x for x in convolve._latest.program.compiled.steps if x.group.kind is Contract)
    lanes = step.refs[0].shape[step.statement.action.axes.columns]
    computed = step.refs[0].size / lanes * 16 * -(-lanes // 16)
    assert 8 * size**2 * operands[1].numel() / computed >= 0.75


def test_integers(replay):
    a, b = (np.random.default_rng(0).integers(-9, 9, shape) for shape in ((2, 5, 7), (7, 19)))
    assert_equal(replay(products, *map(autobit.from_numpy, (a, b))), [a @ b])


def test_one_thread_and_two_give_the_same_bits(replay):
    def work(a, b, images, filters):
        hidden = (a @ b).tanh()
        sums = hidden.sum(), hidden.sum(0), hidden.sum(1), (hidden.reshape(-1) * 3).exp()
        return *sums, hidden.T.contiguous(), F.conv2d(images, filters, padding=1)

    rng = np.random.default_rng(0)
    shapes = (203, 61), (61, 301), (5, 3, 33, 35), (9, 3, 3, 3)
    operands = [autobit.from_numpy(rng.standard_normal(s, np.float32) / 4) for s in shapes]
    alone, shared = (replay(work, *operands, thread_count=n) for n in (1, 2))
    assert [shown(x).tobytes() for x in alone] == [shown(x).tobytes() for x in shared]


def test_long_float32_sums_do_not_drift(replay):
    def tenths(tenth, one):
        images, weight = one.expand(41, 1, 59, 61), autobit.ones(3, 1, 1, 1, requires_grad=True)
        seed = tenth.expand(41, 3, 59, 61)
        (grad,) = autobit.autograd.grad(F.conv2d(images, weight), weight, seed)
        return grad, tenth.expand(2, 41 * 59 * 61) @ one.expand(41 * 59 * 61, 3)

    for total in replay(tenths, autobit.tensor(0.1), autobit.tensor(1.0)):
        np.testing.assert_allclose(shown(total), 4.1 * 59 * 61, rtol=2e-5)


def convolution_case(rng, dtype, x_shape, weight_shape, *settings):
    """A function of three operands, those operands, and its results."""

    def both_ways(x, weight, seed):
        y = F.conv2d(x, weight, None, *settings)
        return y.detach(), *autobit.autograd.grad(y, (x, weight), seed)

    x, weight = (operand(rng, shape, dtype).requires_grad_() for shape in (x_shape, weight_shape))
    seed = operand(rng, F.conv2d(x.to("meta"), weight.to("meta"), None, *settings).shape, dtype)
    operands = x, weight, seed
    return both_ways, operands, convolution_by_taps(*map(shown, operands), *settings)


@pytest.mark.parametrize(
    ("dtype", "stride", "kernel", "groups"),
    [("float32", (2, 2), 3, 1), ("complex64", (1, 3), 2, 1), ("float64", (2, 1), 1, 2)],
)
def test_strided_convolutions_of_many_channels(replay, dtype, stride, kernel, groups):
    shapes = (3, 19 * groups, 7, 10), (6, 19, kernel, kernel)
    settings = stride, (1, 0), (1, 1), groups
    function, operands, expected = convolution_case(
        np.random.default_rng(0), dtype, *shapes, *settings
    )
    assert_equal(replay(function, *operands), expected)


@pytest.mark.slow
def test_filters_whose_terms_lie_pages_apart(replay):
    shapes, settings = ((16, 130, 2, 3), (128, 130, 3, 3)), ((1, 1), (1, 1), (1, 1), 1)
    function, operands, expected = convolution_case(
        np.random.default_rng(0), "float32", *shapes, *settings
    )
    assert_equal(replay(function, *operands), expected)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_large_eager_convolution_is_a_program(monkeypatch, dtype):
    monkeypatch.setattr(convolution, "_WORTH_A_PROGRAM", 1)
    for kernel in "convolve", "transpose_for_input", "transpose_for_weight":
        monkeypatch.setattr(convolution.kernels, kernel, None)
    shapes, settings = ((2, 8, 9, 12), (10, 4, 3, 2)), ((2, 1), (1, 2), (1, 2), 2)
    function, operands, expected = convolution_case(
        np.random.default_rng(0), dtype, *shapes, *settings
    )
    assert_equal(function(*operands), expected)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_an_eager_stack_of_thin_matrices_with_gaps(dtype):
    rng = np.random.default_rng(0)
    for count, rows, depth, columns in (5, 1, 3, 16), (40, 4, 70, 130):
        a = operand(rng, (rows, count, depth), dtype).transpose(0, 1)
        b = operand(rng, (depth, columns), dtype)
        assert_equal([a @ b], [shown(a) @ shown(b)])


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "stride"), [("float32", (1, 1)), ("complex64", (2, 3))])
def test_large_eager_convolutions_of_varying_sizes_share_programs(monkeypatch, dtype, stride):
    monkeypatch.setattr(convolution, "_WORTH_A_PROGRAM", 1)
    monkeypatch.setattr(program, "_LEAST_BORROWED", 1024)
    monkeypatch.setattr(single_call, "_families", {})
    rng = np.random.default_rng(0)
    sizes = rng.integers([2, 9, 9], [6, 40, 40], (24, 3)).tolist()
    for batch, *plane in (*sizes, (1, 9, 9), (2, 1, 2), (2, 3, 4)):
        shapes = (batch, 8, *plane), (10, 4, 3, 2)
        function, operands, expected = convolution_case(
            rng, dtype, *shapes, stride, (1, 2), (1, 2), 2
        )
        assert_equal(function(*(x.contiguous() for x in operands)), expected)
    families = single_call._families.values()
    assert len(families) == 3 and all(len(x.exact) + len(x.general) <= 10 for x in families)

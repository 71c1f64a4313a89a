"""Native code stays inside its tensors. An access past a dead page would end the process."""

import mmap

import numpy as np
import pytest

import autobit as ab
from autobit.core.layout import address
from autobit.nn import functional as F
from tests.fences import forbid_page

pytestmark = pytest.mark.usefixtures("generated_kernels")

PAGE = mmap.PAGESIZE
# Below and above the threshold of generated loops, and with a tail for every vector width.
SHAPES = [(7, 9), (67, 63)]


def fenced(values, step=1, at_end=True):
    """A copy with every `step`th element used, whose last or first byte touches a dead page."""
    strides = [
        step * values.itemsize * int(np.prod(values.shape[n + 1 :])) for n in range(values.ndim)
    ]
    span = ((values.size - 1) * step + 1) * values.itemsize if values.size else 0
    end = PAGE + -(-span // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, end + PAGE), np.uint8)
    for start in 0, end:
        forbid_page(address(memory) + start)
    array = np.ndarray(values.shape, values.dtype, memory, end - span if at_end else PAGE, strides)
    array[...] = values
    return array


def numbers(shape, dtype="float32", seed=0):
    """Small whole numbers, on which no order of summation rounds."""
    real, imag = np.random.default_rng(seed).integers(-3, 4, (2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


def replayed(function):
    """`function`, compiled, and captured on the arguments of each call before it is replayed."""
    compiled = ab.compile(function, fullgraph=True)

    def call(*arguments):
        compiled(*arguments)
        replays = compiled.explain().replays
        result = compiled(*arguments)
        assert compiled.explain().replays == replays + 1
        return result

    call.compiled = compiled
    return call


@pytest.fixture(params=["eager", "compiled"])
def mode(request):
    return replayed if request.param == "compiled" else lambda function: function


def assert_equal(actual, expected):
    for tensor, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(tensor.numpy(force=True), wanted)


def window_sums(x):
    return x[:-1, :-1] + x[1:, :-1] + x[:-1, 1:] + x[1:, 1:]


def window_maxima(x):
    return np.lib.stride_tricks.sliding_window_view(x, (2, 2)).max((2, 3))


def mixed_work(x, rows):
    """A generated map, two folds, a product, a gather, a scatter and both kinds of window."""
    windows = F.conv2d(x[None], x.new_ones(1, 1, 2, 2))[0], F.max_pool2d(x.real[None], 2, 1)[0]
    scattered = x.new_zeros(x.shape).index_add(0, rows, x)
    return x * x.conj() + 1, x.sum(0), x.sum(1), x @ x.T, x[rows], scattered, *windows


def mixed_values(x, rows):
    scattered = np.zeros(x.shape, x.dtype)
    np.add.at(scattered, rows, x)
    windows = window_sums(x), window_maxima(x.real)
    return x * x.conj() + 1, x.sum(0), x.sum(1), x @ x.T, x[rows], scattered, *windows


def rows_for(x):
    return np.arange(len(x))[::-1] // 2 * 2


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("dtype", "step"), [("float32", 1), ("float32", 2), ("complex64", 1)])
def test_reads_stop_at_a_dead_page(mode, shape, dtype, step):
    x, work = numbers(shape, dtype), mode(mixed_work)
    for at_end in True, False:
        arrays = fenced(x, step, at_end), fenced(rows_for(x), 1, at_end)
        for array in arrays:
            array.flags.writeable = False
        assert_equal(work(*map(ab.from_numpy, arrays)), mixed_values(x, rows_for(x)))


@pytest.mark.parametrize("step", [1, 2, 3])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "float64", "complex64"])
def test_every_vector_tail(dtype, step):
    for length in range(4096, 4096 + 66):
        x, y = numbers((length,), dtype), numbers((length,), dtype, seed=1)
        given, out = ab.from_numpy(fenced(x, step)), fenced(y, step)
        ab.from_numpy(out).add_(given)
        np.testing.assert_array_equal(out, x + y)
        assert given.sum().item() == x.sum(dtype=complex)
        if dtype == "complex64":
            assert_equal([given.conj().imag * 2], [-2 * x.imag])


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_writes_stop_at_a_dead_page_and_keep_out_of_gaps(mode, shape):
    def write(x, rows, product, turned, table):
        ab.mm(x, x.T, out=product)
        turned.copy_(x.T)
        table.zero_().index_add_(0, rows, x)

    x = numbers(shape)
    rows, write = rows_for(x), mode(write)
    for step in 1, 2:
        expected = x @ x.T, x.T, mixed_values(x, rows)[5]
        wholes = [fenced(np.full(step * y.size - step + 1, 9, y.dtype)) for y in expected]
        outs = [ab.from_numpy(whole[::step].reshape(y.shape)) for whole, y in zip(wholes, expected)]
        write(ab.from_numpy(fenced(x)), ab.tensor(rows), *outs)
        assert_equal(outs, expected)
        assert step == 1 or all((whole[1::2] == 9).all() for whole in wholes)


@pytest.mark.parametrize("shape", [(0,), (0, 5000), (5000, 0), (3, 0, 5000)], ids=str)
def test_empty_tensors_touch_nothing(mode, shape):
    def work(x):
        flat = x.unsqueeze(0).flatten(0, -2)[:4]
        return x.add_(1) * 2, x.sum(0), x.sum(-1), x.sum(), flat @ flat.T, x[x.new_zeros(0).long()]

    x = np.zeros(shape, np.float32)
    height = min(int(np.prod(shape[:-1])), 4)
    expected = x, x.sum(0), x.sum(-1), 0, np.zeros((height, height)), x[:0]
    assert_equal(mode(work)(ab.from_numpy(fenced(x))), expected)


def unaligned(x):
    array = np.ndarray(x.shape, x.dtype, fenced(np.zeros(x.nbytes + 1, np.uint8), at_end=False), 1)
    array[...] = x
    return array


def packed(x):
    records = np.zeros(x.shape, [("value", x.dtype), ("flag", "u1")])
    records["value"] = x
    return records["value"]


UNSHAREABLE = {
    "unaligned": unaligned,
    "in packed records": packed,
    "byte-swapped": lambda x: fenced(x.astype(x.dtype.newbyteorder())),
    "reversed": lambda x: np.flip(fenced(np.flip(x))),
}


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("form", UNSHAREABLE)
def test_odd_arrays_are_copied_or_refused(mode, shape, form):
    x = numbers(shape)
    odd, rows = UNSHAREABLE[form](x), UNSHAREABLE[form](rows_for(x))
    with pytest.raises(ValueError, match=r"copy it with autobit\.tensor"):
        ab.from_numpy(odd)
    with pytest.raises(ValueError, match="cannot share memory"):
        ab.asarray(odd, copy=False)
    work = mode(mixed_work)
    for convert in ab.tensor, ab.as_tensor, ab.asarray:
        assert_equal(work(convert(odd), convert(rows)), mixed_values(x, rows_for(x)))
    plain = ab.tensor(x)
    assert_equal([plain + odd, odd * plain, plain[rows]], [2 * x, x * x, x[rows]])


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_read_only_memory_is_never_written(shape, tmp_path):
    values = numbers(shape)
    np.save(tmp_path / "x.npy", values)
    x, rows = ab.from_numpy(np.load(tmp_path / "x.npy", mmap_mode="r")), ab.tensor([0])
    writes = [
        lambda x: x.add_(1),
        lambda x: x.T.zero_(),
        lambda x: x.data.normal_(),
        lambda x: x.as_strided((5,), (2,)).neg_(),
        lambda x: x.new_empty(0).set_(x).fill_(1),
        lambda x: x.detach().resize_(5).zero_(),
        lambda x: x.view(ab.int32).zero_(),
        lambda x: x.unfold(1, 2, 2).zero_(),
        lambda x: x.index_add_(0, rows, x[:1]),
        lambda x: x.__setitem__(rows, 1),
        lambda x: ab.mm(x, ab.eye(shape[1]), out=x),
    ]
    # What was captured on writable memory must not be replayed on this.
    compiled = ab.compile(lambda x: x.mul_(2))
    for _ in range(2):
        compiled(ab.tensor(values))
    for write in *writes, compiled:
        with pytest.raises(RuntimeError, match="read-only"):
            write(x)


@pytest.mark.parametrize("length", [63, 5003])
def test_raw_windows_reach_the_last_element_and_no_further(length):
    values = numbers((length,))
    x, half = ab.from_numpy(fenced(values)), length // 2
    for window in x[3:4].as_strided, lambda n, s, at: ab.empty(0).set_(x, at, n, s):
        assert_equal([window((half + 1,), (2,), 0) + 1], [values[::2] + 1])
        assert window((0, 9), (2**40, 2**40), 2**40).sum() == 0
        for size, stride, offset in [
            ((half + 1,), (2,), 1),
            ((length + 1,), (1,), 0),
            ((1,), (1,), length),
            ((2,), (-1,), 5),
            ((1,), (1,), -1),
            ((5,), (2**62,), 0),  # its last offset wraps round to zero in int64
            ((2**32, 2**32), (0, 0), 0),
            ((1,), (1,), 2**64),
        ]:
            with pytest.raises(RuntimeError, match="out of bounds"):
                window(size, stride, offset)
    tail = x[half:].resize_(length)
    assert_equal([tail.add_(1)[: half + 1], x], [values[half:] + 1, values])


REBINDINGS = {
    "data": lambda x, small: setattr(x, "data", small),
    "data of another dtype": lambda x, small: setattr(x, "data", x.detach().half()),
    "set_": lambda x, small: x.set_(small),
    "resize_": lambda x, small: x.resize_(2 * len(x), x.shape[1]).fill_(2),
    "as_strided_": lambda x, small: x.as_strided_(x.shape, (0, 1), x.numel() - x.shape[1]),
    "transpose_": lambda x, small: x.transpose_(0, 1),
}


@pytest.mark.parametrize("is_state", [False, True])
@pytest.mark.parametrize("change", REBINDINGS)
def test_a_replay_follows_a_tensor_to_other_memory(change, is_state):
    x = ab.from_numpy(fenced(numbers(SHAPES[1])))
    compiled = ab.compile(lambda *given: (given[0] if given else x).float().sum(0) * 2)
    arguments = () if is_state else (x,)
    for _ in range(2):
        compiled(*arguments)
    REBINDINGS[change](x, ab.from_numpy(fenced(numbers((3, 4)))))
    for _ in range(2):
        assert_equal([compiled(*arguments)], [x.numpy().sum(0) * 2])


INDEXED = {
    "getitem": lambda x, at: x[at],
    "two indices": lambda x, at: x[at * 0, at],
    "index_select": lambda x, at: x.index_select(1, at),
    "gather": lambda x, at: x.gather(0, at[:, None]),
    "take": lambda x, at: x[0].take(at),
    "embedding": lambda x, at: F.embedding(at, x),
    "embedding_bag": lambda x, at: F.embedding_bag(at[None], x),
    "cross_entropy": lambda x, at: F.cross_entropy(x[:1].expand(len(at), -1), at),
    "one_hot": lambda x, at: F.one_hot(at, len(x)),
    "index_put_": lambda x, at: x.index_put_((at,), x[0] * 0, accumulate=True),
    "index_add_": lambda x, at: x.index_add_(0, at, x.new_zeros(len(at), len(x))),
    "scatter_": lambda x, at: x.scatter_(0, at[:, None], 1.0),
    "max_unpool": lambda x, at: F.max_unpool1d(at[None] * 1.0, at[None], 2, output_size=[len(x)]),
}


@pytest.mark.parametrize("op", INDEXED)
@pytest.mark.parametrize("size", [6, 130])
def test_an_index_that_goes_bad_between_calls(mode, op, size):
    x, at = ab.from_numpy(fenced(numbers((size, size)))), fenced(np.arange(size // 2) * 2 + 1)
    function, index = mode(INDEXED[op]), ab.from_numpy(at)
    expected, before = function(x, index).numpy().copy(), x.numpy().copy()
    compiled = getattr(function, "compiled", function)
    # These pass for small ones if they are cut to 32 bits, or multiplied by a stride.
    for bad in size, -size - 1, 2**32, 2**62, -(2**63):
        at[-1] = bad
        with pytest.raises((IndexError, RuntimeError), match=str(bad)):
            compiled(x, index)
        assert_equal([x], [before])
    at[-1] = size - 1
    assert_equal([compiled(x, index)], [expected])


@pytest.fixture(scope="module")
def vast():
    """Over 2**32 bytes, in pages that cost nothing until they are touched."""
    return mmap.mmap(-1, 2**32 + 2**29, access=mmap.ACCESS_COPY)


@pytest.mark.parametrize("width", [9, 1031])
@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.slow
def test_offsets_past_two_to_the_31(mode, vast, dtype, width):
    memory = np.frombuffer(vast, dtype)
    stride, flat = (len(memory) - width) // 4, ab.from_numpy(memory)
    view = np.ndarray((5, width), dtype, memory, 0, (stride * memory.itemsize, memory.itemsize))
    view[...] = x = numbers(view.shape, dtype)
    spread, rows = flat.as_strided(x.shape, (stride, 1)), rows_for(x)
    assert_equal(mode(mixed_work)(spread, ab.tensor(rows)), mixed_values(x, rows))

    def far_ends(flat, at):
        spread = flat.unfold(0, width, stride)
        spread.T.copy_(spread.T * 0 + 2)
        flat[at] = 7
        return flat[at - 1], flat[4 * stride :][:width] + 1, spread.T.amax(1)

    found = mode(far_ends)(flat, ab.tensor([4 * stride + 1]))
    last = np.where(np.arange(width) == 1, 7, 2)
    assert_equal(found, [[2], last + 1, last])
    np.testing.assert_array_equal(view, [*np.full((4, width), 2), last])


def test_more_than_two_to_the_31_elements(mode):
    count = 2**31 + 67
    ones = ab.ones(67, dtype=ab.int8).expand(count // 67 + 1, 67)
    assert mode(ab.sum)(ones).item() == ones.numel() > count


def test_padding_that_a_stride_skips_takes_no_memory(mode):
    def step(x, weight):
        y = F.conv2d(x, weight, stride=2**30, padding=2**30)
        return y.detach(), *ab.autograd.grad(y.sum(), (x, weight))

    x, weight = numbers((1, 1, 2, 2)), numbers((1, 1, 2, 2), seed=1)
    y = np.pad([[(x * weight).sum()]], 1)[None, None, :3, :3]
    found = mode(step)(*(ab.tensor(a, requires_grad=True) for a in (x, weight)))
    assert_equal(found, [y, weight, x])

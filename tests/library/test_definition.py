"""Users' ops pass the suite that autobit's own pass, and registration refuses mistakes."""

import copy
import inspect
import pickle

import numba
import numpy as np
import pytest

import autobit
from autobit.dispatch import OPS
from autobit.library import register_op
from autobit.testing import OpInfo, Sample, assert_close, op_tests

DOUBLES = (autobit.float64, autobit.complex128)


@register_op(backward=lambda grad, x, k: grad * k * (k * x).cos().conj())
def wave(x, k=1.0):
    """A sine."""
    return np.sin(k * x)


hypot = register_op(
    np.hypot,
    backward=[lambda grad, x1, out: grad * x1 / out, lambda grad, x2, out: grad * x2 / out],
)


@register_op(backward=lambda grad, x: grad[0] + 2 * x.conj() * grad[1])
def moments(x):
    return x.sum(), (x * x).sum(), np.int64(x.size)


@register_op(backward=lambda grad, weights: [grad * w for w in weights])
def blend(*xs, weights):
    return sum(w * x for w, x in zip(weights, xs))


@register_op(bits="native", backward=lambda grad, x: grad * 3 * (x * x).conj())
def native_cube(x, *, bits):
    ((neg, conj),) = bits
    cube = x * x * x
    cube = cube.conj() if conj else cube
    return -cube if neg else cube


def spread(grad, x_shape):
    whole = grad.new_zeros(x_shape)
    whole[1::2] = grad
    return whole


odd_rows = register_op(lambda x: x[1::2], name="odd_rows", bits="fall_through", backward=spread)
positive = register_op(
    lambda x: x[x > 0], name="positive", differentiable=False, static_shape=False
)


def sine(x, k=1.0):
    return np.sin(k * x)


def one(make):
    return [make((4, 3)), make((0, 3))]


def blends(make):
    yield Sample(make(3), make((2, 3)), make(()), weights=(1.0, 2.0, 3.0))


test_registered_op = op_tests(
    OpInfo(wave, lambda make: [(make((2, 3)), 0.5), make(())], sine, DOUBLES),
    OpInfo(hypot, lambda make: [(make((2, 3)), make(3)), (2.0, make(3))], np.hypot),
    OpInfo(moments, one, lambda x: (x.sum(), np.square(x).sum(), x.size), DOUBLES),
    OpInfo(blend, blends, lambda x, y, z, weights: x + 2 * y + 3 * z, autobit.float64),
    OpInfo(native_cube, one, lambda x: x**3, DOUBLES),
    OpInfo(odd_rows, one, lambda x: x[1::2], autobit.complex128),
    OpInfo(positive, one, lambda x: x[x > 0], autobit.float32, differentiable=False),
)


def test_op_looks_like_its_kernel():
    assert (wave.__name__, wave.__doc__) == ("wave", "A sine.")
    assert str(inspect.signature(wave)) == "(x, k=1.0)"
    assert wave(autobit.ones(1, requires_grad=True)).grad_fn.name() == "WaveBackward"


def test_op_survives_pickle_and_deepcopy():
    assert pickle.loads(pickle.dumps(wave)) is copy.deepcopy(wave) is wave


def test_users_ops_stay_out_of_the_table_of_autobits_own(register):
    before = dict(OPS)
    mine = register(np.negative, name="add")
    assert mine(autobit.ones(2)).tolist() == [-1, -1]
    assert before == OPS
    assert (autobit.ones(1) + 1).item() == 2


def test_view_op_shares_memory_and_hands_on_bits():
    z = autobit.tensor([1j, 2j, 3j, 4j])
    view = odd_rows(z.conj())
    view.add_(1j)
    assert view.is_conj() and z.tolist() == [1j, 1j, 3j, 3j]


def test_native_kernel_sees_the_stored_memory(register):
    seen = []
    op = register(lambda x, n, y, bits: seen.append((x.tolist(), bits)) or x, bits="native")
    op(autobit.tensor([1j]).conj(), 3, autobit.ones(1).neg_view())
    assert seen == [([1j], ((False, True), (True, False)))]


def test_kernel_is_picked_by_the_promoted_dtype(register):
    op = register(lambda x, y: x + y, dtypes=[autobit.float32])
    op.register_kernel(autobit.float64, autobit.int64)(np.subtract)
    one, two = autobit.ones(1), autobit.tensor([2])
    assert [op(one, two).item(), op(one.double(), one).item(), op(two, two).item()] == [3, 0, 0]
    assert OpInfo(op, blends).dtypes == (autobit.float32, autobit.float64, autobit.int64)
    with pytest.raises(NotImplementedError, match=r"mine: there is no kernel for .*complex64"):
        op(one, one * 1j)
    with pytest.raises(TypeError, match=r"signature \(y, x\) does not match"):
        op.register_kernel(autobit.int8)(lambda y, x: x)


def test_duplicate_name_is_refused():
    with pytest.raises(ValueError, match=r"'wave' is already registered.*replace=True"):
        register_op(np.sin, name="wave")


CELL = """
@register_op
def in_a_cell(x):
    return x + {}
"""


def test_running_a_cell_again_redefines_the_op():
    notebook = {"register_op": register_op, "autobit": autobit}
    exec(CELL.format(1) + "step = autobit.compile(lambda x: in_a_cell(x) * 2)", notebook)
    old, x = notebook["in_a_cell"], autobit.zeros(1)
    assert [notebook["step"](x).item() for _ in range(3)] == [2, 2, 2]
    exec(CELL.format(5), notebook)
    assert [notebook["step"](x).item() for _ in range(3)] == [10, 10, 10]
    assert old(x).item() == 1
    with pytest.raises(ValueError, match="already registered"):
        exec(CELL.format(1) * 2, notebook)


@pytest.mark.parametrize(
    ("kernel", "options", "kind", "message"),
    [
        (lambda x: x, {"name": None}, ValueError, "name="),
        ("name", {}, TypeError, "pass a function"),
        (lambda x: x, {"bits": "lazy"}, ValueError, "fall_through"),
        (lambda x: x, {"bits": "native"}, TypeError, "must take `bits`"),
        (lambda x: x, {"dtypes": ["float"]}, TypeError, "autobit dtype"),
        (lambda x: x, {"backward": lambda grad, y: y}, TypeError, "any of x, out, x_shape"),
        (lambda x: x, {"backward": lambda x, grad: x}, TypeError, "`grad` first"),
        (lambda x: x, {"backward": lambda x: x}, TypeError, "`grad` first"),
        (lambda x: x, {"backward": lambda: 0}, TypeError, "does not match"),
        (lambda x: x, {"backward": [None, None]}, TypeError, "2 backward rules"),
        (lambda x: x, {"backward": {"y": None}}, TypeError, r"rules for \['y'\]"),
        (lambda x: x, {"backward": [None], "differentiable": False}, ValueError, "no backward"),
        (numba.guvectorize("(n)->(n)")(lambda x, y: None), {}, TypeError, "without types"),
    ],
)
def test_bad_registration(register, kernel, options, kind, message):
    with pytest.raises(kind, match=message):
        register(kernel, **options)


def test_call_that_does_not_match():
    with pytest.raises(TypeError, match=r"wave: .*'q'; call it as wave\(x, k=1.0\)"):
        wave(autobit.ones(1), q=2)
    with pytest.raises(TypeError, match=r"wave: expected a tensor .* \(ndarray\)"):
        wave(np.ones(1))


def test_compiled_step_with_backward():
    def step(x):
        return autobit.autograd.grad(wave(x.conj(), 2.0).real.sum(), x)[0]

    compiled = autobit.compile(step, fullgraph=True)
    for value in 0.5j, 1 + 1j, 2 - 1j:
        x = autobit.tensor([value], dtype=autobit.complex128, requires_grad=True)
        assert_close(compiled(x).item(), 2 * np.cos(2 * np.conj(value)))
    assert compiled.explain().replays == 2


def test_replay_follows_what_the_kernel_and_the_rule_read(register):
    factor = 2.0
    op = register(lambda x: x * factor, backward=lambda grad: grad * factor)

    @autobit.compile(fullgraph=True)
    def step(x):
        y = op(x)
        return y.detach(), autobit.autograd.grad(y, x)[0]

    x = autobit.ones((), requires_grad=True)
    assert [y.item() for _ in range(3) for y in step(x)] == [2] * 6
    factor = 3.0
    assert [y.item() for _ in range(3) for y in step(x)] == [3] * 6
    op.register_backward(lambda grad: -grad)
    assert [step(x)[1].item() for _ in range(3)] == [-1] * 3


def test_replay_refuses_a_shape_that_changes_undeclared(register):
    op = register(lambda x: x[x > 0])
    step = autobit.compile(lambda x: op(x).sum())
    assert [step(autobit.ones(3)).item() for _ in range(2)] == [3, 3]
    with pytest.raises(RuntimeError, match=r"now returns \(float32\[1\]\).*static_shape=False"):
        step(autobit.tensor([1.0, 0, 0]))


def test_replay_follows_what_a_view_kernel_reads(register):
    start = 0
    op = register(lambda x: x[start:], bits="fall_through")
    step, x = autobit.compile(lambda x: op(x).sum(), fullgraph=True), autobit.ones(3)
    assert [step(x).item() for _ in range(3)] == [3] * 3
    start = 2
    assert [step(x).item() for _ in range(3)] == [1] * 3


def test_vmap_shows_the_kernel_one_example_at_a_time(register):
    op = register(lambda x, y: np.convolve(x, y))
    rows = autobit.tensor([[1.0, 2.0], [0.0, 1.0]])
    result = autobit.func.vmap(op, (0, None))(rows.neg_view(), autobit.ones(2))
    assert result.tolist() == [[-1, -3, -2], [0, -1, -1]]
    for ragged in positive, register(lambda x: x[x > 0]):
        with pytest.raises(RuntimeError, match="vmap"):
            autobit.func.vmap(ragged)(rows)


def test_compiled_per_sample_gradients():
    per_sample = autobit.func.vmap(autobit.func.grad(lambda x: wave(x, 2.0).sum()))
    step = autobit.compile(per_sample, fullgraph=True)
    for start in range(3):
        values = np.arange(start, start + 6.0).reshape(3, 2)
        assert_close(step(autobit.tensor(values)).numpy(), 2 * np.cos(2 * values))
    assert step.explain().replays == 2

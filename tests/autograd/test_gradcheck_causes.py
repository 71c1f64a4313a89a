"""Planted faults: each is caught, and named for what it is."""

import inspect
import itertools

import numpy as np
import pytest

import autobit
from autobit.autograd import Function, GradcheckError, gradcheck, gradgradcheck
from autobit.core.base import wrap
from autobit.library import register_op

pytestmark = pytest.mark.slow

DTYPES = {
    "double": {float: np.float64, complex: np.complex128},
    "single": {float: np.float32, complex: np.complex64},
}
DTYPES["single_only"] = DTYPES["single"]


def custom(forward, backward, single_only=False):
    class Planted(Function):
        @staticmethod
        def forward(ctx, *args):
            if single_only and args[0].dtype.to_real() is not autobit.float32:
                raise TypeError("this kernel exists in single precision only")
            ctx.save_for_backward(*args)
            return forward(*args)

        @staticmethod
        def backward(ctx, grad):
            return backward(grad, *ctx.saved_tensors)

    return Planted.apply


def leaves(kind, *shapes, precision="double"):
    rng = np.random.default_rng(7)
    parts = [rng.uniform(0.5, 1.5, (2, *shape)) for shape in shapes]
    arrays = [real + 1j * imag if kind is complex else real for real, imag in parts]
    return [
        autobit.tensor(np.array(x, DTYPES[precision][kind]), requires_grad=True) for x in arrays
    ]


def failure(function, inputs, check=gradcheck, **options):
    with pytest.raises(GradcheckError) as caught:
        check(function, inputs, **options)
    assert len(str(caught.value).splitlines()) <= 15
    return caught.value.report


def raw(tensor):
    """What a kernel that ignores the bits would read."""
    return wrap(tensor._array)


def without_conj_bit(tensor):
    return tensor.conj() if tensor.is_conj() else tensor


def last_scaled(gradient, factor):
    gradient = gradient.clone(memory_format=autobit.contiguous_format)
    gradient.view(-1)[-1] *= factor
    return gradient


def square(x):
    return x * x


def power(z):
    return (z * z.conj()).real


def jittered(x, counter=itertools.count()):  # noqa: B008
    return x * x + 1e-3 * next(counter)


def add(x, b):
    return x + b


exp, sin, mul, matmul = autobit.exp, autobit.sin, autobit.mul, autobit.matmul
V, M, SQ = [(4,)], [(2, 3)], [(3, 3)]
# By cause: the name, the kind of number, the shapes, the forward and the wrong backward.
FAULTS = {
    "conjugate": [
        ("square", complex, V, square, lambda g, z: g * 2 * z),
        ("scalar", complex, [()], exp, lambda g, z: g * z.exp()),
        ("on_grad_out", complex, M, sin, lambda g, z: (g * z.cos()).conj()),
        ("on_result", complex, V, square, lambda g, z: g.conj() * 2 * z),
        ("real_output", complex, V, power, lambda g, z: 2 * g * z.conj()),
        ("real_input", float, V, lambda x: (1j * x).exp(), lambda g, x: g * 1j * (1j * x).exp()),
        ("matmul", complex, [(2, 3), (3, 4)], matmul, lambda g, a, b: (g @ b.T, a.mH @ g)),
        ("of_conj", complex, V, lambda z: z.conj().clone(), lambda g, z: g),
    ],
    "sign": [
        ("cos", float, V, autobit.cos, lambda g, x: g * x.sin()),
        ("scalar", float, [()], autobit.reciprocal, lambda g, x: g / (x * x)),
        ("complex", complex, M, exp, lambda g, z: -g * z.exp().conj()),
        ("second_input", float, V * 2, autobit.sub, lambda g, x, y: (g, g)),
    ],
    "constant factor": [
        ("square", float, V, square, lambda g, x: g * x),
        ("scalar", float, [()], lambda x: x**3, lambda g, x: g * x * x),
        ("mean", float, M, autobit.mean, lambda g, x: g.expand(2, 3)),
        ("complex", complex, V, power, lambda g, z: g * z),
        ("two_percent", float, M, sin, lambda g, x: 1.02 * g * x.cos()),
        ("negative", float, V, exp, lambda g, x: -3 * g * x.exp()),
        ("imaginary", complex, V, exp, lambda g, z: 1j * g * z.exp().conj()),
        ("fft", complex, V, autobit.fft.fft, lambda g, z: autobit.fft.ifft(g)),
    ],
    "transposed": [
        ("operand", float, [(2, 3), (3, 3)], matmul, lambda g, a, b: (g @ b, a.T @ g)),
        ("result", float, [(2, 3), (2, 3)], lambda a, b: a.T @ b, lambda g, a, b: (b @ g, a @ g)),
        ("weight", float, [(2, 3), (3, 3)], matmul, lambda g, a, b: (g @ b.T, g.T @ a)),
        (
            "complex",
            complex,
            [(3, 3), (3,)],
            matmul,
            lambda g, a, v: (g.outer(v.conj()), a.conj() @ g),
        ),
        ("not_square", float, M, lambda x: x.T.clone(), lambda g, x: g.reshape(2, 3)),
        ("derivative", float, SQ, square, lambda g, x: 2 * g * x.T),
        ("grad_out", complex, SQ, square, lambda g, z: 2 * g.T * z.conj()),
        ("cumsum", float, V, lambda x: x.cumsum(0), lambda g, x: g.cumsum(0)),
    ],
    "imaginary part": [
        ("of_result", complex, V, square, lambda g, z: (2 * g * z.conj()).real),
        ("of_grad_out", complex, M, exp, lambda g, z: g.real * z.exp().conj()),
        ("of_derivative", complex, V, square, lambda g, z: 2 * g * z.real),
        ("real_output", complex, [()], power, lambda g, z: 2 * g * z.real),
    ],
    "broadcast": [
        ("bias", float, [(3, 4), (4,)], add, lambda g, x, b: (g, g[0])),
        ("scalar", float, [(4,), ()], mul, lambda g, x, s: (g * s, (g * x)[-1])),
        ("column", complex, [(3, 4), (3, 1)], add, lambda g, x, b: (g, g[:, :1])),
        ("one_of_two", float, [(2, 3, 4), (4,)], add, lambda g, x, b: (g, g.sum(1)[0])),
    ],
    "kink": [
        ("relu", float, V, lambda x: x.clamp(min=1), lambda g, x: g * (x > 1)),
        ("step", float, M, autobit.floor, lambda g, x: g * 0),
    ],
    "not deterministic": [
        ("forward", float, V, jittered, lambda g, x: 2 * g * x),
        ("random", complex, V, lambda z: z * autobit.rand(4), lambda g, z: g),
        ("backward", float, V, square, lambda g, x: g * x * (2 + autobit.rand(4) / 100)),
    ],
    "neg view": [
        ("grad_out", float, V, square, lambda g, x: 2 * raw(g) * x),
        ("saved_input", float, M, square, lambda g, x: 2 * g * raw(x)),
        ("forward", float, V, lambda x: raw(x).exp(), lambda g, x: g * x.exp()),
        ("cancelling", float, V * 2, lambda x, y: raw(x) * raw(y), lambda g, x, y: (g * y, g * x)),
        ("raises", float, V, exp, lambda g, x: g.view(autobit.uint8).view(g.dtype) * x.exp()),
    ],
    "conj view": [
        ("grad_out", complex, V, square, lambda g, z: 2 * without_conj_bit(g) * z.conj()),
        ("saved_input", complex, V, square, lambda g, z: 2 * g * without_conj_bit(z).conj()),
    ],
    None: [
        ("other_formula", float, V, sin, lambda g, x: g * x.sin()),
        ("other_formula_scalar", float, [()], lambda x: x**3, lambda g, x: 3 * g * x),
        ("other_formula_complex", complex, [()], exp, lambda g, z: g * z.cos().conj()),
        ("missing_term", float, M, lambda x: x * x.exp(), lambda g, x: g * x.exp()),
        ("one_element", float, M, exp, lambda g, x: last_scaled(g * x.exp(), 1.02)),
        (
            "one_element_complex",
            complex,
            V,
            exp,
            lambda g, z: last_scaled(g * z.exp().conj(), 1.02),
        ),
        (
            "one_of_a_sum",
            float,
            [(40,)],
            lambda x: x.sin().sum(),
            lambda g, x: last_scaled(g * x.cos(), 1.02),
        ),
        ("one_sign", float, V, exp, lambda g, x: last_scaled(g * x.exp(), -1)),
        ("only_diagonal", float, V, lambda x: x.cumsum(0), lambda g, x: g),
        ("shifted", float, V, square, lambda g, x: (2 * g * x).roll(1)),
        ("nothing", float, V, square, lambda g, x: None),
        ("nan", float, V, square, lambda g, x: g * float("nan")),
        ("not_linear", float, V, square, lambda g, x: 2 * g.abs() * x),
    ],
}
WORDS = {cause: cause for cause in FAULTS if cause} | {"sign": "wrong sign"}


@pytest.mark.parametrize(
    ("precision", "mode"),
    [("double", "full"), ("double", "fast"), ("single", "fast"), ("single_only", "full")],
)
@pytest.mark.parametrize(
    ("cause", "fault"),
    [pytest.param(cause, x[1:], id=f"{cause}-{x[0]}") for cause in FAULTS for x in FAULTS[cause]],
)
@pytest.mark.slow
def test_fault_is_named(cause, fault, precision, mode):
    kind, shapes, forward, backward = fault
    inputs = leaves(kind, *shapes, precision=precision)
    if cause == "kink":
        inputs[0].detach().view(-1)[1] = 1
    function = custom(forward, backward, precision == "single_only")
    report = failure(function, inputs, fast_mode=mode == "fast")
    assert report.cause == cause
    assert [x for x, words in WORDS.items() if words in str(report)] == [cause] * bool(cause)


BIG = [(60, 60)]


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize(
    ("cause", "kind", "shapes", "forward", "backward"),
    [
        ("conjugate", complex, BIG, square, lambda g, z: g * 2 * z),
        ("sign", float, BIG, lambda x: x.cos().sum(), lambda g, x: g * x.sin()),
        ("constant factor", float, BIG, square, lambda g, x: g * x),
        ("transposed", float, BIG * 2, matmul, lambda g, a, b: (g @ b, a.T @ g)),
        ("transposed", float, BIG, square, lambda g, x: (2 * g * x).T),
        ("transposed", float, [(50, 60)], lambda x: x.T.clone(), lambda g, x: g.reshape(50, 60)),
        ("imaginary part", complex, BIG, square, lambda g, z: (2 * g * z.conj()).real),
        ("broadcast", float, [(60, 60), (60,)], add, lambda g, x, b: (g, g[0])),
        (None, float, BIG, exp, lambda g, x: last_scaled(g * x.exp(), 1.02)),
    ],
)
def test_fault_is_named_from_a_sample(cause, kind, shapes, forward, backward, precision):
    inputs = leaves(kind, *shapes, precision=precision)
    report = failure(custom(forward, backward), inputs, fast_mode=True)
    assert (report.cause, report.node) == (cause, "PlantedBackward")
    assert report.analytic.shape == report.numeric.shape == (len(report.rows), len(report.columns))


def test_factor_has_its_value():
    report = failure(custom(square, lambda g, x: 0.75 * g * x), leaves(float, (3,)))
    assert report.factor == pytest.approx(0.375)
    assert "constant factor of 0.375." in str(report)


def test_mean_in_place_of_a_sum():
    report = failure(custom(add, lambda g, x, b: (g, g.mean(0))), leaves(float, (4, 3), (3,)))
    assert (report.input, report.factor) == (1, pytest.approx(0.25))
    assert "broadcast not summed" in str(report)


def test_a_kink_does_not_hide_a_fault():
    x = autobit.tensor([0.0, 0.1, 0.2, -1.0], dtype=autobit.float64, requires_grad=True)
    assert failure(autobit.relu, x).cause == "kink"
    assert failure(custom(autobit.relu, lambda g, x: 0.9 * g * (x > 0)), x).factor == pytest.approx(
        0.9
    )


def here():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno}"


@pytest.mark.parametrize("fast_mode", [False, True])
@pytest.mark.parametrize("precision", ["double", "single"])
def test_first_wrong_node_is_named_with_its_line(precision, fast_mode):
    right = custom(square, lambda g, z: 2 * g * z.conj())
    wrong = custom(sin, lambda g, z: g * z.cos())
    also_wrong, lines = custom(exp, lambda g, z: -g * z.exp().conj()), []

    def function(z, w):
        also_wrong(z)  # on no path to the result
        hidden = right(z) / 4 + (z.real * 0).relu()  # a kink that nothing feels
        hidden[0] *= 2
        hidden, _ = wrong(hidden @ w / 8), lines.append(here())
        return (also_wrong(hidden / 8) + hidden).abs().sum()

    inputs = leaves(complex, (2, 3), (3, 2), precision=precision)
    report = failure(function, inputs, fast_mode=fast_mode)
    assert (report.node, report.line, report.cause) == ("PlantedBackward", lines[0], "conjugate")
    assert f"called at {lines[0]}" in str(report)


def test_registered_op_is_named():
    op = register_op(
        lambda x: x * x, name="halved", backward=lambda grad, x: grad * x, replace=True
    )
    report = failure(lambda x: (op(x.exp()) + x).sum(), leaves(float, (3,)))
    assert (report.node, report.cause) == ("HalvedBackward", "constant factor")


def test_no_node_is_named_when_each_is_right():
    report = failure(lambda x: x.exp() * x.sin().detach(), leaves(float, (3,)))
    assert (report.node, report.cause) == (None, None)


def test_gradgradcheck_names_the_node():
    cut_off = custom(square, lambda g, x: 2 * g * x.detach())
    report = failure(lambda x: cut_off(x.sin()).exp(), leaves(float, (3,)), gradgradcheck)
    assert report.node == "PlantedBackward"


def test_refusal_of_a_bit_by_an_op_is_no_fault():
    assert gradcheck(autobit.view_as_real, leaves(complex, (3,)))


def test_bit_view_checks_can_be_switched_off():
    function = custom(square, lambda g, x: 2 * raw(g) * raw(x))
    assert gradcheck(function, leaves(float, (3,)), check_bit_views=False)

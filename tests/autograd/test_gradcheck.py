import pickle

import numpy as np
import pytest

import autobit
from autobit import dispatch
from autobit.autograd import Function, GradcheckError, gradcheck, gradgradcheck

both_modes = pytest.mark.parametrize("fast_mode", [False, True])


def variable(*shape, dtype=complex):
    real, imag = np.random.default_rng(sum(shape)).uniform(0.5, 2, (2, *shape))
    return autobit.from_numpy(np.array(real + 1j * imag if dtype is complex else real))


def leaf(*shape, dtype=complex):
    return variable(*shape, dtype=dtype).requires_grad_()


def square_with(rule):
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return rule(grad, *ctx.saved_tensors)

    return Square.apply


@both_modes
@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x * y.conj() / (x + 3),
        lambda x, y: (x * x.conj()).real * y.real,
        lambda x, y: x * x * 1j + y,
        lambda x, y: (x.t(), y * y, x.real > 1, None),
        lambda x, y: x[:0] * y,
        lambda x, y: x * x,
    ],
    ids=["mixed", "to_real", "to_complex", "several_outputs", "empty", "unused_input"],
)
def test_right_gradients_pass(check, function, dtype, fast_mode):
    inputs = leaf(2, 2, dtype=dtype), leaf(dtype=dtype)
    assert check(function, inputs, fast_mode=fast_mode, check_grad_dtypes=True) is True


@both_modes
@pytest.mark.parametrize(
    "disguise",
    [autobit.conj, autobit.neg_view, autobit.t, lambda z: z.mH.neg_view(), lambda z: z.conj().imag],
)
def test_bit_views_and_strided_inputs(disguise, fast_mode):
    x = disguise(variable(2, 3)).requires_grad_()
    stored, bits = x._array.copy(), x._bits
    assert gradcheck(lambda x: x * x * 1j, x, fast_mode=fast_mode)
    assert gradgradcheck(lambda x: x * x * x, x, fast_mode=fast_mode)
    wrong = square_with(lambda grad, x: -grad * 2 * x.conj())
    assert not gradcheck(wrong, x, fast_mode=fast_mode, raise_exception=False)
    assert (x._array == stored).all()
    assert (x._bits, x._version, x.grad) == (bits, 0, None)


@both_modes
def test_inputs_reached_by_closure(fast_mode):
    weight, data = leaf(3), variable(2, 3)
    assert gradcheck(lambda _: data * weight * weight, [weight], fast_mode=fast_mode)
    assert gradgradcheck(lambda _: data * weight * weight, [weight], fast_mode=fast_mode)
    assert not gradcheck(lambda _: weight * weight.detach(), [weight], raise_exception=False)


def test_other_arguments_repeated_and_non_leaf_inputs():
    x = leaf(2) * 2
    assert gradcheck(lambda a, scale, b, c: a * b * scale * c, (x, 3, x, variable(2)))


def test_works_inside_no_grad():
    with autobit.no_grad():
        assert not gradcheck(square_with(lambda grad, x: grad), leaf(2), raise_exception=False)
        assert gradgradcheck(lambda x: x * x, leaf(2))


def test_leaves_the_global_generator_alone():
    state = autobit.get_rng_state().tolist()
    gradgradcheck(lambda x: x * x, leaf(2), fast_mode=True)
    assert autobit.get_rng_state().tolist() == state


@both_modes
def test_input_is_restored_after_an_exception(fast_mode):
    x = leaf(3)
    before = x.tolist()

    def fragile(x):
        if x.tolist() != before:
            raise KeyError
        return x * x

    with pytest.raises(KeyError):
        gradcheck(fragile, x, fast_mode=fast_mode)
    assert x.tolist() == before


@both_modes
def test_message_names_the_worst_element(fast_mode):
    x = autobit.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=autobit.float64, requires_grad=True)
    wrong = square_with(lambda grad, x: grad * (2 * x + (x == 3) + 0.5 * (x == 1)))
    with pytest.raises(GradcheckError) as caught:
        gradcheck(lambda _, x: (x, wrong(x)), (None, x), fast_mode=fast_mode)
    assert str(caught.value).splitlines()[:3] == [
        "gradcheck: Jacobian mismatch for output 1 with respect to input 1",
        "  Worst element: d out[1, 0] / d in[1, 0]: analytic 7, numeric 6",
        "  2 of 16 entries are off (atol=1e-05, rtol=0.001).",
    ]
    report = pickle.loads(pickle.dumps(caught.value)).report
    assert str(report) == str(caught.value)
    assert (report.input, report.output, report.worst, report.cause) == (1, 1, (2, 2), None)
    np.testing.assert_allclose(report.analytic, np.diag([2.5, 4, 7, 8]))
    np.testing.assert_allclose(report.numeric, np.diag([2, 4, 6, 8]))


@both_modes
@pytest.mark.parametrize(
    "rule",
    [
        lambda grad, x: grad * 2 * x,
        lambda grad, x: grad.conj() * 2 * x.conj(),
        lambda grad, x: grad.real * 2 * x.conj(),
        lambda grad, x: grad * float("nan"),
        lambda grad, x: None,
    ],
)
def test_wrong_complex_gradients_fail(rule, fast_mode):
    with pytest.raises(RuntimeError, match=r"Jacobian mismatch.*\n.*\.(real|imag)"):
        gradcheck(square_with(rule), leaf(3), fast_mode=fast_mode)


def test_fast_mode_stays_sharp_on_large_inputs():
    x = leaf(100_000, dtype=float)
    assert gradcheck(lambda x: x * x, x, fast_mode=True)
    with pytest.raises(GradcheckError, match=r"constant factor of 0\.5"):
        gradcheck(square_with(lambda grad, x: grad * x), x, fast_mode=True)


def test_tolerances_and_step():
    slightly_off, x = square_with(lambda grad, x: grad * 2.02 * x), leaf(2, dtype=float)
    assert not gradcheck(slightly_off, x, raise_exception=False)
    assert gradcheck(slightly_off, x, rtol=0.02)
    assert gradcheck(slightly_off, x, atol=0.1)
    assert not gradcheck(lambda x: x * x * x, x, eps=0.5, raise_exception=False)


def test_detached_outputs():
    x = leaf(2)
    assert gradcheck(lambda x: (x * x, x.detach()), x)
    assert gradcheck(autobit.zeros_like, x)
    with pytest.raises(GradcheckError, match="does not require grad"):
        gradcheck(autobit.detach, x)


def test_backward_that_is_not_repeatable():
    noise = np.random.default_rng(0)
    noisy = square_with(lambda grad, x: grad * (2 * x.conj() + noise.uniform(0, 1e-8)))
    with pytest.raises(GradcheckError, match="not reentrant"):
        gradcheck(noisy, leaf(2))
    assert gradcheck(noisy, leaf(2), nondet_tol=1e-7)


def test_backward_that_ignores_grad_output():
    with pytest.raises(GradcheckError, match="not multiplied by grad_output"):
        gradcheck(square_with(lambda grad, x: 2 * x), leaf(dtype=float))


def test_undefined_gradients_must_count_as_zeros():
    class Twice(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return x.clone(), x.clone()

        @staticmethod
        def backward(ctx, first, second):
            return second if first is None else first

    with pytest.raises(GradcheckError, match="undefined"):
        gradcheck(Twice.apply, leaf(2))
    assert gradcheck(Twice.apply, leaf(2), check_undefined_grad=False)


@both_modes
@pytest.mark.parametrize(
    ("rule", "culprit"),
    [
        (lambda grad, x: grad * 2 * x.detach().conj(), "input 0"),
        (lambda grad, x: grad.detach() * 2 * x.conj(), "grad_output 0"),
        (lambda grad, x: (grad * 2 * x.conj()).detach(), "input 0"),
    ],
)
def test_gradgradcheck_finds_what_gradcheck_cannot(rule, culprit, fast_mode):
    assert gradcheck(square_with(rule), leaf(2), fast_mode=fast_mode)
    with pytest.raises(GradcheckError, match=f"the gradient of input 0.* respect to {culprit}"):
        gradgradcheck(square_with(rule), leaf(2), fast_mode=fast_mode)


def test_gradgradcheck_grad_outputs(monkeypatch):
    monkeypatch.setattr(dispatch, "OPS", {})
    seen = []
    spy = dispatch.Op("spy", lambda x: x.copy(), [lambda grad: seen.append(grad) or grad])
    assert gradgradcheck(spy, leaf(3), gen_non_contig_grad_outputs=True)
    assert not seen[0].is_contiguous()
    seen.clear()
    assert gradgradcheck(spy, leaf(3), variable(3).conj())
    assert seen[0].tolist() == variable(3).conj().tolist()


@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_bad_arguments(check):
    with pytest.raises(ValueError, match="no input requires grad"):
        check(autobit.neg, variable(2))
    with pytest.raises(TypeError, match="returned float"):
        check(lambda x: x.abs().sum().item(), leaf(2))
    with pytest.raises(ValueError, match="atol is -1"):
        check(autobit.neg, leaf(2), atol=-1)
    with pytest.raises(ValueError, match="positive step"):
        check(autobit.neg, leaf(2), eps=0)
    with pytest.raises(RuntimeError, match="single memory location"):
        check(autobit.neg, leaf(1).expand(3))


def square_with_tangent(rule):
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return grad * 2 * ctx.saved_tensors[0].conj()

        @staticmethod
        def jvp(ctx, tangent):
            return rule(tangent, *ctx.saved_tensors)

    return Square.apply


@both_modes
@pytest.mark.parametrize("dtype", [autobit.float64, autobit.complex128, autobit.complex64])
def test_every_mode_passes_a_right_function(dtype, fast_mode):
    x, y = (
        variable(*shape, dtype=complex if dtype.is_complex else float).to(dtype).requires_grad_()
        for shape in [(2, 2), (2,)]
    )

    def function(x, also_x, _):
        return (x * also_x).sin() @ y.conj(), x.t(), autobit.zeros_like(y)

    options = {"fast_mode": fast_mode, "check_batched_grad": True}
    forward = {"check_forward_ad": True, "check_batched_forward_grad": True}
    assert gradcheck(function, (x, x, y), **forward, **options)
    assert gradgradcheck(function, (x, x, y), check_fwd_over_rev=True, **options)


@both_modes
def test_wrong_tangent(fast_mode):
    wrong = square_with_tangent(lambda tangent, x: tangent * 2 * x.conj())
    assert gradcheck(wrong, leaf(3), fast_mode=fast_mode)
    with pytest.raises(GradcheckError, match="in forward mode") as caught:
        gradcheck(
            lambda x: wrong(x.exp()).sum(), leaf(3), check_forward_ad=True, fast_mode=fast_mode
        )
    assert (caught.value.report.cause, caught.value.report.node) == ("conjugate", "SquareBackward")


def test_forward_mode_alone():
    wrong = square_with_tangent(lambda tangent, x: tangent * x)
    function = square_with(lambda grad, x: wrong(x) / x * 2 * grad)
    assert gradgradcheck(function, leaf(2, dtype=float))
    assert not gradcheck(
        wrong, leaf(2), check_forward_ad=True, check_backward_ad=False, raise_exception=False
    )


def test_backward_that_cannot_be_batched():
    function = square_with(lambda grad, x: autobit.tensor(grad.tolist(), dtype=x.dtype) * 2 * x)
    assert gradcheck(function, leaf(2, dtype=float))
    with pytest.raises(GradcheckError, match="check_batched_grad"):
        gradcheck(function, leaf(2, dtype=float), check_batched_grad=True)


@pytest.mark.parametrize(
    ("check", "options"),
    [
        (gradcheck, {"check_backward_ad": False}),
        (gradcheck, {"check_batched_forward_grad": True}),
        (gradgradcheck, {"check_rev_over_rev": False}),
    ],
)
def test_modes_that_leave_nothing_to_check(check, options):
    with pytest.raises(AssertionError, match="nothing to check"):
        check(autobit.neg, leaf(2), **options)


def test_report_as_html():
    with pytest.raises(GradcheckError) as caught:
        gradcheck(square_with(lambda grad, x: grad * 2 * x), leaf(2))
    assert "missing or extra conjugate" in caught.value.report._repr_html_()


@both_modes
def test_an_overflow_is_told_and_gets_no_cause(fast_mode):
    z = autobit.linspace(-3, 3, 25).mul(1 + 1j).view(5, 5).requires_grad_()
    with pytest.raises(GradcheckError, match="inf or nan at or beside this point") as caught:
        gradcheck(lambda z: (50 * z).sin(), z, fast_mode=fast_mode)
    assert caught.value.report.cause is None

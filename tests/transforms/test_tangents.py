from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg

import autobit as ab
from autobit.autograd.forward_ad import dual_level, make_dual, unpack_dual
from autobit.func import grad, jvp
from autobit.testing import assert_close


def random(*shape):
    return ab.randn(*shape, dtype=ab.complex128)


def difference(f, x, step):
    return (f(x + 1e-6 * step) - f(x - 1e-6 * step)) / 2e-6


def stale_views(x):
    out = ab.zeros(2, 3, dtype=x.dtype)
    early = out.conj().imag[1]
    out[1] = x[0] * x[1]
    late = out.T[1:]
    out.neg_view()[1, 1:].mul_(x[1, :2])
    out[1, 0] = 2
    return late.sum() * early


def in_place(x):
    y = x * 1
    y.mul_(x).sin_()
    y.imag.add_(x.real)
    return y


FUNCTIONS = {
    "holomorphic": lambda x: (x * x).exp() / (x + 3),
    "not_holomorphic": lambda x: x.abs() * x.conj() + x.angle(),
    "conj_imag": lambda x: x.conj().imag,
    "pairs": lambda x: ab.view_as_complex(ab.view_as_real(x.T * x.T).flip(-1).contiguous()),
    "matmul": lambda x: x @ x.mH,
    "softmax": lambda x: x.real.log_softmax(1) * x.imag.softmax(0),
    "layer_norm": lambda x: ab.nn.functional.layer_norm(x, (3,)),
    "singular_values": ab.linalg.svdvals,
    "stale_views": stale_views,
    "in_place": in_place,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_tangents_on_bit_views_are_finite_differences(name):
    f, x, step = FUNCTIONS[name], random(2, 3).conj(), random(3, 2).T.neg_view()
    value, tangent = jvp(f, (x,), (step,))
    assert_close(value, f(x))
    assert_close(tangent, difference(f, x, step), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_second_derivatives_in_every_order(name):
    x, u, v = random(2, 3) / 2, random(2, 3), random(2, 3)

    def loss(x):
        return FUNCTIONS[name](x).abs().square().sum()

    def along_u(x):
        return jvp(loss, (x,), (u,))[1]

    expected = difference(along_u, x, v)
    for found in (
        jvp(along_u, (x,), (v,))[1],
        (grad(along_u)(x).conj() * v).real.sum(),
        (jvp(grad(loss), (x,), (v,))[1].conj() * u).real.sum(),
    ):
        assert_close(found, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("mode", [ab.no_grad, ab.inference_mode])
def test_grad_modes_do_not_stop_tangents(mode):
    x, step = random(3), random(3)
    with mode():
        assert_close(jvp(ab.abs, (x,), (step,))[1], (x.sgn().conj() * step).real)


def test_levels_are_not_confused():
    one = ab.tensor(1.0)
    found = jvp(lambda x: x * jvp(lambda y: x + y, (one,), (one,))[1], (one,), (one,))[1]
    assert found.item() == 1


def test_duals_live_as_long_as_their_level():
    x, step = random(3), random(3)
    with dual_level():
        dual = make_dual(x, step)
        with ab.no_grad():
            y = 2 * dual
        primal, tangent = unpack_dual(y)
        assert_close((primal, tangent), (2 * x, 2 * step))
        for plain in x, primal, y.detach():
            assert unpack_dual(plain).tangent is None
    with dual_level():
        assert unpack_dual(y).tangent is None


def test_a_partial_write_keeps_the_other_tangents_and_the_given_one():
    step = ab.ones(3)
    with dual_level():
        dual = make_dual(ab.zeros(3), step)
        dual[0] = 5
        assert unpack_dual(dual).tangent.tolist() == [0, 1, 1]
    assert step.tolist() == [1, 1, 1]


class Exp(ab.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(y)
        ctx.save_for_forward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].conj()

    @staticmethod
    def jvp(ctx, tangent):
        return tangent * ctx.saved_tensors[0]


def test_a_function_with_jvp():
    x, step = random(3).real, random(3).real
    assert_close(jvp(Exp.apply, (x,), (step,))[1], x.exp() * step)
    assert_close(jvp(grad(lambda x: Exp.apply(x).sum()), (x,), (step,))[1], x.exp() * step)


def test_a_function_that_writes_to_its_argument():
    class Triple(ab.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(3)

        @staticmethod
        def jvp(ctx, tangent):
            return tangent.mul_(3)

    def f(x):
        y = x.clone()
        Triple.apply(y[1:])
        return y

    assert jvp(f, (ab.ones(3),), (ab.ones(3),))[1].tolist() == [1, 3, 3]


def test_bad_input():
    class WithoutJvp(ab.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x + 1

    x = ab.ones(2)
    with pytest.raises(NotImplementedError, match="no jvp"):
        jvp(WithoutJvp.apply, (x,), (x,))
    with pytest.raises(RuntimeError, match="dual_level"):
        make_dual(x, x)
    with pytest.raises(RuntimeError, match="same size"):
        jvp(ab.sin, (x,), (x[:1],))
    with pytest.raises(ValueError, match="int64"):
        jvp(ab.sin, (x.long(),), (x,))
    with pytest.raises(RuntimeError, match="independent"):
        jvp(ab.ones_like, (x,), (x,), strict=True)


def test_inference_mode_makes_constants_only_inside_the_level():
    def f(x):
        with ab.inference_mode():
            constant = x * x
        return constant + x

    x, step = random(3), random(3)
    assert_close(jvp(f, (x,), (step,))[1], step)
    with ab.inference_mode():
        assert_close(jvp(ab.exp, (x,), (step,))[1], x.exp() * step)


def test_assigning_data_keeps_the_tangent_as_it_keeps_the_history():
    def straight_through(x):
        y = 2 * x
        y.data = y.data.sgn()
        return y

    x, step = random(3), random(3)
    assert_close(jvp(straight_through, (x,), (step,)), (x.sgn(), 2 * step))


def test_a_tangent_is_not_lost_to_numpy_or_to_another_thread():
    with dual_level(), ThreadPoolExecutor(1) as pool:
        x = make_dual(random(3), random(3))
        with pytest.raises(RuntimeError, match="has a tangent"):
            x.numpy()
        with pytest.raises(RuntimeError, match="another thread"):
            pool.submit(x.sin).result()
        assert pool.submit(lambda: x.detach().numpy().shape).result() == (3,)


def test_a_tangent_is_off_the_tape_if_its_inputs_are():
    a, direction = np.random.default_rng(0).standard_normal((2, 2, 2))
    _, tangent = jvp(ab.linalg.matrix_exp, (ab.tensor(a),), (ab.tensor(direction),))
    np.testing.assert_allclose(tangent.numpy(), scipy.linalg.expm_frechet(a, direction)[1])


def test_jvp_finds_its_tensors_under_their_own_name():
    class ByName(Exp):
        @staticmethod
        def jvp(ctx, tangent):
            return tangent * ctx.saved_for_forward[0]

    _, moved = ab.func.jvp(ByName.apply, (ab.zeros(2),), (ab.tensor([2.0, 3.0]),))
    assert moved.tolist() == [2, 3]

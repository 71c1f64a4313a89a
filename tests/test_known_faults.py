"""Faults that users of other engines have met. Expected values come from mathematics or NumPy."""

import copy
import io
import pickle
import re

import numpy as np
import pytest

import autobit as T

INF = float("inf")
V = np.array([2 - 3j, -1 + 4j, 0.5 + 1.5j])
W = np.array([1 + 1j, 3 - 2j, -2 - 0.5j])
M = np.array([[3 + 1j, -1 + 2j], [0.5 - 4j, 2 - 2j]])
K = np.array([[1 - 2j, 4 + 0.5j], [-3 + 1j, 2 + 5j]])


def ten(a, grad=False):
    """A fresh tensor with the dtype NumPy gives `a`."""
    return T.tensor(np.array(a), requires_grad=grad)


def conj_view(a):
    """A tensor that reads as `a` but stores its conjugate."""
    return ten(np.conj(a)).conj()


def neg_view(a):
    """A tensor that reads as `a` but stores its negation."""
    return T._neg_view(ten(np.negative(a)))


def both_view(a):
    """A tensor that reads as `a` and has both bits set."""
    return T._neg_view(conj_view(np.negative(a)))


VIEWS = (conj_view, neg_view, both_view)


def check(got, want, rtol=1e-9, atol=1e-12):
    if not isinstance(got, np.ndarray):
        got = np.array(got.detach().tolist()).reshape(tuple(got.shape))
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, equal_nan=False)


def right_or_refused(call, want):
    """A deliberate refusal is fine; a wrong value or a missing feature is not."""
    try:
        got = call()
    except NotImplementedError:
        raise
    except (RuntimeError, BufferError):
        return
    check(got, want)


def slope(loss, a, h=1e-6):
    """Central differences of a real NumPy loss: dL/dRe + i dL/dIm."""
    a = np.array(a)
    out = np.zeros_like(a)
    for i in np.ndindex(a.shape):
        for unit in (1, 1j) if np.iscomplexobj(a) else (1,):
            step = np.zeros_like(a)
            step[i] = unit * h
            out[i] += unit * (loss(a + step) - loss(a - step)) / (2 * h)
    return out


def test_copy_from_own_bit_view_changes_the_data():
    """Copying a tensor's own conj or neg view into it is not a no-op."""
    z = ten(V)
    z[:] = z.conj()
    check(z, V.conj())
    z = ten(V)
    z.copy_(T._neg_view(z))
    check(z, -V)


def test_imag_of_conj_view_keeps_its_sign_when_copied():
    """The imaginary part of a conj view is a neg view whose sign survives every kind of copy."""
    im = ten(V).conj().imag
    assert im.is_neg()
    for t in (im, im.clone(), im.contiguous(), im.to(T.float32), ten(np.zeros(3)).copy_(im)):
        check(t, -V.imag)


def test_out_argument_keeps_its_bits():
    """A bit view passed as out= reads as the result and keeps its bits."""
    calls = (
        (lambda o: T.mm(ten(M), conj_view(K), out=o), M @ K),
        (lambda o: T.cat([conj_view(M[:1]), neg_view(K[1:])], out=o), np.vstack([M[:1], K[1:]])),
        (lambda o: T.fft.fft(both_view(M), out=o), np.fft.fft(M)),
        (lambda o: T.linalg.solve(conj_view(M), neg_view(K), out=o), np.linalg.solve(M, K)),
    )
    for call, want in calls:
        for make in VIEWS:
            out = make(np.zeros((2, 2), complex))
            bits = out.is_conj(), out.is_neg()
            call(out)
            check(out, want)
            assert (out.is_conj(), out.is_neg()) == bits


def test_lu_solve_from_the_right_leaves_out_bits_alone():
    """Solving X A = B into out= leaves the answer visible through every alias of out."""
    lu, pivots = T.linalg.lu_factor(ten(M))
    out = ten(np.zeros((2, 2), complex))
    alias = out.view(2, 2)
    T.linalg.lu_solve(lu, pivots, ten(K), left=False, out=out)
    check(out, K @ np.linalg.inv(M))
    check(alias, K @ np.linalg.inv(M))


def test_serialization_keeps_values():
    """save/load, pickle and deepcopy give back the values a bit view shows."""
    for make in VIEWS:
        buf = io.BytesIO()
        T.save(make(M), buf)
        buf.seek(0)
        for t in (T.load(buf), pickle.loads(pickle.dumps(make(M))), copy.deepcopy(make(M))):
            check(t, M)


def test_resolved_bytes_hold_the_shown_values():
    """After resolving both bits, a writer that dumps raw bytes sees the values the view showed."""
    for make in VIEWS:
        t = make(V).resolve_conj().resolve_neg().contiguous()
        assert t.numpy().tobytes() == V.tobytes()


def test_numpy_export_never_drops_a_bit():
    """numpy() and np.asarray give the shown values or refuse, and force=True always gives them."""
    for make in VIEWS:
        right_or_refused(make(V).numpy, V)
        right_or_refused(lambda make=make: np.asarray(make(V)), V)
        check(make(V).numpy(force=True), V)


def test_repr_shows_signs_after_bits():
    """Printing shows the values with the bits applied."""
    text = repr(ten([2 + 7j, 3 - 9j]).conj().imag)
    assert [float(s) for s in re.search(r"\[(.*?)\]", text).group(1).split(",")] == [-7, 9]
    for make in VIEWS:
        text = re.search(r"\[(.*?)\]", repr(make([6 - 8j]))).group(1)
        assert complex(text.replace(" ", "")) == 6 - 8j


def test_dlpack_export_never_drops_a_bit():
    """DLPack export gives the shown values or refuses."""
    check(np.from_dlpack(ten(V)), V)
    right_or_refused(lambda: np.from_dlpack(conj_view(V)), V)
    right_or_refused(lambda: np.from_dlpack(ten(V).conj().imag), -V.imag)


def test_matmul_with_adjoint_operands():
    """Plain and batched products conjugate an .mH operand exactly once."""
    for a, b in ((M, K), (np.stack([M, K]), np.stack([K, 2 * M])), (V[None], W[None])):
        ah, bh = a.conj().swapaxes(-1, -2), b.conj().swapaxes(-1, -2)
        check(ten(a) @ ten(b).mH, a @ bh)
        check(ten(a).mH @ ten(b), ah @ b)
        check(ten(a).mH @ ten(b).conj(), ah @ b.conj())


def test_adam_accepts_gradient_that_came_through_conj():
    """Adam treats a complex parameter as two reals, even when its gradient came through conj()."""
    for foreach in (False, True):
        p = ten(V, grad=True)
        opt = T.optim.Adam([p], lr=0.25, foreach=foreach)
        (p.conj() * ten(W)).real.sum().backward()
        check(p.grad, W)
        opt.step()
        check(p, V - 0.25 * (np.sign(W.real) + 1j * np.sign(W.imag)), rtol=1e-6)


def test_complex_norm_gradient_points_uphill():
    """The gradient of the 2-norm of a complex vector is z / ||z||."""
    z = ten(V, grad=True)
    T.linalg.norm(z).backward()
    check(z.grad, V / np.linalg.norm(V))


def test_backward_from_complex_scalar_needs_a_seed():
    """A complex scalar is not a loss, so backward() without a seed is refused."""
    x = ten([1.5, -2.0], grad=True)
    with pytest.raises(RuntimeError):
        (x * (2 + 3j)).sum().backward()
    (x * (2 + 3j)).sum().imag.backward()
    check(x.grad, [3.0, 3.0])


def test_cat_of_real_and_complex_gives_real_gradient():
    """A real tensor joined to a complex one receives a real gradient."""
    x, z = ten([4.0, -1.0], grad=True), ten([2j], grad=True)
    (T.cat([x, z]) * ten(W)).imag.sum().backward()
    assert x.grad.dtype == T.float64
    check(x.grad, W.imag[:2])
    check(z.grad, 1j * W[2:].conj())


def test_gradient_through_write_to_imag_of_conj():
    """An in-place edit of a component view is differentiated as an edit of its complex base."""
    z = ten(V, grad=True)
    y = z * 1
    y.conj().imag.mul_(3).add_(1)
    y.abs().sum().backward()
    check(y, V.real + 1j * (3 * V.imag - 1))
    check(z.grad, slope(lambda a: np.hypot(a.real, 3 * a.imag - 1).sum(), V), rtol=1e-6)


def test_inplace_add_of_own_transpose():
    """Adding a matrix's transpose to it in place matches NumPy or is refused."""
    a = np.array([[1.0, 20.0, 3.0], [400.0, 5.0, 60.0], [7.0, 800.0, 9.0]])
    x = ten(a)
    right_or_refused(lambda: x.add_(x.t()), a + a.T)


def test_inplace_on_shifted_or_expanded_memory():
    """In-place ops on shifted or repeated memory match the out-of-place result or are refused."""
    a = np.array([1.0, 4.0, 9.0, 16.0])
    x = ten(a)
    right_or_refused(lambda: x[1:].sub_(x[:-1]), np.diff(a))
    right_or_refused(lambda: ten([3.0]).expand(4).mul_(2), np.full(4, 6.0))


def test_logsumexp_over_fully_masked_row():
    """Nested logsumexp has the softmax as its gradient even when one row is all -inf."""
    a = np.array([[0.0, np.log(3.0)], [-INF, -INF]])
    x = ten(a, grad=True)
    x.logsumexp(1).logsumexp(0).backward()
    check(x.grad, [[0.25, 0.75], [0.0, 0.0]])


def test_squared_norm_gradient_at_origin():
    """Squared norm and squared abs have zero gradient at the origin."""
    for dtype in (float, complex):
        x = ten(np.zeros(2, dtype), grad=True)
        (T.linalg.norm(x) ** 2 + (x.abs() ** 2).sum()).backward()
        check(x.grad, np.zeros(2))


def test_abs_gradient_of_tiny_complex():
    """The gradient of abs is the unit phase even when the squared magnitude underflows."""
    z = ten(np.full(19, 3e-30 - 4e-30j, np.complex64), grad=True)
    z.abs().sum().backward()
    check(z.grad, np.full(19, 0.6 - 0.8j), rtol=1e-5)


def test_broadcast_against_empty_gives_zero_gradient():
    """A tensor broadcast against an empty one gets a zero gradient of its own shape."""
    x, e = ten([[1.0, 2.0, 3.0]], grad=True), ten(np.zeros((0, 3)), grad=True)
    (x * e).cumsum(0).sum().backward()
    check(x.grad, np.zeros((1, 3)))
    check(e.grad, np.zeros((0, 3)))


def test_unsigned_compares_with_negative_scalar():
    """Every unsigned value is greater than a negative number."""
    assert (T.tensor([0, 90, 255], dtype=T.uint8) > -3).tolist() == [True, True, True]


def test_bitwise_not_by_dtype():
    """~ is logical on bool and flips every bit on integers, including on a neg view."""
    for a in (
        np.array([False, True]),
        np.array([0, 7, 255], np.uint8),
        np.array([-128, 0, 5], np.int8),
    ):
        assert (~ten(a)).tolist() == (~a).tolist()
        assert T.bitwise_not(ten(a)).dtype == ten(a).dtype
    assert (~neg_view([6, 0, -9])).tolist() == [-7, -1, 8]


def test_reciprocal_of_complex_infinity():
    """The reciprocal of a complex infinity is zero, whatever the tensor's length."""
    for n in (1, 19):
        for value in (complex(INF, 0), complex(2, -INF)):
            check(T.reciprocal(ten(np.full(n, value))), np.zeros(n))

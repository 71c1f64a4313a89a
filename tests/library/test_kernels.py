"""Whatever a kernel does, tensors stay right or the error is clear."""

import collections

import numba
import numpy as np
import pytest

import autobit


@pytest.mark.parametrize(
    "kernel", [lambda x: x, lambda x: x[::-1], lambda x: np.broadcast_to(x[:1], (3,))]
)
def test_result_never_shares_the_inputs_memory(register, kernel):
    x = autobit.arange(3.0)
    y = register(kernel)(x).add_(1)
    assert x.tolist() == [0, 1, 2]
    assert y.tolist() == (kernel(np.arange(3)) + 1).tolist()


def test_buffer_that_the_kernel_uses_again(register):
    buffer = np.zeros(1, np.float32)
    op = register(lambda x: np.negative(x, out=buffer))
    assert [y.item() for y in [op(autobit.ones(1)), op(autobit.zeros(1) + 2)]] == [-1, -2]


def overwrite(x):
    x[0] = 7
    return x


@pytest.mark.parametrize("kernel", [overwrite, numba.njit(overwrite)], ids=["numpy", "numba"])
def test_kernel_cannot_write_to_its_input(register, kernel):
    x = autobit.zeros(2)
    with pytest.raises(RuntimeError, match=r"mine: .*read-only.*x.copy\(\)"):
        register(kernel)(x)
    assert x.tolist() == [0, 0]
    x.add_(1)


Pair = collections.namedtuple("Pair", "first second")


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (1.5, autobit.tensor(1.5)),
        (2j, autobit.tensor(2j)),
        (True, autobit.tensor(True)),
        (np.float64(1.5), autobit.tensor(1.5, dtype=autobit.float64)),
        ([[1.0], [2.0]], autobit.tensor([[1.0], [2.0]])),
        (np.array([1, 2], ">i4"), autobit.tensor([1, 2], dtype=autobit.int32)),
        ([np.ones(1, "f4"), np.ones(2, "f4")], (autobit.ones(1), autobit.ones(2))),
        (Pair(np.ones(1, "f4"), 3), (autobit.ones(1), autobit.tensor(3))),
    ],
)
def test_what_a_kernel_may_return(register, returned, expected):
    autobit.testing.assert_close(register(lambda x: returned)(autobit.ones(1)), expected)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "a NoneType"),
        ({"a": 1}, "a dict"),
        (autobit.ones(1), "a Tensor"),
        (np.ma.array([1.0], mask=[True]), "a MaskedArray"),
        (np.ones(1, "m8[s]"), "which autobit lacks"),
        ("text", "which autobit lacks"),
        ([[1], [2, 3]], "no array"),
    ],
)
def test_what_it_may_not(register, returned, message):
    with pytest.raises(TypeError, match=f"mine: .*{message}"):
        register(lambda x: returned)(autobit.ones(1))


@pytest.mark.parametrize("kernel", [np.copy, np.flip, lambda x: x.view(np.int32)])
def test_view_kernel_that_returns_no_view(register, kernel):
    with pytest.raises(RuntimeError, match="must return one view"):
        register(kernel, bits="fall_through")(autobit.ones(3))


def test_other_arguments_arrive_as_they_were(register):
    op = register(lambda x, axes, table, mode="sum": getattr(x * table["w"], mode)(axis=axes))
    assert op(autobit.ones(2, 3), (0, 1), {"w": autobit.tensor(2.0).neg_view()}).item() == -12


def test_kernels_own_error_names_the_op(register):
    with pytest.raises(IndexError) as caught:
        register(lambda x: x[5])(autobit.ones(2))
    assert caught.value.__notes__ == ["in the kernel of mine, on (float32[2])"]


def scale(x, k):
    return x * k


def scale_into(x, k, result):
    result[:] = x * k
    x[0] = 99


@pytest.mark.parametrize(
    ("build", "is_typed"),
    [
        (lambda: numba.njit(scale), False),
        (lambda: numba.njit("f8[::1](f8[::1], f8)")(scale), True),
        (lambda: numba.vectorize(scale), False),
        (lambda: numba.vectorize(["f8(f8, f8)"])(scale), True),
        (lambda: numba.guvectorize(["void(f8[:], f8, f8[:])"], "(n),()->(n)")(scale_into), True),
        (lambda: np.vectorize(scale), False),
    ],
    ids=["njit", "typed njit", "vectorize", "typed vectorize", "guvectorize", "np.vectorize"],
)
@pytest.mark.slow
def test_numba_kernels(register, build, is_typed):
    op = register(build(), backward=lambda grad, k: grad * k)
    x = autobit.arange(4, dtype=autobit.float64, requires_grad=True)
    assert op(x[::2].neg_view(), k=3.0).tolist() == [0, -6]
    op(x, 3.0).sum().backward()
    assert (x.tolist(), x.grad.tolist()) == ([0, 1, 2, 3], [3] * 4)
    if is_typed:
        with pytest.raises(NotImplementedError, match=r"mine: there is no kernel for \(complex128"):
            op(x * 1j, 3.0)

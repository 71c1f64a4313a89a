"""Sparse tensors on the tape, in modules and files, and in loops that the stream defers."""

import copy
import io
import pickle

import numpy as np
import pytest

import autobit
from autobit import nn
from autobit.autograd import Function

A = np.array([[0, 2.0, 0], [1, 0, -3], [0, 0, 4]])
X = np.arange(6.0).reshape(3, 2)
GRAD_OF_A = np.ones((3, 2)) @ X.T * (A != 0)
T = autobit.tensor
each_layout = pytest.mark.parametrize(
    "layout", [autobit.sparse_coo, autobit.sparse_csr, autobit.sparse_csc]
)


def matrix(layout=None):
    return T(A).to_sparse(layout=layout)


def check(result, expected):
    np.testing.assert_allclose(result.to_dense().numpy(force=True), expected, rtol=1e-9, atol=1e-12)


@each_layout
def test_a_leaf_gets_a_sparse_gradient(layout):
    a = matrix(layout).requires_grad_()
    assert (a.is_leaf, a.grad) == (True, None)
    for _ in range(2):
        (a @ T(X)).sum().backward()
    assert a.grad.layout is layout
    check(a.grad, 2 * GRAD_OF_A)
    check(autobit.autograd.grad((a @ T(X)).sum(), a)[0], GRAD_OF_A)
    with autobit.no_grad():
        a -= 0.5 * a.grad
    a.grad.zero_()
    check(a, A - GRAD_OF_A)
    check(a.grad, 0 * A)
    a.grad = None
    (a * 2).backward(T(A + 1), inputs=[a])
    check(a.grad, 2 * (A + 1) * (A != 0))


@pytest.mark.parametrize("is_leaf", [True, False])
def test_a_repeated_place_has_its_gradient_once(is_leaf):
    values = T([1.0, 2.0], requires_grad=not is_leaf)
    a = autobit.sparse_coo_tensor([[1, 1]], values, (2,), requires_grad=is_leaf)
    assert a.is_leaf == is_leaf
    check(autobit.autograd.grad(a.square().sum(), [a])[0], [0, 6])


class Product(Function):
    @staticmethod
    def forward(ctx, a, x):
        ctx.save_for_backward(a, a.t(), x)
        return a @ x

    @staticmethod
    def backward(ctx, grad):
        a, transposed, x = ctx.saved_tensors
        return (grad @ x.T).sparse_mask(a), transposed @ grad


@each_layout
@pytest.mark.parametrize("is_trained", [True, False])
def test_a_function_takes_and_saves_one(layout, is_trained):
    a, x = matrix(layout).requires_grad_(is_trained), T(X, requires_grad=True)
    Product.apply(a, x).sum().backward()
    check(x.grad, A.T @ np.ones((3, 2)))
    if is_trained:
        check(a.grad, GRAD_OF_A)


@pytest.mark.parametrize("product", [Product.apply, autobit.mm])
def test_a_write_after_saving_is_noticed(product):
    a = matrix()
    loss = product(a, T(X, requires_grad=True)).sum()
    a.mul_(2)
    with pytest.raises(RuntimeError, match=r"in.?place"):
        loss.backward()


def test_what_the_engine_cannot_do_is_refused():
    class Same(Function):
        forward = staticmethod(lambda ctx, a: a * 2)

    a = matrix().requires_grad_()
    a.sum().backward()
    for call in (lambda: Same.apply(a), lambda: autobit.optim.SGD([a], 0.1).step()):
        with pytest.raises(NotImplementedError, match="to_dense"):
            call()
    check(a, A)


def test_transforms_of_the_dense_factor():
    a = matrix()
    check(autobit.vmap(a.mv)(T(X.T)), (A @ X).T)
    check(autobit.func.jacfwd(a.mv)(T(X[:, 0])), A)
    check(autobit.func.hessian(lambda x: x @ (a @ x))(T(X[:, 0])), A + A.T)


@pytest.mark.filterwarnings("ignore:.*compile")
def test_a_compiled_function_sees_changes():
    a = matrix()
    function = autobit.compile(lambda x: a @ x + a._values().sum())
    for step in range(4):
        check(function(T(X)), 2**step * (A @ X + A.sum()))
        a = a * 2


@each_layout
def test_a_buffer(layout):
    module, other = nn.Module(), nn.Module()
    module.register_buffer("a", matrix(layout))
    other.register_buffer("a", autobit.eye(3).to_sparse(layout=layout))
    other.load_state_dict(copy.deepcopy(module).float().to("cpu").state_dict())
    assert (other.a.layout, other.a.dtype) == (layout, autobit.float32)
    check(other.a, A)


@each_layout
def test_a_parameter(layout):
    module = nn.Module()
    module.a = nn.Parameter(matrix(layout).float())
    (module.a @ T(X).float()).sum().backward()
    (a,) = module.double().parameters()
    assert a.dtype is a.grad.dtype is autobit.float64
    check(a.grad, GRAD_OF_A)
    module.zero_grad(set_to_none=False)
    check(a.grad, 0 * A)
    module.load_state_dict({"a": matrix(layout).t()})
    for twin in (a, copy.deepcopy(module).a, saved_and_loaded(a)):
        assert isinstance(twin, nn.Parameter)
        assert twin.requires_grad
        check(twin, A.T)


def saved_and_loaded(x, **options):
    file = io.BytesIO()
    autobit.save(x, file, **options)
    assert b"torch._utils\n_rebuild_sparse_tensor" in file.getvalue()
    return autobit.load(io.BytesIO(file.getvalue()))


@each_layout
@pytest.mark.parametrize(
    "copied",
    [
        copy.deepcopy,
        lambda x: pickle.loads(pickle.dumps(x)),
        saved_and_loaded,
        lambda x: saved_and_loaded(x, _use_new_zipfile_serialization=False),
    ],
)
def test_copies(layout, copied):
    a = matrix(layout).requires_grad_()
    twin = copied(a)
    a.detach().zero_()
    assert (twin.layout, twin.requires_grad, twin.is_leaf) == (layout, True, True)
    check(twin, A)


def test_a_file_with_a_bad_index_is_refused():
    file = io.BytesIO()
    a = autobit.sparse_coo_tensor([[0x4142]], [1.0], (0x4143,))
    autobit.save(a, file, _use_new_zipfile_serialization=False)
    damaged = file.getvalue().replace(b"BA\0\0\0\0\0\0", b"ZA\0\0\0\0\0\0")
    with pytest.raises(RuntimeError, match="index 16730"):
        autobit.load(io.BytesIO(damaged)).to_dense()


def train(how, is_sparse):
    rng = np.random.default_rng(0)
    places, x = T(rng.integers(0, 12, (2, 40))), T(rng.normal(size=(12, 3)))
    values = T(rng.uniform(0, 0.3, 40), requires_grad=how == "trained")
    weight = T(rng.normal(size=(3, 3)), requires_grad=True)
    optimizer = autobit.optim.SGD([weight, values][: 1 + values.requires_grad], 0.05)
    a = autobit.sparse_coo_tensor(places, values, (12, 12))
    product = Product.apply if is_sparse and how == "function" else autobit.matmul
    for step in range(200):
        if how == "changing":
            values.mul_(0.999)
            if step % 70 == 69:
                places.data[0, step % 40] = 0
        if not is_sparse:
            a = values.new_zeros(12, 12).index_put(tuple(places), values, accumulate=True)
        elif how == "trained":
            a = autobit.sparse_coo_tensor(places, values, (12, 12))
        optimizer.zero_grad()
        (a.t() @ product(a, x @ weight).tanh() - x).square().mean().backward()
        optimizer.step()
    return autobit.cat([weight.flatten(), values]).detach()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["constant", "changing", "trained", "function"])
def test_a_training_loop_gives_the_dense_values(how):
    check(train(how, True), train(how, False).numpy())

"""Subclasses of `Tensor` under `__torch_function__`."""

import copy
import inspect
import io
import pickle

import numpy as np
import pytest

import autobit as ab
from autobit import nn
from autobit.nn import functional as F


class Marked(ab.Tensor):
    pass


class MoreMarked(Marked):
    pass


class Other(ab.Tensor):
    pass


class Logged(ab.Tensor):
    calls = []  # noqa: RUF012

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        cls.calls.append(func)
        return super().__torch_function__(func, types, args, kwargs)


class Doubling(ab.Tensor):
    """Its products are twice too large, and all its results are plain."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        with ab.overrides.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs or {})
        return 2 * result if func is ab.Tensor.mul else result


def of(cls, *shape):
    return (ab.arange(np.prod(shape), dtype=ab.float32).view(shape) + 1).as_subclass(cls)


KEEPING = [
    *("x + 1", "1 - x", "p * x", "p @ x", "2**x", "-x", "x == p", "x[0]", "p[x.long() % 2]"),
    *("x.T", "x.mH", "x.data", "x.real", "x.detach()", "x.double()", "x.new_zeros(2)"),
    *(
        "x.max(0).values",
        "x.split(1)[1]",
        "next(iter(x))",
        "x.median()",
        "x.det()",
        "x.sum(axis=0)",
    ),
    *("ab.cat([p, x])", "ab.add(p, other=x)", "ab.where(p > 0, p, x)", "ab.ones_like(x)"),
    *("ab.einsum('ij->ji', x)", "ab.linalg.inv(x)", "ab.fft.fft(x)", "ab.special.erf(x)"),
    *("F.relu(x)", "F.mse_loss(p, x)", "nn.Linear(2, 2)(x)"),
    *("nn.LayerNorm(2)(x)", "nn.BatchNorm1d(2)(x)"),
    *("nn.ELU()(x)", "nn.GRU(2, 2)(x)[0]"),
    *("copy.copy(x)", "copy.deepcopy(x)", "pickle.loads(pickle.dumps(x))"),
]


@pytest.mark.parametrize("call", KEEPING)
def test_results_have_the_class_and_the_plain_values(call):
    results = []
    for cls in ab.Tensor, Marked:
        ab.manual_seed(0)
        names = {"x": of(cls, 2, 2), "p": ab.eye(2), "copy": copy, "pickle": pickle, "F": F}
        results.append(eval(call, globals(), names))
        assert type(results[-1]) is cls
    np.testing.assert_array_equal(*[x.detach().numpy() for x in results])


def test_what_stays_plain():
    x = of(Marked, 2).requires_grad_()
    (x * x).sum().backward()
    assert x.grad.tolist() == [2, 4]
    for plain in x.grad, ab.tensor(x.detach()), ab.Tensor(x), nn.Parameter(ab.ones(1)) + 1:
        assert type(plain) is ab.Tensor


def test_a_write_returns_the_tensor_itself():
    x = y = of(Marked, 2)
    x += 1
    x[0] = 7
    assert x is y and x.mul_(2) is y and y.tolist() == [14, 6]


def test_a_subclass_goes_before_its_base_and_strangers_do_not_mix():
    assert type(of(Marked, 2) + of(MoreMarked, 2)) is MoreMarked
    with pytest.raises(TypeError, match=r"add: no implementation found.*Marked, Other"):
        ab.add(of(Marked, 2), of(Other, 2))
    with pytest.raises(TypeError, match="unsupported operand"):
        of(Marked, 2) + of(Other, 2)


def test_it_is_told_of_the_users_call_and_of_nothing_inside():
    x, Logged.calls = of(Logged, 2, 2).requires_grad_(), []
    loss = F.layer_norm(1 + ab.mul(x, x).T, [2]).clone().sum()
    loss.backward()
    T = ab.Tensor
    assert Logged.calls == [ab.mul, T.T.__get__, T.add, F.layer_norm, T.clone, T.sum, T.backward]
    assert [x.__name__ for x in Logged.calls[:3]] == ["mul", "__get__", "add"]


def test_the_rules_of_a_backward_pass_are_not_taken_over():
    x, weight = of(Doubling, 2), ab.ones(2, requires_grad=True)
    (weight * x).sum().backward()
    assert weight.grad.tolist() == [2, 4]


def test_a_saved_instance_has_second_derivatives():
    x = of(Doubling, 2).requires_grad_()
    (slope,) = ab.autograd.grad(ab.sin(x).sum(), x, create_graph=True)
    np.testing.assert_allclose(ab.autograd.grad(slope.sum(), x)[0], -np.sin([1, 2]), rtol=1e-6)


@pytest.mark.parametrize("wrap", [lambda step: step, ab.compile], ids=["loop", "compiled"])
@pytest.mark.filterwarnings("ignore:compile")
def test_a_loop_that_has_been_fused_still_asks(wrap):
    weight = ab.ones(2, requires_grad=True)

    @wrap
    def step(x):
        weight.grad = None
        (weight * x).sum().backward()

    for cls, factor in (ab.Tensor, 1), (Doubling, 2):
        x = of(cls, 2)
        for _ in range(80):
            step(x)
            assert weight.grad.tolist() == [factor, 2 * factor]


def test_assigning_the_class():
    x = ab.ones(2)
    x.__class__ = Doubling
    assert x.__class__ is Doubling and (x * 3).tolist() == [6, 6]
    with pytest.raises(TypeError, match="no tensor class"):
        x.__class__ = int


def test_it_prints_under_its_own_name():
    assert repr(of(Marked, 2, 1)) == "Marked([[1.],\n        [2.]])"


def test_a_checkpoint_keeps_the_class():
    file, x = io.BytesIO(), of(Marked, 2)
    x.unit = "m"
    ab.save(x, file)
    file.seek(0)
    with ab.serialization.safe_globals([Marked]):
        loaded = ab.load(file)
    assert (type(loaded), loaded.unit, loaded.tolist()) == (Marked, "m", [1, 2])


def test_functions_keep_their_signatures_and_pickle():
    of(Marked, 1)
    assert [*inspect.signature(ab.sin).parameters] == ["input", "out"]
    for function in ab.sin, ab.add, ab.einsum, F.conv2d, ab.linalg.det, ab.Tensor.clone:
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("layer", "sizes", "function"),
    [
        ("Conv", (1, 1, 2), "conv"),
        ("ConvTranspose", (1, 1, 2), "conv_transpose"),
        ("MaxPool", (2,), "max_pool"),
        ("AvgPool", (2,), "avg_pool"),
        ("LPPool", (2, 2), "lp_pool"),
        ("AdaptiveAvgPool", (1,), "adaptive_avg_pool"),
        ("AdaptiveMaxPool", (1,), "adaptive_max_pool"),
        ("MaxUnpool", (2,), "max_unpool"),
    ],
)
def test_a_layer_calls_its_public_function(layer, sizes, function, rank):
    x = of(Logged, 1, 1, *[2] * rank)
    indices = [ab.zeros(x.shape, dtype=ab.int64)] * (layer == "MaxUnpool")
    Logged.calls = []
    assert type(getattr(nn, f"{layer}{rank}d")(*sizes)(x, *indices)) is Logged
    assert Logged.calls == [getattr(F, f"{function}{rank}d")]


def test_a_class_that_needs_torch_dispatch_is_refused():
    class Dispatching(ab.Tensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            raise AssertionError

    for make in (
        lambda: of(Dispatching, 2),
        lambda: Dispatching([1.0]),
        lambda: ab.Tensor._make_subclass(Dispatching, ab.ones(2)),
        lambda: ab.Tensor._make_wrapper_subclass(Dispatching, (2,)),
    ):
        with pytest.raises(NotImplementedError, match="Dispatching relies on __torch_dispatch__"):
            make()


def test_autograd_functional_hands_the_function_its_subclass():
    def cubes(x):
        assert type(x) is Marked
        return (x**3).sum()

    x = ab.tensor([1.0, 2.0]).as_subclass(Marked)
    assert ab.autograd.functional.hessian(cubes, x).tolist() == [[6, 0], [0, 12]]
    assert not x.requires_grad

    def gradient(x):
        return ab.autograd.functional.jacobian(cubes, x.as_subclass(Marked), create_graph=True)

    assert ab.func.jvp(gradient, (ab.tensor([1.0, 2.0]),), (ab.ones(2),))[1].tolist() == [6, 12]

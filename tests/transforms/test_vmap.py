import gc

import numpy as np
import pytest

import autobit as ab
from autobit import nn
from autobit.core import modes, trees
from autobit.func import grad, jacrev, vmap
from autobit.testing import assert_close
from autobit.testing.recording import recording
from autobit.utils.checkpoint import checkpoint


def random(*shape, dtype=ab.float64):
    return ab.randn(*shape, dtype=dtype)


def looped(f, *batches):
    return ab.stack([f(*sample) for sample in zip(*batches)])


def written_through_views(x):
    out = ab.zeros(2, 3, dtype=x.dtype)
    row = out[1]
    out[0] = x[0]
    out.T[:, 1].neg_view().add_(x[1] * 2)
    return out * row


FUNCTIONS = {
    "pointwise": lambda x: (x * 2).sin() + x[0],
    "scalar": lambda x: x.sum() * x,
    "conj_imag": lambda x: x.conj().imag,
    "bits": lambda x: x.conj().neg_view().mT[1:],
    "reshape": lambda x: x.T.reshape(-1)[1:4].unsqueeze(0),
    "view_of_result": lambda x: (x * x).view(-1),
    "reduce": lambda x: x.abs().amax(0) + x.mean(),
    "matmul": lambda x: x @ x.mH @ x[:, 0],
    "index": lambda x: x[x.abs().argmax(0), ab.tensor([2, 0, 1])],
    "cat": lambda x: ab.cat([x, ab.ones(1, 3), x.conj()]),
    "writes": written_through_views,
    "fft": lambda x: ab.fft.fft(x).cumsum(-1),
    "inverse": lambda x: ab.linalg.inv(x @ x.mH),
    "unfold": lambda x: x.unfold(1, 2, 1),
}


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients_are_those_of_a_loop(name, dim):
    f = FUNCTIONS[name]
    x = random(4, 2, 3, dtype=ab.complex128).movedim(0, dim).contiguous().requires_grad_()
    found, expected = vmap(f, dim)(x.conj()), looped(f, x.conj().movedim(dim, 0))
    assert_close(found, expected)
    seed = ab.randn_like(expected)
    assert_close(ab.autograd.grad(found, x, seed), ab.autograd.grad(expected, x, seed))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_nested_levels_and_gradients_inside(name):
    def loss(x):
        return FUNCTIONS[name](x).abs().square().sum()

    x = random(2, 3, 2, 3, dtype=ab.complex128)
    assert_close(vmap(vmap(grad(loss)))(x), looped(lambda row: looped(grad(loss), row), x))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_common_families_do_not_loop(name):
    counts = []
    for size in 2, 9:
        x = random(size, 2, 3, dtype=ab.complex128)
        with recording() as record:
            vmap(FUNCTIONS[name])(x)
        counts.append(len(record.ops))
    assert counts[0] == counts[1]


def test_levels_that_cross_make_an_outer_product():
    a, b = random(3).requires_grad_(), random(4).requires_grad_()
    outer = vmap(lambda x: vmap(lambda y: x * y)(b))(a)
    assert_close(outer.detach().numpy(), np.outer(a.detach(), b.detach()))
    outer.sum().backward()
    assert_close((a.grad, b.grad), (b.sum().expand(3), a.sum().expand(4)))


def test_a_shared_tensor_gets_the_sum_outside_and_each_share_inside():
    w, x = random(3).requires_grad_(), random(5, 3)
    vmap(lambda row: (2 * w * row).sum())(x).sum().backward()
    assert_close(w.grad, 2 * x.sum(0))
    assert_close(vmap(lambda row: ab.autograd.grad((w * row).sum(), w)[0])(x), x)


def test_a_zero_dim_sample_promotes_like_a_zero_dim_tensor():
    wide, narrow = random(4), ab.ones(3)
    assert vmap(lambda x: x * narrow)(wide).dtype == ab.float32
    assert vmap(lambda x: x * wide[0])(narrow).dtype == ab.float64


def test_nested_arguments_and_dims():
    x, y = random(3, 2), random(2, 3)

    def f(pair, scale, *, shift):
        return {"sum": pair["x"] + pair["y"] + shift, "scale": scale}

    found = vmap(f, ({"y": 1, "x": 0}, None), {"sum": 1, "scale": None})(
        {"x": x, "y": y}, "text", shift=1
    )
    assert found["scale"] == "text"
    assert_close(found["sum"], x.T + y + 1)


@pytest.mark.parametrize("size", [0, 1, 5])
def test_chunks_and_empty_batches(size):
    x = random(size, 3)
    assert_close(vmap(lambda row: row.exp().sum(), chunk_size=2)(x), x.exp().sum(1))


def test_a_write_to_an_argument_reaches_it_with_its_history():
    leaf = random(3, 2).requires_grad_()
    x = leaf.clone()
    vmap(lambda row: row.mul_(3))(x)
    assert_close(x, 3 * leaf)
    assert_close(ab.autograd.grad(x.sum(), leaf)[0], ab.full_like(leaf, 3))


def test_randomness():
    x = ab.zeros(4, 50)
    with pytest.raises(RuntimeError, match="randomness"):
        vmap(lambda row: row + ab.rand(50))(x)
    for chunk_size in None, 3:
        same = vmap(ab.rand_like, randomness="same", chunk_size=chunk_size)(x)
        assert len(same.unique()) == 50
    assert len(vmap(ab.rand_like, randomness="different")(x).unique()) == 200
    masks = vmap(nn.Dropout(), randomness="different")(x + 1)
    assert len(masks.unique(dim=0)) == 4


SHARED = ab.zeros(3)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: vmap(lambda row: row * row[0].item())(x), RuntimeError, "item"),
        (lambda x: vmap(lambda row: row if row.sum() > 0 else -row)(x), RuntimeError, "where"),
        (lambda x: vmap(lambda row: row[row > 0])(x), RuntimeError, "depends on values"),
        (lambda x: vmap(SHARED.add_)(x), RuntimeError, "all samples share"),
        (lambda x: vmap(ab.add)(x, x[:1]), ValueError, r"sizes \[1, 2\]"),
        (lambda x: vmap(ab.neg, 2)(x), ValueError, "in_dim=2"),
        (lambda x: vmap(ab.neg, None)(x), ValueError, "at least one"),
        (lambda x: vmap(ab.neg, (0, 0))(x), ValueError, "in_dims"),
        (lambda x: vmap(ab.neg, 0, None)(x), ValueError, "out_dim is None"),
        (lambda x: vmap(ab.neg, 0, 2)(x), IndexError, "out of range"),
        (lambda x: vmap(lambda row: 1.0)(x), ValueError, "float"),
        (lambda x: vmap(lambda row: nn.Linear(3, 1)(row), randomness="x"), RuntimeError, "'x'"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(ab.ones(2, 3))
    assert not SHARED.any()
    assert not modes.current.vmaps


def test_a_sample_prints_its_shape():
    printed = []
    vmap(lambda row: printed.append(repr(row)) or row)(ab.ones(2, 3))
    assert printed == ["tensor(<each of 2 samples>, size=(3,))"]


def test_backward_inside_is_refused_and_leaves_grad():
    w = ab.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"func\.grad"):
        vmap(lambda row: (w * row).sum().backward())(ab.ones(2, 3))
    assert w.grad is None


def test_dispatch_returns_to_its_quick_path():
    gc.collect()
    before = len(modes.intercepted)
    vmap(grad(lambda x: written_through_views(x).sum()))(random(4, 2, 3))
    assert len(modes.intercepted) == before


class InNumpy(ab.autograd.Function):
    @staticmethod
    def forward(x, w):
        return ab.from_numpy(x.numpy() * w.numpy())

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        x, w = ctx.saved_tensors
        return grad * w, grad * x

    @staticmethod
    def vmap(info, in_dims, x, w):
        assert (info.batch_size, in_dims) == (4, (0, None))
        return InNumpy.apply(x, w), 0


def test_a_function_with_its_own_batching():
    x, w = random(4, 3), random(3)
    assert_close(vmap(InNumpy.apply, (0, None))(x, w), x * w)
    assert_close(vmap(grad(lambda x, w: InNumpy.apply(x, w).sum(), 1), (0, None))(x, w), x)


def test_batched_gradients():
    x, unused, seeds = random(3).requires_grad_(), random(1).requires_grad_(), random(5, 3)
    found = ab.autograd.grad(x.sin(), (x, unused), seeds, allow_unused=True, is_grads_batched=True)
    assert_close(found[0], seeds * x.cos())
    assert found[1] is None


def test_an_argument_may_be_saved_after_a_write_to_it():
    x = random(3).requires_grad_()
    y = x.clone()
    (vmap(lambda a: a.mul_(2).sin())(y) + y).sum().backward()
    assert_close(x.grad, 2 * (2 * x).cos() + 2)


def test_a_recorded_write_to_one_of_two_overlapping_arguments_is_refused():
    x = random(4).requires_grad_()
    y = x.clone()
    with pytest.raises(RuntimeError, match="through another tensor"):
        vmap(lambda a, b: a.mul_(2) * b)(y, y)
    with pytest.raises(RuntimeError, match="through another tensor"):
        vmap(lambda a: y.mul_(2) * a)(y)
    with pytest.raises(RuntimeError, match="through another tensor"):
        vmap(lambda a: a.mul_(2) * y.sum())(y)
    y = x.clone()
    vmap(lambda a, b: a.mul_(2) + b)(y[::2], y[1::2]).sum().backward()
    assert x.grad.tolist() == [2, 1, 2, 1]


def checkpointed_dropout(x):
    return checkpoint(lambda x: nn.functional.dropout(x) * x, x)


@pytest.mark.parametrize("randomness", ["same", "different"])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_checkpoint_draws_again_what_it_drew_inside_vmap(randomness, is_shared):
    x = ab.ones(3, 20, requires_grad=True)
    y = vmap(lambda row: checkpointed_dropout(x[0] if is_shared else row), 0, 0, randomness)(x)
    y.sum().backward()
    assert_close(x.grad.sum(0), 2 * y.sum(0))


def test_a_checkpoint_made_outside_vmap_draws_once_inside_it():
    jacobian, y = jacrev(lambda x: (checkpointed_dropout(x),) * 2, has_aux=True)(ab.ones(20))
    assert_close(jacobian, ab.diag(2 * y))


def test_counts_are_batched_when_their_lengths_agree():
    rows = ab.tensor([[0, 0, 1], [2, 0, 2]])
    assert vmap(ab.bincount)(rows, minlength=3).tolist() == [[2, 1, 0], [1, 0, 2]]
    with pytest.raises(RuntimeError, match="depends on values"):
        vmap(ab.bincount)(rows)


def test_a_container_with_batching_rules_of_its_own_is_refused(monkeypatch):
    class Shaped(list):
        def _add_batch_dim(self, *, in_dim, vmap_level):
            raise AssertionError

    node = trees.NodeDef(Shaped, lambda x: (list(x), None), lambda x, _: Shaped(x), None)
    monkeypatch.setitem(trees.NODES, Shaped, node)
    for function, x in (sum, Shaped([ab.ones(2)])), (lambda x: Shaped([x]), ab.ones(2)):
        with pytest.raises(NotImplementedError, match="Shaped has batching rules"):
            ab.vmap(function)(x)

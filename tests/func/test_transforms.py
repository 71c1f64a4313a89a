import pytest

import autobit as ab
from autobit import func, nn
from autobit.autograd import functional
from autobit.testing import assert_close


def random(*shape, dtype=ab.float64):
    return ab.randn(*shape, dtype=dtype)


def test_grad_nests_and_leaves_no_history():
    x = ab.tensor(0.3)
    third = func.grad(func.grad(func.grad(ab.sin)))(x)
    assert_close(third, -x.cos())
    assert not third.requires_grad
    assert not x.requires_grad


def test_grad_takes_only_the_argument_for_a_variable():
    x = ab.tensor(3.0, requires_grad=True)
    found = func.grad(lambda y: x * y * y)(x)
    assert found.item() == 18
    assert ab.autograd.grad(found, x)[0].item() == 12
    with ab.no_grad():
        assert not func.grad(lambda y: x * y)(x).requires_grad


def test_argnums_trees_and_aux():
    a, b = random(2), random(2)

    def f(pair, unused, scale):
        return (pair["a"] * pair["b"]).sum() * scale, pair["a"] + 1

    grads, (value, aux) = func.grad_and_value(f, (0, 1), True)({"a": a, "b": b}, a, 2)
    assert_close(grads, ({"a": 2 * b, "b": 2 * a}, ab.zeros_like(a)))
    assert_close((value, aux), (2 * a @ b, a + 1))
    assert not (value.requires_grad or aux.requires_grad)


def test_vjp_may_be_called_again():
    z, seed = random(3, dtype=ab.complex128), random(3, dtype=ab.complex128)
    value, pull_back = func.vjp(ab.exp, z.conj())
    assert_close(value, z.conj().exp())
    for _ in range(2):
        assert_close(pull_back(seed.neg_view()), (-seed * z.exp(),))


def _in_functional(**options):
    return lambda f, argnums: lambda *args: functional.jacobian(f, args, **options)


@pytest.mark.parametrize(
    "jacobian",
    [
        func.jacrev,
        func.jacfwd,
        lambda f, argnums: func.jacrev(f, argnums, chunk_size=1),
        lambda f, argnums: func.jacrev(f, argnums, chunk_size=2),
        _in_functional(),
        _in_functional(vectorize=True),
        _in_functional(vectorize=True, strategy="forward-mode"),
    ],
)
def test_jacobians(jacobian):
    a, x = random(2, 3), random(3)
    found = jacobian(lambda a, x: (a @ x, x.sin()), (0, 1))(a, x)
    by_a = ab.eye(2, dtype=a.dtype)[:, :, None] * x
    assert_close(found, ((by_a, a), (a.new_zeros(3, 2, 3), x.cos().diag())))


@pytest.mark.parametrize("outer", [func.jacrev, func.jacfwd])
@pytest.mark.parametrize("inner", [func.jacrev, func.jacfwd])
def test_hessians_under_vmap(outer, inner):
    x = random(4, 3)
    p = x.softmax(1)
    expected = p.diag_embed() - p[:, :, None] * p[:, None]
    assert_close(func.vmap(outer(inner(lambda x: x.logsumexp(0))))(x), expected)
    assert_close(func.hessian(lambda x: x.logsumexp(0))(x[0]), expected[0])


def test_the_jacobian_of_a_mapped_function():
    w, x = random(3), random(4, 3)
    for jacobian in func.jacrev, func.jacfwd:
        found = jacobian(lambda w: func.vmap(lambda row: (row @ w).sin())(x))(w)
        assert_close(found, (x @ w).cos()[:, None] * x)


def test_wirtinger_derivatives():
    a, b, z = (random(*shape, dtype=ab.complex128) for shape in [(2, 3), (2, 3), (3,)])
    assert_close(func.wirtinger(lambda z: a @ z + b @ z.conj())(z), (a, b))
    assert_close(func.wirtinger(lambda z: z.abs().square().sum())(z), (z.conj(), z))
    assert_close(sum(func.wirtinger(lambda x: a @ x)(z.real)), a)
    for jacobian in func.jacrev, func.jacfwd:
        with pytest.raises(RuntimeError, match="wirtinger"):
            jacobian(ab.sin)(z)


def _model():
    return nn.Sequential(
        nn.Conv1d(2, 3, 2),
        nn.GELU(),
        nn.MaxPool1d(2),
        nn.Flatten(),
        nn.LayerNorm(6),
        nn.Linear(6, 4),
    ).double()


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: ab.compile(f, fullgraph=True)])
def test_per_sample_gradients(wrap):
    model = _model()
    params = {name: x.detach() for name, x in model.named_parameters()}

    def loss(params, x, label):
        return nn.functional.cross_entropy(
            func.functional_call(model, params, x[None]), label[None]
        )

    per_sample = wrap(func.vmap(func.grad(loss), (None, 0, 0)))
    for _ in range(3):
        xs, labels = random(5, 2, 5), ab.randint(4, (5,))
        found = per_sample(params, xs, labels)
        for n in range(5):
            own = nn.functional.cross_entropy(model(xs[n : n + 1]), labels[n : n + 1])
            expected = ab.autograd.grad(own, dict(model.named_parameters()))
            assert_close({name: x[n] for name, x in found.items()}, expected)


def test_forward_mode_and_hessians_compile():
    step = ab.compile(func.hessian(lambda x: (x.sin() * x[0]).sum()), fullgraph=True)
    for _ in range(3):
        x = random(2)
        (a, b), cross = x, x[1].cos()
        expected = ab.stack([2 * a.cos() - a * a.sin(), cross, cross, -a * b.sin()])
        assert_close(step(x), expected.view(2, 2))


def test_transforms_of_a_compiled_model():
    model = nn.Linear(3, 2).double()
    fast, x = ab.compile(model), random(4, 3)
    for _ in range(3):
        assert_close(func.vmap(fast)(x), model(x))
        for jacobian in func.jacrev, func.jacfwd:
            assert_close(jacobian(fast)(x[0]), model.weight)


def test_an_ensemble():
    models, x = [_model() for _ in range(3)], random(2, 2, 5)
    state = func.stack_module_state(models)
    found = func.vmap(lambda state: func.functional_call(models[0], state, x))(state)
    assert_close(found, ab.stack([model(x) for model in models]))


def test_functional_call_ties_weights_and_restores_the_module():
    model = nn.Sequential(nn.Linear(1, 1, False), nn.Linear(1, 1, False))
    model[1].weight = weight = model[0].weight
    two, x = ab.full((1, 1), 2.0), ab.ones(1)
    assert func.functional_call(model, {"0.weight": two}, x).item() == 4
    assert_close(
        func.functional_call(model, {"0.weight": two}, x, tie_weights=False), 2 * weight[0]
    )
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        func.functional_call(model, {"0.weight": two}, ab.ones(2))
    with pytest.raises(RuntimeError, match="missing keys"):
        func.functional_call(model, {}, x, strict=True)
    with pytest.raises(ValueError, match="tied"):
        func.functional_call(model, {"0.weight": two, "1.weight": two + 1}, x)
    assert model[0].weight is model[1].weight is weight


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: func.grad(ab.sin)(x), "real scalar"),
        (lambda x: func.grad(ab.sum, 1)(x), "argnums"),
        (lambda x: func.grad(ab.sum)(1.0), "float"),
        (lambda x: func.grad(ab.sum)(x.long()), "int64"),
        (lambda x: func.grad(ab.sum, has_aux=True)(x), "has_aux"),
        (lambda x: func.vjp(ab.sin, x)[1](x[0]), "cotangent of shape"),
        (lambda x: func.vjp(ab.sin, x)[1]((x, x)), "nested"),
        (lambda x: func.jvp(ab.sin, x, x), "tuple"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(RuntimeError, match=words):
        call(ab.ones(2))


def test_functional_call_hands_back_a_buffer_that_the_call_assigned():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", ab.zeros(()))

        def forward(self, x):
            self.total = self.total + x
            return self.total

    model, state = Total(), {"total": ab.ones(())}
    assert [func.functional_call(model, state, ab.tensor(2.0)).item() for _ in "ab"] == [3, 5]
    assert (state["total"].item(), model.total.item()) == (5, 0)


def test_functional_call_takes_none_for_a_parameter():
    model, x = nn.Linear(3, 2), ab.randn(3)
    assert_close(func.functional_call(model, {"bias": None}, x), model.weight @ x)
    assert model.bias is not None


def write_to_a_returned_view(y, scale):
    func.vmap(lambda e: e[None])(y).mul_(scale)
    return y


def write_under_a_returned_view(y, scale):
    view = func.vmap(lambda e: e[None])(y)
    y.mul_(scale)
    return view[:, 0]


def write_to_one_of_two_results(y, scale):
    whole, view = func.vmap(lambda e: ((copy := e.clone()), copy[None]))(y)
    whole.mul_(scale)
    return view[:, 0]


def write_inside_jvp(y, scale):
    func.jvp(lambda e: e.mul_(scale), (y,), (ab.ones_like(y),))
    return y


def detach_inside_vmap(y, scale):
    constant = func.vmap(lambda e: e.detach())(y)
    y.mul_(scale)
    return y + constant - constant.detach()


@pytest.mark.parametrize("jacobian", [func.jacrev, func.jacfwd])
@pytest.mark.parametrize(
    "scaled",
    [
        write_to_a_returned_view,
        write_under_a_returned_view,
        write_to_one_of_two_results,
        write_inside_jvp,
        detach_inside_vmap,
    ],
)
def test_views_and_writes_keep_their_meaning_across_a_transform(scaled, jacobian):
    x = random(2, 3)
    found = func.vmap(jacobian(lambda x: scaled(x * x, x[0])))(x)
    expected = ab.diag_embed(2 * x * x[:, :1])
    expected[:, :, 0] += x * x
    assert_close(found, expected)

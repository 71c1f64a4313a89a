import gc
import inspect
import math
import runpy
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import autobit as ab
from autobit import nn
from autobit.autograd import Function, detect_anomaly, set_detect_anomaly
from autobit.core.modes import current
from autobit.core.trees import leaves_of
from autobit.nn import functional as F
from autobit.testing.registry import opinfos
from autobit.utils.checkpoint import checkpoint

WORKLOADS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "workloads.py"))
REMEDY = "mask the input as well"


def leaf(*values, **options):
    return ab.tensor(values, requires_grad=True, **options)


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def report(function, *args):
    with (
        pytest.raises(RuntimeError, match=r"returned (nan|inf) values") as caught,
        detect_anomaly(),
    ):
        function(*args)
    return str(caught.value)


def backward_report(function, *values):
    x = leaf(*values)
    text = report(lambda: function(x).sum().backward())
    assert x.grad is None
    return text


def test_the_first_op_is_named_with_its_line_element_and_inputs():
    x = ab.tensor([[1.0, 2.0], [-3.0, 4.0]], requires_grad=True)
    with pytest.raises(RuntimeError) as caught, detect_anomaly():
        line = next_line()
        y = x.log()
        (y**2).sum().backward()
    head, element, inputs, _ = str(caught.value).splitlines()
    assert head == f"log at {line} returned nan values"
    assert "[1, 0] is nan (1 of 4" in element
    assert inputs.endswith("x = -3.0")


def test_a_backward_fault_names_the_line_of_the_forward_call():
    x = leaf(4.0, 0.0)
    with pytest.raises(RuntimeError) as caught, detect_anomaly():
        line = next_line()
        y = (x * 2).sqrt()
        y.sum().backward()
    assert str(caught.value).startswith(f"the backward of sqrt at {line} returned inf values")
    assert "[1] is inf" in str(caught.value) and "x = 0.0" in str(caught.value)
    assert x.grad is None


@pytest.mark.parametrize(
    ("function", "start", "detail"),
    [
        (lambda: ab.tensor([1.0, 100.0]).exp(), "exp at", "[1] is inf"),
        (lambda: ab.ones(2, 1) / ab.tensor([1.0, 0.0]), "div at", "x = 1.0; y = 0.0"),
        (lambda: ab.tensor([1.0, -2.0]).log_(), "log_ at", "x = -2.0"),
        (lambda: ab.log(ab.tensor([-2.0]), out=ab.empty(1)), "log at", "x = -2.0"),
        (lambda: ab.tensor([2.0]).neg_view().log(), "log at", "x = -2.0"),
        (lambda: ab.tensor([100 + 1j]).conj().exp(), "exp at", "x = (100-1j)"),
        (lambda: ab.tensor([1e20]).half(), "the cast to autobit.float16", "x = 1e+20"),
        (lambda: ab.zeros(1).half().copy_(ab.tensor([1e20])), "the copy into", "1e+20"),
        (lambda: F.normalize(ab.zeros(1, 2), eps=0), "normalize (its op div)", "y = 0.0"),
        (lambda: ab.tensor([3e38, -3e38]).std(), "std at", "lies in [-3e+38, 3e+38]"),
        (lambda: ab.tensor([1, math.inf]).log_softmax(0), "log_softmax at", "has inf at [1]"),
        (lambda: ab.full((2,), -math.inf).softmax(0), "softmax at", "has -inf at [0]"),
        (lambda: nn.Softmax(0)(ab.full((2,), math.inf)), "softmax in Softmax at", "[0] is nan"),
        (lambda: ab.tensor([math.nan, -1.0]).sqrt(), "sqrt at", "[1] is nan (1 of 2"),
        (lambda: ab.zeros(2).log() * 0, "log at", "then: mul at"),
        (lambda: ab.tensor([-1.0]).log().isnan(), "log at", "block ended"),
        (lambda: ab.tensor([-1.0, 1.0]).log().argmax(), "log at", "block ended"),
    ],
)
def test_forward_faults(function, start, detail):
    text = report(function)
    assert text.startswith(start) and detail in text


def test_a_masked_fault_is_not_blamed_for_another():
    x = ab.tensor([-1.0, 1.0])
    assert report(lambda: ab.where(x > 0, x.log(), x.sqrt()).sum()).startswith("sqrt")
    assert report(lambda: (x.relu().log() + (-x).sqrt()).softmax(0)).startswith("sqrt")


def test_of_two_faults_the_earlier_is_named():
    def both():
        x = ab.tensor([-1.0, 100.0])
        early, late = x.exp(), x.log()
        (late + early).sum()

    assert report(both).startswith("exp at")


def test_a_fault_is_followed_through_views_and_writes():
    def spoil():
        table = ab.zeros(3, 2)
        table[1] = ab.tensor([1.0, -1.0]).sqrt()
        table.mul_(2)
        (table.T.detach() @ ab.ones(3)).mean()
        pytest.fail("a loss of nan was let through")

    assert report(spoil).startswith("sqrt at")


def test_backward_stops_at_a_forward_fault():
    x = leaf(-1.0, 1.0)
    text = report(lambda: x.log().backward(ab.ones(2)))
    assert text.startswith("log at") and "backward reached it" in text


@pytest.mark.parametrize(
    ("branch", "value", "start"),
    [
        (ab.sqrt, -1.0, "sqrt at"),
        (ab.sqrt, 0.0, "the backward of sqrt"),
        (lambda x: x * x.log(), 0.0, "log at"),
        (lambda x: (1 / x).view(2, 1).sum(1) + 1, 0.0, "the backward of div"),
        (lambda x: (x * -100).exp(), -1.0, "exp at"),
    ],
)
def test_the_branch_that_where_did_not_pick(branch, value, start):
    text = backward_report(lambda x: ab.where(x > 0, branch(x), 0), value, 4.0)
    assert text.startswith(start) and REMEDY in text
    assert f"branch that where at {__file__}" in text
    x = leaf(value, 4.0)
    with detect_anomaly():
        ab.where(x > 0, branch(ab.where(x > 0, x, 1.0)), 0.0).sum().backward()
    assert x.grad[0] == 0


def test_other_ways_to_discard_an_element():
    assert "masked_fill" in backward_report(lambda x: x.sqrt().masked_fill(x <= 0, 0), -1.0, 1.0)
    text = backward_report(lambda x: x.sqrt()[x > 0], -1.0, 1.0)
    assert REMEDY in text and "branch" not in text


def test_where_is_not_blamed_for_an_element_that_it_picked():
    assert "cause" not in backward_report(lambda x: ab.where(x < 1, x.sqrt(), 0), 0.0, 4.0)
    assert "branch" not in backward_report(lambda x: ab.where(x < 1, x.sqrt(), 0) * 0, 0.0, 4.0)


def test_an_in_place_op_shows_the_input_that_it_overwrote():
    text = backward_report(lambda x: (x + 1).acos_(), -0.5, 0.0)
    assert text.startswith("the backward of acos_ at") and "x = 1.0" in text


def test_double_backward():
    def slope(x):
        return ab.autograd.grad((x**1.5).sum(), x, create_graph=True)[0]

    assert "in the backward of pow at" in backward_report(slope, 0.0, 1.0)


def test_the_gradient_of_a_tensor_that_is_no_leaf():
    y = leaf(0.0, 1.0) * 1
    assert report(lambda: ab.autograd.grad(y.sqrt().sum(), y)).startswith("the backward of sqrt")


@pytest.mark.parametrize(
    "function", [lambda x: x * 3e38 + x * 3e38, lambda x: x * ab.full((2,), 3e38)]
)
def test_a_sum_of_gradients_that_overflows(function):
    assert backward_report(function, 1e-30).startswith("summing or casting gradients")


def test_an_accumulation_that_overflows_leaves_the_gradient_as_it_was():
    x = leaf(1e-30)
    (x * 2.0**127).backward()
    assert report(lambda: (x * 2.0**127).backward()).startswith("summing or casting gradients")
    assert x.grad.item() == 2.0**127


def test_an_optimizer_that_overflows_leaves_the_parameter_as_it_was():
    x = leaf(1.0)
    (x * 1e30).backward()
    assert "in Adam.step at" in report(ab.optim.Adam([x]).step)
    assert "in SGD.step at" in report(ab.optim.SGD([x], lr=1e30).step)
    assert x.item() == 1


def test_nan_in_the_data_is_told_apart():
    text = backward_report(lambda x: x * ab.tensor([1.0, math.nan]), 1.0, 2.0)
    assert text.startswith("the backward of mul") and "check the data" in text


def test_a_hook_may_make_a_fault_or_clean_one():
    x = leaf(0.0, 4.0)
    with x.register_hook(lambda grad: grad / 0):
        assert report(lambda: (x * 2).sum().backward()).startswith("div at")
    with x.register_hook(lambda grad: grad.nan_to_num(posinf=0.0)), detect_anomaly():
        x.sqrt().sum().backward()
    assert x.grad.tolist() == [0, 0.25]


class Root(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        with np.errstate(invalid="ignore"):
            return ab.from_numpy(np.sqrt(x.numpy()))

    @staticmethod
    def backward(ctx, grad):
        return grad / (2 * ctx.saved_tensors[0].sqrt())


class Careful(Function):
    @staticmethod
    def forward(ctx, x):
        return ab.where((1 / x).isinf(), 0, x)

    @staticmethod
    def backward(ctx, grad):
        return (grad / 0).nan_to_num(posinf=1.0)


def test_custom_functions():
    text = backward_report(Root.apply, 1.0, -4.0)
    assert text.startswith("Root at") and "= -4.0" in text
    text = backward_report(Root.apply, 1.0, 0.0)
    assert text.startswith("div at") and "in the backward of Root at" in text
    assert REMEDY in backward_report(lambda x: Root.apply(x).where(x > 0, 0), 1.0, 0.0)
    x = leaf(0.0, 2.0)
    with detect_anomaly():
        Careful.apply(x).sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_checkpoints():
    text = backward_report(lambda x: checkpoint(lambda y: y.sqrt(), x), 1.0, 0.0)
    assert text.startswith("the backward of sqrt at")


def test_every_sample_of_vmap_is_checked():
    rows = ab.tensor([[1.0, 2.0], [3.0, 0.0]])
    text = report(ab.func.vmap(ab.log), rows)
    assert text.startswith("log at") and "[1, 1] is -inf" in text
    assert "backward of sqrt" in report(ab.func.vmap(ab.func.grad(lambda x: x.sqrt().sum())), rows)
    with detect_anomaly():
        grads = ab.func.vmap(ab.func.grad(lambda x: x.relu().sqrt().sum()))(rows)
        ab.func.vmap(lambda x: x.log().softmax(0))(rows)
    assert grads[1, 1] == 0


def test_compiled_functions_run_eagerly():
    step = ab.compile(lambda x: x.log().sum())
    for _ in range(3):
        step(ab.ones(2))
    assert report(step, -ab.ones(2)).startswith("log at")


class Roots(nn.Module):
    def forward(self, x):
        return x.sqrt()


def test_a_compiled_module_with_backward_outside():
    model = ab.compile(Roots())
    for _ in range(3):
        result = model(leaf(0.0, 1.0))
    assert backward_report(model, 0.0, 1.0).startswith("the backward of sqrt at")
    text = report(result.sum().backward)
    assert text.startswith("SqrtBackward") and "forward pass in anomaly mode" in text


def test_the_mode_inside_a_compiled_function_is_not_skipped():
    step = ab.compile(detect_anomaly()(lambda x: x.log().sum()))
    step(ab.ones(2))
    assert "anomaly mode" in step.explain()
    with pytest.raises(RuntimeError, match="log at"):
        step(-ab.ones(2))


def test_the_two_passes_may_be_in_different_blocks_or_threads():
    with detect_anomaly():
        line = next_line()
        y = leaf(0.0).sqrt()
    with ThreadPoolExecutor(1) as pool:
        assert line in pool.submit(report, y.backward).result()


def _inverse_degrees(x):
    inverse = x.detach().pow(-0.5)
    inverse[inverse.isinf()] = 0
    return inverse * x


def _row_by_row(x):
    table = ab.empty(2, 3)
    for n in range(2):
        table[n] = 1 / x.detach()
    return table.nan_to_num_(posinf=0.0) * x


def _empty_rows_filled(x):
    mask = ab.tensor([[True, True, True], [False, True, False]])
    return x.masked_fill(mask, -math.inf).softmax(1).masked_fill(mask, 0)


def _attention(x):
    rows = x.view(3, 1)
    return F.scaled_dot_product_attention(rows, rows, rows, ab.ones(3, 3).tril(-1).log())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.relu().sqrt(),
        lambda x: (x + ab.full((3,), -math.inf).index_fill(0, ab.tensor([1]), 0)).softmax(0),
        lambda x: x.masked_fill(x == 0, -math.inf).log_softmax(0)[1],
        lambda x: (x + x.detach().log()).logsumexp(0),
        lambda x: x.expand(2, 3).masked_fill(ab.arange(2)[:, None] == 0, -math.inf).logsumexp(1)[1],
        lambda x: x[x.detach().log().argmax()],
        lambda x: ab.where(x > 1, (x - 0.5).log(), 0),
        lambda x: x * (x.detach() / x.detach()).nanmean(),
        lambda x: x * (1 / x.detach()).clamp(max=5),
        lambda x: x * (1 / x.detach())[x > 0].sum(),
        lambda x: x * ab.distributions.Categorical(probs=x.detach()).entropy(),
        lambda x: x.norm() + (x * 0).norm() + (x * 1j).abs(),
        _inverse_degrees,
        _row_by_row,
        _empty_rows_filled,
        _attention,
    ],
)
def test_healthy_code_is_left_alone(function):
    plain, watched = leaf(0.0, 1.0, 2.0), leaf(0.0, 1.0, 2.0)
    function(plain).sum().backward()
    with detect_anomaly():
        function(watched).sum().backward()
    assert plain.grad.isfinite().all() and ab.equal(plain.grad, watched.grad)


@pytest.mark.parametrize("name", WORKLOADS["WORKLOADS"])
def test_no_alarm_in_the_workloads(name):
    step, batch = WORKLOADS["WORKLOADS"][name](ab, np.random.default_rng(0))
    with detect_anomaly():
        assert math.isfinite(step(*batch))


@pytest.mark.parametrize("name", ["Adam", "Adamax", "Adagrad", "NAdam", "RAdam", "RMSprop", "SGD"])
def test_no_alarm_in_a_masked_transformer(name):
    ab.manual_seed(0)
    model, x = nn.Transformer(4, 2, 1, 1, 4, batch_first=True), ab.randn(2, 3, 4)
    optimizer = getattr(ab.optim, name)(model.parameters())
    padding = ab.tensor([[False, False, True], [False, True, True]])
    with detect_anomaly():
        causal = nn.Transformer.generate_square_subsequent_mask(3)
        model(x, x, tgt_mask=causal, src_key_padding_mask=padding).square().mean().backward()
        optimizer.step()
    assert all(x.isfinite().all() for x in model.parameters())


def _is_healthy(info):
    (sample,) = info.samples_in(ab.float32, 1)
    given = [x for x in leaves_of([sample.args, sample.kwargs]) if isinstance(x, ab.Tensor)]
    results = info.op(*sample.args, **sample.kwargs)
    made = [x for x in leaves_of(results) if isinstance(x, ab.Tensor)]
    return all(np.isfinite(x._array).all() for x in given + made)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_no_public_function_raises_a_false_alarm():
    infos = [x for x in opinfos() if ab.float32 in x.dtypes and not x.random and _is_healthy(x)]
    assert len(infos) > 400
    for info in infos:
        with detect_anomaly():
            _is_healthy(info)


@pytest.mark.parametrize("check_nan", [True, False])
def test_any_error_of_backward_gets_the_line_of_the_forward_call(check_nan):
    with pytest.raises(RuntimeError, match="inplace") as caught, detect_anomaly(check_nan):
        line = next_line()
        y = leaf(1.0).exp()
        y.add_(1).backward()
    assert caught.value.__notes__ == [f"This is the backward of exp at {line}."]


def test_without_check_nan_no_value_is_checked():
    x = leaf(-1.0)
    with detect_anomaly(check_nan=False):
        assert ab.is_anomaly_enabled()
        x.sqrt().backward()
    assert x.grad.isnan().item()


def test_switching_off_leaves_nothing_behind():
    x = leaf(-1.0)
    set_detect_anomaly(True)
    try:
        with set_detect_anomaly(False):
            assert not ab.is_anomaly_enabled()
            x.log()
        y = x.clone().sqrt_()
        assert ab.is_anomaly_enabled()
    finally:
        set_detect_anomaly(False)
    y.backward()
    assert x.grad.isnan().item() and not current.listeners


def test_the_mode_goes_on_after_an_error_and_an_inner_block_hands_its_faults_out():
    with detect_anomaly():
        with pytest.raises(RuntimeError, match="log"):
            ab.zeros(2).log().sum()
        with detect_anomaly():
            y = ab.zeros(2).log()
        assert y.exp().tolist() == [0, 0]


def test_threads_have_modes_of_their_own():
    together = threading.Barrier(2, timeout=30)

    @detect_anomaly()
    def logarithm(value):
        y = ab.tensor([value]).log()
        together.wait()
        return y

    with ThreadPoolExecutor(2) as pool:
        bad, good = pool.submit(logarithm, -1.0), pool.submit(logarithm, 1.0)
        assert good.result().item() == 0 and "log at" in str(bad.exception())
        with detect_anomaly():
            assert not pool.submit(ab.is_anomaly_enabled).result()


def test_the_tape_is_freed_without_the_collector():
    gc.disable()
    try:
        with detect_anomaly():
            hidden = leaf(1.0) * 2
            y = hidden.exp().where(hidden < 0, 0)
            y.backward()
            references = [weakref.ref(x) for x in (hidden._array, y.grad_fn)]
            del hidden, y
            assert [x() for x in references] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize("read", [ab.Tensor.tolist, ab.Tensor.numpy, repr])
def test_python_cannot_read_a_fault(read):
    assert "Python read it" in report(lambda: read(ab.tensor([-1.0, 1.0]).log()))

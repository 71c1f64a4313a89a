"""Each way in which a program might tell that it is deferred, in a loop that is."""

import contextlib
import copy
import pickle
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest

import autobit as torch
from autobit.core import deferring
from autobit.nn import functional as F
from autobit.stream import debts, pieces
from autobit.utils.checkpoint import checkpoint

from .loop_parts import Sine, in_child, in_thread, saved_and_loaded, with_default_dtype
from .observing import assert_like_eager, deferred, values_of

pytestmark = pytest.mark.slow

STEPS, LAST = range(6), 5
PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def draw(*shape, requires_grad=False):
    return torch.randn(shape, dtype=torch.float64, requires_grad=requires_grad)


def weights(*shape):
    return draw(*shape, requires_grad=True)


@contextlib.contextmanager
def errors_seen(see):
    try:
        yield
        see("no error")
    except (RuntimeError, IndexError, OverflowError, ValueError) as error:
        see(error)


# Memory that NumPy can reach.


@program
def an_array_is_read_at_the_call(see):
    w, array = weights(3), np.zeros(3)
    for step in STEPS:
        array[:] = step
        y = torch.from_numpy(array) + w
        array[:] = -1
        see((y * y).sum().item())


@program
def backward_sees_a_later_write_to_an_array(see):
    w, array = weights(3), np.ones(3)
    for step in STEPS:
        loss = (torch.from_numpy(array) * w).sum()
        array += step
        loss.backward()
        see(values_of(w.grad))


@program
def a_write_reaches_an_array_when_the_call_returns(see):
    array = np.zeros(3)
    x, total = draw(3), torch.from_numpy(array)
    for _ in STEPS:
        total += x.sin()
        see(array, total.sum().item())


def _lent_late(lend):
    def lent_late(see):
        w, array = weights(3), None
        optimizer = torch.optim.SGD([w], lr=0.1)
        for step in range(10):
            loss = w.sin().sum()
            if step == 4:
                array = lend(w.detach())
            if array is not None:
                array *= 0.5
            loss.backward()
            optimizer.step()
            see(array)
        see(w)

    return lent_late


PROGRAMS["weights_go_to_numpy_late"] = _lent_late(torch.Tensor.numpy)
PROGRAMS["weights_go_through_dlpack_late"] = _lent_late(np.from_dlpack)


@program
def a_thread_takes_an_array_while_a_step_is_recorded(see):
    w = weights(3)
    for step in STEPS:
        y = w.sin()
        if not step:
            see(in_thread(lambda y=y: y.detach().numpy()))
        (y * y).sum().backward()
    see(w)


# Ops that can fail on values.


def _fails_late(call, good, bad):
    def fails_late(see):
        w, count = weights(3, 3), torch.zeros(())
        for step in range(8):
            count += 1
            operand = torch.tensor(bad if step == LAST else good) * 1  # it is pending too
            with errors_seen(see):
                y = call(w.sin(), operand)
                count += 1
                y.sum().backward()
            see(count.item(), values_of(torch.rand(2)))
        see(w)

    return fails_late


for _name, _call, _good, _bad in [
    ("an_index", lambda x, n: x[n], [0, 2], [0, 3]),
    ("an_index_of_a_write", lambda x, n: x.index_fill_(0, n, 1), [0, 2], [0, 3]),
    ("a_label", lambda x, n: F.cross_entropy(x, n), [0, 1, 2], [0, 1, 3]),
    ("a_word", lambda x, n: F.embedding(n, x), [1], [-1]),
    ("a_divisor", lambda x, n: x * (6 // n), [2], [0]),
    ("a_factorization", lambda x, n: torch.linalg.cholesky(x @ x.T + n.diag()), [9] * 3, [-9] * 3),
    ("a_probability", lambda x, p: x * torch.bernoulli(p), [0.5], [1.5]),
]:
    PROGRAMS[f"{_name}_goes_bad"] = _fails_late(_call, _good, _bad)


# Draws.


@program
def draws_come_in_order(see):
    w, own = weights(8), torch.Generator().manual_seed(1)
    for _ in STEPS:
        y = F.dropout(w, 0.5) + torch.randn(8)
        F.dropout(y, 0.5)  # unused, and still drawn
        see(values_of(torch.get_rng_state()))
        (y * torch.rand(8, generator=own) * torch.bernoulli(y.sigmoid())).sum().backward()
    see(w, own.get_state())


@program
def a_generator_is_set_between_two_draws(see):
    w, state = weights(8), torch.get_rng_state()
    for step in STEPS:
        y = F.dropout(w, 0.5)
        if step == LAST:
            torch.set_rng_state(state)
        see(values_of(y + F.dropout(w, 0.5)))


# Reads from elsewhere, and modes.


def _looks_late(look):
    """`look` gets a pending result, and a tensor with a pending write."""

    def looks_late(see):
        w, mean = weights(3), draw(3)
        for step in range(8):
            y = w.sin()
            mean.lerp_(y.detach(), 0.5)
            if step == LAST:
                see(look(y, mean))
            y.square().sum().backward()
        see(w, mean)

    return looks_late


def _profiled(y, mean):
    with torch.profiler.profile() as profile:
        (y * mean).sum().backward(retain_graph=True)
    return [event.name for event in profile.events()]


def _anomaly(y, mean):
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(RuntimeError) as caught,
        torch.autograd.detect_anomaly(),
    ):
        (y * 0).sqrt().sum().backward()
    return str(caught.value).splitlines()[0]


for _name, _look in {
    "a_thread_reads": lambda y, mean: in_thread(values_of, mean),
    "a_thread_computes": lambda y, mean: in_thread(torch.mul, mean, y),
    "a_thread_writes": lambda y, mean: in_thread(mean.zero_),
    "a_thread_differentiates": lambda y, mean: in_thread(lambda: y[0].backward(retain_graph=True)),
    "a_fork": lambda y, mean: in_child(mean, y),
    "pickling": lambda y, mean: pickle.loads(pickle.dumps((mean, y))),
    "copying": lambda y, mean: copy.deepcopy(mean),
    "saving": lambda y, mean: saved_and_loaded([mean, y]),
    "printing": lambda y, mean: f"{mean} {y}",
    "the_profiler": _profiled,
    "anomaly_mode": _anomaly,
    "gradcheck": lambda y, mean: torch.autograd.gradcheck(lambda x: x * mean, weights(3)),
    "vmap": lambda y, mean: torch.func.vmap(torch.mul)(mean, y),
    "forward_mode": lambda y, mean: torch.func.jvp(torch.sin, (mean,), (y,)),
}.items():
    PROGRAMS[_name] = _looks_late(_look)


@program
def a_warning_comes_each_time(see):
    w, target = weights(3, 1), draw(3)
    for _ in STEPS:
        F.mse_loss(w.sin(), target).backward()


# Tapes that are built late.


@program
def a_view_of_a_base_that_a_later_trace_writes(see):
    w, u, x = weights(2, 3), weights(2, 3), draw(2, 3)
    for _ in STEPS:
        base = x + w
        view = base[0]
        base.sum().item()
        base.mul_(u)
        (loss := view.square().sum()).item()
    loss.backward()
    see(w, u)


@program
def a_view_that_is_stale_when_its_trace_ends(see):
    w, u = weights(2, 3), weights(3)
    for _ in STEPS:
        view = (base := w * 2)[0]
        base.mul_(u).sum().item()
        (loss := view.square().sum()).item()
    loss.backward()
    see(w, u)


@program
def a_new_hook_is_not_called_for_an_old_backward(see):
    w = weights(3)
    for _ in STEPS:
        (loss := w.sin().sum()).backward()
    w.register_hook(see)
    see(loss)


def _a_hook_ends_the_trace(differentiate):
    def ends_the_trace(see):
        w, x, step = weights(3), draw(3), 0
        w.register_hook(lambda grad: grad.data if step == LAST else None)
        for step in STEPS:  # noqa: B007
            found = differentiate((w * x).sin().sum(), w)
        see(w, found)

    return ends_the_trace


for _name, _differentiate in {
    "backward": lambda loss, w: loss.backward(),
    "backward_with_inputs": lambda loss, w: loss.backward(inputs=[w]),
    "grad": torch.autograd.grad,
}.items():
    PROGRAMS[f"a_hook_ends_the_trace_in_{_name}"] = _a_hook_ends_the_trace(_differentiate)


@program
def a_second_backward(see):
    w = weights(3)
    for _ in STEPS:
        (loss := Sine.apply(w, 2).sin().sum()).backward()
    with errors_seen(see):
        loss.backward()


@program
def a_saved_tensor_gets_other_memory(see):
    for size in 3, 4:
        w = weights(3)
        for _ in STEPS:
            (loss := (w * (x := draw(3))).sum()).item()
        x.data = draw(size)
        with errors_seen(see):
            loss.backward()
        see(w)


@program
def a_write_with_a_changing_number_spoils_what_was_saved(see):
    w = weights(3)
    for step in range(8):
        (loss := w.exp().add_(w, alpha=step + 0.5).sum()).item()
    with errors_seen(see):
        loss.backward()


@program
def retain_grad_follows_a_write(see):
    w = weights(3)
    for _ in STEPS:
        y = (h := w + 1).sum()
        h.retain_grad()
        h.add_(w).sum().item()
    y.backward()
    see(h)


@program
def a_checkpoint_after_pending_calls(see):
    w, x = weights(3), draw(3)
    for _ in STEPS:
        h = w.sin()
        checkpoint(lambda z, h=h: (z * h).sin(), x, use_reentrant=False).sum().backward()
        see((w * x).sum().item())
    see(w)


@program
def the_profiler_on_a_tape_of_several_traces(see):
    w = weights(3)
    for _ in STEPS:
        (h := w * 2).register_hook(torch.sin)
        h.sum().item()
        (loss := h.sin().sum()).item()
    see(_profiled(loss, 1))


@program
def the_default_dtype_changes_before_a_tape_is_built(see):
    w, counts = torch.randn(3, requires_grad=True), torch.arange(3)
    for _ in STEPS:
        (loss := (w * (counts / 3)).sum() + F.normalize(w, dim=0).sum() * counts.sqrt()[2]).item()
    with_default_dtype(torch.float64, loss.backward)
    see(w)


def _asks_about_a_stale_view(ask):
    """Its node is made when it is first needed, and that decides the order of backward."""

    def asks(see):
        w, u = weights(3, 3), weights(3)
        for _ in STEPS:
            whole, row = (base := w * 2)[:], base[0]
            ask(row)
            base[0] = u
            ask(whole)
            sum((x + u).sin().sum() for x in (row, whole, base)).backward()
            see(values_of(w.grad), values_of(u.grad))
            w.grad = u.grad = None

    return asks


for _name, _ask in {
    "an_op_without_recording": torch.no_grad(torch.sin),
    "requires_grad": lambda x: x.requires_grad,
    "grad_fn": lambda x: x.grad_fn,
}.items():
    PROGRAMS[f"{_name}_of_a_stale_view"] = _asks_about_a_stale_view(_ask)


@program
def a_trace_is_cut_inside_a_reshape(see):
    x = torch.zeros(1100, 1000).T  # more bytes than a trace without a tape may hold
    for _ in STEPS:
        see((flat := x.reshape(-1))._base is None, (flat + 1)[:2].tolist())


@program
def a_result_of_a_closed_trace_becomes_a_leaf(see):
    w = weights(3)
    for step in STEPS:
        weights(step + 1).sin()  # so that this trace is never deferred
        see(copy.deepcopy(w).requires_grad, w.sum().item(), (w * 2).sum().item())


@program
def numpy_lets_go_of_an_array_in_the_first_steps_only(see):
    w = weights(3)
    for step in STEPS:
        array = np.arange(3.0) + step
        y = (x := torch.from_numpy(array)) * w
        if step < LAST:
            del array
        x[:1]
        y = y + x
        if step == LAST:
            array[:] = 100
        see(values_of(y))


@program
def a_hook_on_one_grad_hooks_the_others(see):
    before, middle, after = weights(3), weights(3), weights(3)

    def hook_the_others(_):
        for x in (before, after) if step == LAST else ():
            x.register_post_accumulate_grad_hook(lambda x: see(values_of(x.grad)))

    middle.register_post_accumulate_grad_hook(hook_the_others)
    for step in STEPS:
        (before * middle * after).sum().backward()
        see(step)


# Numbers that change.


@program
def an_exponent_reaches_special_values(see):
    x = torch.tensor([0, -1, 2, 0.25], dtype=torch.float64, requires_grad=True)
    for exponent in 1.5, 2.5, 3.5, 4.5, 0.0, 1.0, 2.0, 0.5, -1.0, 1e300:
        (slope,) = torch.autograd.grad((y := x**exponent).sum(), x, create_graph=True)
        see(*map(values_of, (y, slope, *torch.autograd.grad((slope * x).sum(), x))))


@program
def an_integer_goes_bad(see):
    counts = torch.arange(4)
    for number in 1, 2, 3, 4, 5, 6, 0, -1, 2**62, 2**70:
        for op in torch.pow, torch.floor_divide, torch.add:
            with errors_seen(see):
                see(values_of(op(counts, number)))


@program
def a_coefficient_comes_to_scale_integers(see):
    for step in STEPS:
        x = torch.arange(4) if step == LAST else draw(4)
        with errors_seen(see):
            see(values_of(torch.add(x, x, alpha=0.5 ** (step / 9 + 1))))


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_cannot_tell(name):
    assert_like_eager(PROGRAMS[name])


def test_an_error_while_a_piece_runs_leaves_no_stale_value(monkeypatch):
    def fail():
        raise MemoryError("no room")

    def step():
        total.add_(y := x.sin())
        return y

    x, total, untouched = torch.ones(3), torch.zeros(3), torch.ones(3)
    with deferred("always"):
        for _ in range(3):
            step().tolist()
        with monkeypatch.context() as patch:
            patch.setattr(pieces.Piece, "start", lambda *_: pieces.Work(fail, {}))
            y = step()
            for _ in range(2):
                with pytest.raises(MemoryError):
                    y.tolist()
        for lost in y, total:
            assert isinstance(lost._trace, debts.Lost)
            with pytest.raises(RuntimeError, match=r"no values.*no room"):
                lost.tolist()
            with pytest.raises(RuntimeError, match="no values"):
                (lost + 1).tolist()
        assert (x + untouched).tolist() == [2, 2, 2]


def test_after_one_error_the_piece_is_tried_again(monkeypatch):
    x, total = torch.ones(3), torch.zeros(3)
    with deferred("always"):
        for _ in range(3):
            total.add_(x * 2).tolist()
        total.add_(x * 2)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(pieces.Piece, "start", lambda *_: 1 / 0)
            total.tolist()
        assert total.tolist() == [8, 8, 8]


def test_a_thread_that_watches_the_weights_sees_only_whole_steps():
    """Each step adds one to every element, so a value that is half written or stale would show."""
    w, done, seen, steps = torch.zeros(4, requires_grad=True), threading.Event(), [], [0]
    optimizer = torch.optim.SGD([w], lr=1)

    def watch():
        while not done.is_set():
            seen.append((steps[0], w.detach().clone().tolist(), steps[0]))

    before, watcher = sys.getswitchinterval(), threading.Thread(target=watch)
    with deferred("always") as fused:
        try:
            sys.setswitchinterval(1e-5)
            watcher.start()
            for step in range(1, 501):
                optimizer.zero_grad()
                (-w).sum().backward()
                optimizer.step()
                steps[0] = step
        finally:
            done.set()
            watcher.join()
            sys.setswitchinterval(before)
        assert fused()
    assert w.tolist() == [500] * 4
    assert all(first <= min(values) and max(values) <= last + 1 for first, values, last in seen)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("", "auto"),
        ("always", "always"),
        ("never", "never"),
        ("0", "set it to auto, always or never"),
    ],
)
def test_the_environment_variable(value, expected, monkeypatch):
    monkeypatch.setenv("AUTOBIT_DEFER", value)
    code = "import autobit; print(autobit.core.deferring.Settings.defer)"
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (finished.stdout or finished.stderr).strip().endswith(expected)
    assert bool(finished.returncode) == (value == "0")


@pytest.mark.parametrize(
    ("switch", "on", "off"),
    [
        (torch.use_deterministic_algorithms, True, False),
        (torch.compiler.set_stance, "force_eager", "default"),
    ],
)
def test_a_switch_stops_the_stream_at_once_and_lets_it_start_again(switch, on, off):
    def ops_fused_in_a_loop():
        before = fused()
        deferring.hurry()
        for _ in range(4):
            assert (x * 2).sum().item() == 6
        return fused() - before

    x = torch.ones(3)
    with deferred("always") as fused:
        assert ops_fused_in_a_loop()
        pending = x * 2
        try:
            switch(on)
            assert not ops_fused_in_a_loop()
        finally:
            switch(off)
        assert pending.tolist() == [2, 2, 2]
        assert ops_fused_in_a_loop()


def test_new_data_reaches_the_tape_of_an_input_that_was_written():
    with deferred("always") as fused:
        for _ in STEPS:
            weight, x = torch.ones(3, requires_grad=True), torch.from_numpy(np.full(3, 4.0, "f"))
            x += weight
            loss = (x * x).sum()
            x.data = x.data / 5
            loss.backward()
            assert weight.grad.tolist() == [2, 2, 2]
        assert fused()

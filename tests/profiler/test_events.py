import inspect
import threading
import weakref

import pytest

import autobit as ab
from autobit.core.modes import current
from autobit.profiler import observe, record_function


def events_of(function, *args):
    events = []
    with observe(events.append):
        function(*args)
    return events


def test_an_event_describes_its_op():
    a, b = ab.ones(2, 3), ab.ones(3, 5)
    line = f"{__file__}:{inspect.currentframe().f_lineno + 1}"
    (event,) = events_of(lambda: a @ b)
    assert (event.name, event.kind, event.is_backward, event.depth) == ("matmul", "op", False, 0)
    assert (event.line, event.input_shapes) == (line, [[2, 3], [3, 5]])
    assert (event.bytes_moved, event.cpu_memory_usage) == (4 * (6 + 15 + 10), 4 * 10)


def test_views_move_nothing_and_writes_allocate_nothing():
    x = ab.ones(4)
    view, write = events_of(lambda: x[:2].mul_(2))
    assert (view.kind, view.bytes_moved, view.cpu_memory_usage) == ("view", 0, 0)
    assert (write.name, write.bytes_moved, write.cpu_memory_usage) == ("mul_", 16, 0)


def test_a_fused_op_totals_the_ops_inside_it():
    *inner, outer = events_of(ab.softmax, ab.ones(4), 0)
    assert outer.name == "softmax" and {x.depth for x in inner} == {1}
    assert outer.self_cpu_memory_usage == 0
    assert outer.cpu_memory_usage == sum(x.cpu_memory_usage for x in inner)
    inner_time = sum(x.cpu_time_total for x in inner)
    assert outer.self_cpu_time_total + inner_time == pytest.approx(outer.cpu_time_total)


def test_backward_events_have_the_line_of_the_forward_call():
    x = ab.ones(3, requires_grad=True)

    def step():
        y = x.sin()
        (y + x).backward(seed)

    seed = ab.ones(3)
    sin, add, *backward = events_of(step)
    assert not (sin.is_backward or add.is_backward)
    assert all(x.is_backward for x in backward)
    lines = {x.name: x.line for x in backward}
    assert (
        lines["SinBackward"]
        == lines["sin_backward"]
        == sin.line
        != lines["AddBackward"]
        == add.line
    )


def test_a_function_and_its_backward():
    class Twice(ab.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: x * 2)

    events = events_of(lambda: Twice.apply(ab.ones((), requires_grad=True)).backward())
    kinds = {x.name: x.kind for x in events}
    assert (kinds["Twice"], kinds["TwiceBackward"]) == ("function", "node")
    assert [(x.is_backward, x.depth) for x in events if x.name == "mul"] == [(False, 1), (True, 1)]


def test_vmap_shows_as_one_op_on_the_batch():
    events = events_of(ab.func.vmap(ab.exp), ab.ones(5, 2))
    assert [x.input_shapes for x in events if x.name == "exp"] == [[[5, 2]]]


def test_a_callback_may_run_ops_and_no_tensor_is_kept():
    events, x = [], ab.ones(2)
    with observe(lambda event: events.append((event, ab.ones(1).sum()))):
        memory = weakref.ref(x.exp()._array)
    assert len(events) == 1 and memory() is None


def test_an_op_that_fails_is_reported_and_closed():
    x, y, events = ab.ones(2), ab.ones(3), []
    with observe(events.append):
        with pytest.raises(RuntimeError):
            x + y
        x.exp()
    assert [(x.name, x.depth) for x in events] == [("add", 0), ("exp", 0)]
    assert not current.listeners


def test_other_threads_are_not_heard():
    thread = threading.Thread(target=ab.ones(2).exp)
    assert events_of(lambda: (thread.start(), thread.join())) == []


def test_ranges_nest_and_decorate():
    @record_function("countdown")
    def countdown(n):
        return countdown(n - 1) if n else "done"

    assert countdown(1) == "done"
    assert [(x.kind, x.depth) for x in events_of(countdown, 1)] == [("range", 1), ("range", 0)]


def test_a_range_may_outlive_the_block_or_its_parent():
    outer, inner, events = record_function("outer"), record_function("inner"), []
    with observe(events.append):
        outer.__enter__(), inner.__enter__()
        outer.__exit__(), inner.__exit__()
        outer.__enter__()
    outer.__exit__()
    assert [x.name for x in events] == ["inner", "outer", "outer"]


def test_a_compiled_function_shows_as_its_eager_ops_and_then_replays_again():
    @ab.compile(fullgraph=True)
    def step(x):
        with record_function("inside"):
            return x.exp() + 1

    x = ab.zeros(2)
    step(x), step(x)
    assert [x.name for x in events_of(step, x)] == ["exp", "add", "inside"]
    assert step(x).tolist() == [2, 2] and step.explain().replays == 2


def test_bad_arguments():
    with pytest.raises(TypeError, match="callback"):
        observe([])
    with pytest.raises(TypeError, match="name"):
        record_function(print)

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import autobit as ab
from autobit.core.modes import current, intercepted
from autobit.profiler import ProfilerAction, ProfilerActivity, profile, record_function, schedule

NAME = 'a "range" <script>\n'


@pytest.fixture(scope="module")
def recorded():
    x, y = ab.ones(100, requires_grad=True), ab.ones(7)
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True, with_stack=True) as prof:
        with record_function(NAME, "text"):
            loss = x.exp().exp().sum()
            y.exp()
        loss.backward()
    return prof


def test_averages_count_calls_and_bytes_by_pass(recorded):
    rows = {(x.key, x.is_backward): x for x in recorded.key_averages()}
    exp = rows["exp", False]
    assert (exp.count, exp.cpu_memory_usage, exp.bytes_moved) == (3, 4 * 207, 8 * 207)
    assert exp.cpu_time == pytest.approx(exp.cpu_time_total / 3)
    assert rows["ExpBackward", True].count == 2


def test_self_times_add_up_to_the_outermost_totals(recorded):
    total = sum(x.cpu_time_total for x in recorded.events() if not x.depth)
    assert recorded.key_averages().self_cpu_time_total == pytest.approx(total)
    assert all(x.self_cpu_time_total >= 0 for x in recorded.events())


def test_groups(recorded):
    by_shape = recorded.key_averages(group_by_input_shape=True)
    found = [(x.input_shapes, x.count) for x in by_shape if x.key == "exp"]
    assert found == [([[100]], 2), ([[7]], 1)] and "[[7]]" in by_shape.table()
    by_line = [x for x in recorded.key_averages(group_by_stack_n=1) if x.key == "exp"]
    assert [x.count for x in by_line] == [2, 1] and by_line[0].stack[0].startswith(__file__)


def test_the_table_is_sorted_and_cut(recorded):
    lines = recorded.key_averages().table(sort_by="count", row_limit=1).splitlines()
    assert lines[2].split()[:3] == ["exp", "forward", "3"] and lines[3] == ""
    assert lines[-1] == "Bit materialisations: 0"
    assert len(recorded.events().table(row_limit=-1).splitlines()) == len(recorded.events()) + 5
    with pytest.raises(AttributeError, match="self_cpu_time_total"):
        recorded.key_averages().table(sort_by="speed")


def test_an_empty_profile():
    with profile() as prof:
        pass
    assert prof.events() == [] and "Name" in prof.key_averages().table()


@pytest.mark.parametrize(("file", "opened"), [("trace.json", open), ("trace.json.gz", gzip.open)])
def test_the_trace_has_complete_events_that_nest(recorded, tmp_path, file, opened):
    recorded.export_chrome_trace(tmp_path / file)
    with opened(tmp_path / file) as text:
        title, *events = json.load(text)["traceEvents"]
    assert (title["ph"], title["name"]) == ("M", "process_name")
    assert len(events) == len(recorded.events())
    assert (events[0]["name"], events[0]["args"]["args"]) == (NAME, "text")
    ends = []
    for event in events:
        assert event.keys() == {"name", "cat", "ph", "ts", "dur", "pid", "tid", "args"}
        assert (event["ph"], event["tid"]) == ("X", threading.get_native_id())
        start, end = round(event["ts"] * 1e3), round((event["ts"] + event["dur"]) * 1e3)
        ends = [x for x in ends if x > start]
        assert 0 <= start <= end and all(end <= x for x in ends)
        ends.append(end)


def test_materialisations_are_counted_by_line():
    z = ab.ones(8, dtype=ab.complex64, requires_grad=True)
    with profile() as prof:
        for _ in range(2):
            spectrum = ab.fft.fft(z.conj())
        (spectrum.conj() * z.conj()).real.sum()
        spectrum.conj().backward(z.detach())
    forward, backward = prof.materialisations()
    assert (forward.op, forward.is_backward, forward.count, forward.bytes) == (
        "fft_c2c",
        False,
        2,
        128,
    )
    assert (backward.is_backward, backward.count, backward.line) == (True, 1, forward.line)
    table = prof.key_averages().table()
    assert "Bit materialisations: 3" in table and forward.line in table


def test_an_update_of_a_bit_view_in_place_is_a_materialisation():
    x, index = ab.ones(4).neg_view(), ab.tensor([0, 2])
    with profile() as prof:
        x[index] = 5.0
    assert [(x.op, x.bytes) for x in prof.materialisations()] == [("index_put_", 16)]


def test_a_schedule_gives_each_step_its_action():
    action_at = schedule(skip_first=1, wait=1, warmup=1, active=2, repeat=2)
    assert [action_at(n).value for n in range(11)] == [0, 0, 1, 2, 3, 0, 1, 2, 3, 0, 0]
    assert action_at(4) is ProfilerAction.RECORD_AND_SAVE
    with pytest.raises(AssertionError, match="active=0"):
        schedule(wait=1, warmup=1, active=0)


@pytest.mark.parametrize(
    ("keep", "expected"),
    [(False, [[1, 2], [4, 5], [7]]), (True, [[1, 2], [1, 2, 4, 5], [1, 2, 4, 5, 7]])],
)
def test_only_the_active_steps_are_recorded(keep, expected):
    cycles = []

    def note(prof):
        cycles.append([x.input_shapes[0][0] for x in prof.events() if x.name == "exp"])

    steps = schedule(wait=0, warmup=1, active=2)
    with profile(schedule=steps, on_trace_ready=note, record_shapes=True, acc_events=keep) as prof:
        for n in range(8):
            ab.ones(n).exp()
            prof.step()
    assert cycles == expected and prof.events()[0].name == "ProfilerStep"


def test_profiles_may_overlap_and_leave_nothing_on():
    x, first, second, before = ab.ones(1), profile(), profile(), len(intercepted)
    first.start(), x.exp(), second.start(), x.sin(), first.stop(), x.cos(), second.stop(), x.tan()
    assert [[x.name for x in p.events()] for p in (first, second)] == [
        ["exp", "sin"],
        ["sin", "cos"],
    ]
    assert not current.listeners and len(intercepted) <= before


def test_misuse():
    with pytest.raises(RuntimeError, match="not running"):
        profile().stop()
    with profile() as prof, ThreadPoolExecutor(1) as pool:
        assert "this thread" in str(pool.submit(prof.stop).exception())
        with pytest.raises(RuntimeError, match="already"):
            prof.start()
    with pytest.raises(AssertionError, match="CPU only"):
        profile(activities=[ProfilerActivity.CUDA])
    with pytest.warns(UserWarning, match="CPU only"):
        profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])
    with pytest.raises(TypeError, match="'cpu'"):
        profile(activities=["cpu"])
    with pytest.raises(NotImplementedError, match="with_flops"):
        profile(with_flops=True)


@pytest.mark.parametrize("method", ["resolve_conj", "resolve_neg", "numpy", "tolist"])
def test_resolving_and_reading_a_bit_view_are_materialisations(method):
    z = ab.ones(4, dtype=ab.complex64)
    with profile() as prof:
        getattr(z, method)(), getattr(z.conj().neg_view(), method)(), z.conj().clone()
    assert [(x.op, x.count, x.bytes) for x in prof.materialisations()] == [("(direct)", 1, 32)]


@pytest.mark.parametrize(("size", "columns", "copies"), [(4, 4, 1), (256, 1, 1), (512, 512, 8)])
def test_a_matrix_product_copies_no_more_than_its_smaller_operand(size, columns, copies):
    a, b = ab.ones(size, size, dtype=ab.complex64), ab.ones(size, columns, dtype=ab.complex64)
    with profile() as prof:
        a @ b, a.mH @ b
    (found,) = prof.materialisations()
    assert (found.op, found.count, found.bytes) == ("matmul", copies, 8 * size * columns)


def test_a_generated_product_copies_nothing(generated_kernels):
    a = ab.ones(256, 256, dtype=ab.complex64)
    with profile() as prof:
        a.mH @ a
    assert not prof.materialisations()


def test_a_handler_set_later_writes_traces_with_metadata(tmp_path):
    with profile() as running:
        running.on_trace_ready = ab.profiler.tensorboard_trace_handler(tmp_path / "a", "w")
        running.add_metadata_json("path", "[1]")
        ab.ones(1).exp()
        assert ab.autograd._profiler_enabled()
    (file,) = (tmp_path / "a").glob("w.*.pt.trace.json")
    trace = json.loads(file.read_text())
    assert trace["path"] == [1] and "exp" in [x["name"] for x in trace["traceEvents"]]
    assert not ab.autograd._profiler_enabled()

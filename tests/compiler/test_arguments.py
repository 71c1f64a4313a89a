"""Arguments and results: layouts, bits, aliases, writes and nesting."""

import collections
import functools
import gc
import pickle
import threading
import tracemalloc
import weakref

import pytest

import autobit as torch

Pair = collections.namedtuple("Pair", "first second")


def test_each_layout_and_bit_has_its_own_variant(like_eager):
    def script(compile):
        function = compile(lambda z, k: (z * k + 1j, z.mT))
        for _ in range(2):
            z = torch.randn(3, 3, dtype=torch.complex64)
            for view in (
                z,
                z.conj(),
                z.neg_view(),
                z.mH,
                z.imag,
                z.conj().imag,
                z[:1].expand(3, 3),
            ):
                yield function(view, 2)
            yield function(z, 2.5), function(z[:0], 2)

    like_eager(script)


def test_the_same_tensor_twice_and_then_two(like_eager):
    def script(compile):
        function = compile(lambda a, b: a.add_(1) * b)
        for _ in range(3):
            a, b = torch.randn(3), torch.randn(3)
            yield function(a, a), function(a, b), function(b, b.detach()), a, b

    like_eager(script)


def test_an_argument_that_is_also_state(like_eager):
    def script(compile):
        total = torch.ones(3)
        function = compile(lambda x: total.mul_(2) + x if x is not total else x * 5)
        for _ in range(3):
            yield function(total), function(torch.randn(3)), total

    like_eager(script)


@pytest.mark.usefixtures("never_deferred")
def test_overlapping_arguments_that_are_written_run_eagerly(like_eager):
    def script(compile):
        function = compile(lambda a, b: a.add_(1) * b)
        for start in (3, 3, 3, 1, 3):
            whole = torch.randn(6)
            yield function(whole[:3], whole[start : start + 3]), whole, whole._version

    with pytest.warns(torch.compiler.CompileWarning, match="overlaps"):
        like_eager(script, replayed=False)


def test_a_written_argument_moves_its_version():
    function, weight = torch.compile(lambda x: x.mul_(2)), torch.ones(2, requires_grad=True)
    for _ in range(3):
        x = torch.ones(2)
        product = (x * weight).sum()
        assert function(x) is x
        assert x.tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="inplace"):
            product.backward()
    assert function.explain().replays == 2


def test_requires_grad_on_an_argument(like_eager):
    def script(compile):
        @compile
        def saliency(x):
            x.requires_grad_().square().sum().backward()
            return x.grad

        for _ in range(3):
            x = torch.randn(3)
            yield saliency(x) is x.grad, x, x.grad
            yield saliency(x), x.grad

    like_eager(script)


def test_nested_arguments_and_results(like_eager):
    def script(compile):
        @compile
        def function(batch, *, scale):
            y = batch["x"][0] * scale + batch["x"][1].first
            return {"y": [y, Pair(y + 1, None)], "max": y.max(0), "n": 3, "same": y}

        for _ in range(3):
            result = function({"x": [torch.randn(3), Pair(torch.randn(3), "a")]}, scale=2)
            yield result, result["same"] is result["y"][0], result["max"].indices

    like_eager(script)


def test_results_alias_what_they_do_in_eager_mode(like_eager):
    def script(compile):
        state = torch.zeros(4)

        @compile
        def function(x):
            y = x * 2
            return x[1:], state[:2], y, y[1:], torch.tensor([1.0, 2.0]), torch.zeros(2)

        for _ in range(3):
            x = torch.randn(3)
            results = function(x)
            for result in results:
                result.add_(1)
            yield results, x, state

    like_eager(script)


def test_an_object_that_has_died_is_not_mistaken_for_its_successor():
    function = torch.compile(lambda x, members: x * len(members))
    for n in range(1, 9):
        assert function(torch.ones(()), frozenset(range(n))).item() == n


def test_a_partial_and_nested_compiled_functions(like_eager):
    def script(compile):
        scale = [2]
        inner = compile(functools.partial(lambda k, x: x * k[0], scale))
        outer = compile(lambda x: inner(x).sin())
        for scale[0] in (2, 2, 3, 3):
            yield outer(torch.randn(3)), inner(torch.randn(3))

    like_eager(script)


def test_hints_are_accepted_and_a_non_callable_is_not():
    decorator = torch.compile(backend="inductor", mode="max-autotune", dynamic=True)
    function = decorator(torch.sin)
    assert function(torch.zeros(1)).item() == 0
    assert function.__name__ == "sin"
    assert torch.compile(torch.sin, disable=True) is torch.sin
    assert pickle.loads(pickle.dumps(function))(torch.zeros(1)).item() == 0
    with pytest.raises(TypeError, match="pass a function"):
        torch.compile(3)


def test_explain_reports_the_program():
    function = torch.compile(lambda z: (z.conj() * z.neg_view()).real.median())
    assert "not called yet" in function.explain()
    for _ in range(3):
        function(torch.randn(8, dtype=torch.complex64))
    report = function.explain()
    assert (report.replays, report.bits_folded) == (2, 2)
    assert min(report.ops_recorded, report.kernels, report.arena_bytes) > 0
    assert report.not_lowered
    assert all(name in report for name in report.not_lowered)


def test_threads_share_a_function():
    function, wrong = torch.compile(lambda x: (x @ x).sum(0) + 1), []

    def work(value):
        for _ in range(100):
            if function(torch.full((8, 8), value)).tolist() != [64 * value**2 + 1] * 8:
                wrong.append(value)

    threads = [threading.Thread(target=work, args=(float(n),)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    work(5.0)
    assert not wrong
    assert function.explain().replays


def test_memory_does_not_grow(trainer):
    job = trainer()
    step = torch.compile(job.train, fullgraph=True)

    def traced_after(calls):
        for _ in range(calls):
            step(*job.batch())
        return tracemalloc.get_traced_memory()[0]

    traced_after(3)
    gc.disable()
    tracemalloc.start()
    try:
        settled = traced_after(2000)  # by now the interpreter's free lists are full
        assert traced_after(500) - settled < 10_000
    finally:
        tracemalloc.stop()
        gc.enable()


def test_no_argument_or_result_is_kept():
    function, references = torch.compile(lambda x: x * 2), []
    for _ in range(3):
        x = torch.ones(3)
        references += weakref.ref(x._array), weakref.ref(function(x)._array)
    del x
    gc.collect()
    assert not any(reference() is not None for reference in references)

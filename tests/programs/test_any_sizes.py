"""One program for all sizes, through every tail of a vector, and against unreadable pages."""

import numpy as np
import pytest

import autobit as torch
from autobit.core import threads
from autobit.core.base import wrap
from autobit.core.layout import Layout
from autobit.core.substitution import substituted
from autobit.core.symbols import Scope
from autobit.nn.functional import blocked_attention
from autobit.programs.program import Program
from autobit.programs.tracing import traced

from .lowering.conftest import POISON, before_a_dead_page, vector_bytes  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("vector_bytes")]

SIZES = [(n, 72 - 2 * n) for n in range(2, 36)] + [(67, 33), (2, 3), (300, 1100)]


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


# The shapes, in terms of two sizes; what autobit does; and what NumPy does.
CASES = {
    "rows and depth": ("nm m5", lambda x, y: -x.neg_view() @ y.conj(), lambda x, y: x @ y.conj()),
    "rows and columns": ("n3 m3", lambda x, y: x @ y.mH + 1, lambda x, y: x @ y.conj().T + 1),
    "all three": ("2mn 2mn", lambda x, y: x.mH @ y, lambda x, y: x.conj().mT @ y),
    "vector": ("nm n", lambda x, y: y @ x, lambda x, y: y @ x),
    "transposed": ("nm", lambda x: x.T.clone(), lambda x: x.T),
    "means": (
        "nm",
        lambda x: x.mean(0) * x.mean(1)[:, None],
        lambda x: x.mean(0) * x.mean(1)[:, None],
    ),
    "joined": (
        "n3 m3",
        lambda x, y: torch.cat([x[1:], y.conj()]),
        lambda x, y: np.vstack([x[1:], y.conj()]),
    ),
    "ranges": (
        "nm",
        lambda x: (
            x.triu(1) + torch.arange(x.shape[0], -x.shape[0], -2, dtype=x.real.dtype)[:, None]
        ),
        lambda x: np.triu(x, 1) + np.arange(len(x), -len(x), -2)[:, None],
    ),
    "softmax": ("nm", lambda x: x.real.softmax(1), lambda x: softmax(x.real)),
    "argmax": ("nm", lambda x: x.real.argmax(1), lambda x: x.real.argmax(1)),
    "gathered": (
        "n3 mn",
        lambda x, y: x[y.real.argmax(1)],
        lambda x, y: x[y.real.argmax(1)],
    ),
    "attention": (
        "2n3 2m3",
        lambda x, y: blocked_attention.attend(x.real, y.real, y.real, None, 0.5, False),
        lambda x, y: softmax(0.5 * x.real @ y.real.mT) @ y.real,
    ),
}


def fenced(array):
    memory, fence = before_a_dead_page(array.nbytes)
    copy = memory.view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy, fence


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_sizes(name, dtype, monkeypatch):
    monkeypatch.setattr(threads, "_count", 2)
    text, function, reference = CASES[name]
    rng, dtype, programs = np.random.default_rng(0), np.dtype(dtype), []

    def layouts(n, m):
        sizes = {"n": n, "m": m}
        return [Layout.dense(dtype, tuple(sizes.get(x) or int(x) for x in y)) for y in text.split()]

    def compiled(sizes):
        scope, found = Scope(sizes), []
        traced(lambda *tensors: found.append(function(*tensors)), given := layouts(*scope.symbols))
        result = Layout.dense(found[0]._layout.dtype, found[0]._layout.shape)
        calls, buffers = traced(lambda out, *x: out.copy_(function(*x)), [result, *given])
        scope.is_strict = True
        program = Program(calls, buffers, [], scope)
        assert not program.not_lowered and not scope.is_pinned
        return program, result

    for sizes in [(19, 21), *SIZES]:
        if not any(program.serves(sizes) for program, _ in programs):
            programs.append(compiled(sizes))
        program, result = next(x for x in programs if x[0].serves(sizes))
        values = [rng.normal(size=(*x.shape, 2)) @ [1, 1j] for x in layouts(*sizes)]
        values = [x if dtype.kind == "c" else x.real.astype(dtype) for x in values]
        out = np.zeros(substituted(result.shape, sizes), result.dtype)
        arrays, fences = zip(*map(fenced, [out, *values]))
        program(arrays, sizes)
        assert all((x == POISON).all() for x in fences)
        wanted = reference(*[x.astype(np.result_type(x, float)) for x in values])
        tolerance = 1e-4 if dtype == np.float32 else 1e-11
        np.testing.assert_allclose(wrap(arrays[0]).numpy(), wanted, tolerance, tolerance)
    assert len(programs) <= 6


def test_ranking_by_pairs_is_not_taken_on_to_long_rows():
    scope = Scope([40])
    given = [Layout.dense(np.dtype(x), scope.symbols) for x in (np.int64, np.float32)]
    calls, buffers = traced(lambda out, x: out.copy_(x.argsort(stable=True)), given)
    scope.is_strict = True
    program = Program(calls, buffers, [], scope)
    assert not program.not_lowered and program.serves((100,)) and not program.serves((4000,))

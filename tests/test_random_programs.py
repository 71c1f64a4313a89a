"""Random programs of views, bits and writes, against a model in plain NumPy.

The model has one flat memory of real numbers. A view of it is an array of positions, and a sign
for each part. Its derivatives are finite differences.
"""

import os
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st

import autobit
from autobit.core.deferring import catch_up
from autobit.core.modes import current
from autobit.targets.numpy.plans import large_from
from autobit.testing.checks.deferred import deferring_set_to

EXAMPLES = int(os.environ.get("AUTOBIT_RANDOM_PROGRAMS", "150"))
BASE, PARAMETER = 48, 128  # the real numbers in each of the two regions of the model's memory


class Model(NamedTuple):
    positions: np.ndarray
    signs: tuple  # one for a real view, two for a complex one

    @property
    def is_complex(self):
        return len(self.signs) == 2

    @property
    def overlaps_itself(self):
        parts = [self.positions + n for n in range(len(self.signs))]
        return len(np.unique(parts)) < np.size(parts)

    def moved(self, positions):
        return Model(np.asarray(positions), self.signs)

    def times(self, *signs):
        return Model(self.positions, tuple(a * b for a, b in zip(self.signs, signs)))

    def read(self, memory):
        parts = [sign * memory[self.positions + n] for n, sign in enumerate(self.signs)]
        return parts[0] + 1j * parts[1] if self.is_complex else parts[0]

    def write(self, memory, values):
        for n, (sign, part) in enumerate(zip(self.signs, (np.real(values), np.imag(values)))):
            memory[self.positions + n] = sign * part


def views_of(x, model, a, b):
    """The views that `x` allows, each as a thunk for the tensor and a model."""
    at, ndim = model.positions, x.ndim
    yield x.neg_view, model.times(-1, -1)
    yield lambda: x.unsqueeze(a % (ndim + 1)), model.moved(np.expand_dims(at, a % (ndim + 1)))
    yield x.squeeze, model.moved(at.squeeze())
    if at.size <= 12:
        yield lambda: x.expand(2, *x.shape), model.moved([at, at])
    if model.is_complex:
        real, imag = model.signs
        yield x.conj, model.times(1, -1)
        yield lambda: x.real, Model(at, (real,))
        yield lambda: x.imag, Model(at + 1, (imag,))
        yield lambda: x.conj().imag, Model(at + 1, (-imag,))
        if real == imag:
            yield lambda: autobit.view_as_real(x), Model(np.stack([at, at + 1], -1), (real,))
    elif x.shape[-1:] == (2,) and x.is_contiguous() and at.size and at.flat[0] % 2 == 0:
        yield lambda: autobit.view_as_complex(x), Model(at[..., 0], model.signs * 2)
    if x.is_contiguous():
        shape = (-1, 2) if at.size % 2 == 0 < at.size else (at.size,)
        yield lambda: x.view(shape), model.moved(at.reshape(shape))
    if ndim and at.size:
        dim = a % ndim
        size = 1 + b % x.shape[dim]
        key = (slice(None),) * dim + (slice(b % 2, None, 1 + a % 2),)
        yield lambda: x[key], model.moved(at[key])
        yield lambda: x.select(dim, size - 1), model.moved(at.take(size - 1, dim))
        yield lambda: x.unbind(dim)[size - 1], model.moved(at.take(size - 1, dim))
        windows = np.lib.stride_tricks.sliding_window_view(at, size, dim)
        step = (slice(None),) * dim + (slice(None, None, 2),)
        if windows[step].size <= 24:
            yield lambda: x.unfold(dim, size, 2), model.moved(windows[step])
    if ndim > 1:
        yield lambda: x.movedim(0, -1), model.moved(np.moveaxis(at, 0, -1))
        yield lambda: x.mH, model.moved(at.swapaxes(-1, -2)).times(1, -1)
        yield lambda: x.diagonal(a % 2, 0, -1), model.moved(at.diagonal(a % 2, 0, -1))
    strides = a % 5, b % 3
    grid = np.add.outer(np.arange(2) * strides[0], np.arange(3) * strides[1]) + b
    yield lambda: x.as_strided((2, 3), strides, b), model.moved(grid * len(model.signs))


WRITES = {
    "copy_": lambda old, new: new,
    "add_": np.add,
    "sub_": np.subtract,
    "mul_": np.multiply,
    "neg_": lambda old, new: -old,
    "conj_physical_": lambda old, new: np.conj(old),
    "fill_": lambda old, new: np.full(old.shape, 0.75),
}


class Program:
    """Runs steps on tensors, and keeps them in a form that the model can replay."""

    def __init__(self, is_complex, transposed, neg, conj):
        self.rng = np.random.default_rng(0)
        self.start = self.rng.uniform(0.5, 1.2, BASE + PARAMETER)
        self.start *= self.rng.choice([-1, 1], BASE + PARAMETER)
        self.parameter = autobit.tensor(self.start[BASE:], requires_grad=True)
        parts = 2 if is_complex else 1
        stored = self.start[:BASE].view(complex if is_complex else float).reshape(-1, 2, 4)
        base = autobit.tensor(stored)
        model = Model(np.arange(0, BASE, parts).reshape(stored.shape), (1,) * parts)
        if transposed:
            base, model = base.permute(2, 0, 1), model.moved(model.positions.transpose(2, 0, 1))
        if neg:
            base, model = base.neg_view(), model.times(-1, -1)
        if conj:
            base, model = base.conj(), model.times(1, -1)
        # Detached, it is a base that has these strides and bits itself.
        self.live = [(base.detach(), model)]
        self.history = []
        self.loss = (self.parameter**3).sum()

    def view(self, x, model, a, b, choice):
        options = list(views_of(x, model, a, b))
        make, viewed = options[choice % len(options)]
        view = make()
        if view is not x:
            self.live.append((view, viewed))

    def change_own_view(self, x, model, a, b, choice):
        if x.ndim > 1 and choice % 2:
            x.transpose_(0, -1)
            changed = model.moved(model.positions.swapaxes(0, -1))
        else:
            x.unsqueeze_(0)
            changed = model.moved(model.positions[None])
        self.live = [(y, changed if y is x else old) for y, old in self.live]

    def write(self, x, model, a, b, choice):
        name = list(WRITES)[choice % len(WRITES)]
        source, source_model = self._source(x, model, a, b)
        args = {"neg_": (), "conj_physical_": (), "fill_": (0.75,)}.get(name, (source,))
        if model.overlaps_itself and name != "fill_":
            with pytest.raises(RuntimeError, match="single memory location"):
                getattr(x, name)(*args)
            return
        assert getattr(x, name)(*args) is x
        self.history.append((model, WRITES[name], source_model))

    def _source(self, x, model, a, b):
        """Part of the parameter, or else a view of the very memory that is written."""
        if a % 2:
            options = [(y, m) for y, m in self.live if m.is_complex <= model.is_complex]
            options = [(y, m) for y, m in options if y.shape in (x.shape, x.shape[1:], ())]
            options += [(y.neg_view().conj(), m.times(-1, 1)) for y, m in options]
            return options[b % len(options)]
        parts, count = len(model.signs), x.numel()
        source = self.parameter[2 * b : 2 * b + parts * count]
        if model.is_complex:
            source = autobit.view_as_complex(source.view(count, 2))
        positions = (BASE + 2 * b + parts * np.arange(count)).reshape(x.shape)
        return source.view(x.shape), Model(positions, (1,) * parts)

    def read(self, x, model, *unused):
        weights = self.rng.uniform(-1, 1, x.shape) + 1j * self.rng.uniform(-1, 1, x.shape)
        weights = np.asarray(weights)
        term = (x.clone() * autobit.tensor(weights)).real
        self.loss = self.loss + (term * term + term).sum()
        self.history.append((model, None, weights))

    def replay(self, shift=0.0):
        """The model's final memory and its loss, for the parameter moved by `shift`."""
        memory = self.start.copy()
        memory[BASE:] += shift
        loss = (memory[BASE:] ** 3).sum()
        for model, write, other in self.history:
            if write:
                model.write(memory, write(model.read(memory), other.read(memory)))
            else:
                term = (model.read(memory) * other).real
                loss += (term * term + term).sum()
        return memory, loss


def slope(function, step):
    """The derivative at zero, by differences of the fourth order."""
    near, far = function(step) - function(-step), function(2 * step) - function(-2 * step)
    return (8 * near - far) / (12 * step)


def check(options, steps):
    program = Program(*options)
    for kind, pick, *numbers in steps:
        getattr(program, kind)(*program.live[-1 - pick % len(program.live)], *numbers)
    memory, _ = program.replay()
    for x, model in program.live:
        assert x.shape == model.positions.shape
        np.testing.assert_allclose(x.numpy(force=True), model.read(memory), rtol=1e-12, atol=1e-12)
        program.read(x, model)

    u, v = program.rng.uniform(-1, 1, (2, PARAMETER))
    scale = 1 + abs(program.loss.item())
    first = slope(lambda s: program.replay(s * u)[1], 1e-4)
    second = slope(lambda t: slope(lambda s: program.replay(s * u + t * v)[1], 5e-4), 5e-4)
    (grad,) = autobit.autograd.grad(program.loss, program.parameter, create_graph=True)
    along_u = (grad * autobit.tensor(u)).sum()
    (curvature,) = autobit.autograd.grad(along_u, program.parameter, retain_graph=True)
    program.loss.backward()
    assert along_u.item() == pytest.approx(first, rel=1e-6, abs=1e-8 * scale)
    assert program.parameter.grad.numpy(force=True) @ u == pytest.approx(
        first, rel=1e-6, abs=1e-8 * scale
    )
    assert curvature.numpy(force=True) @ v == pytest.approx(second, rel=1e-5, abs=1e-6 * scale)


KINDS = st.sampled_from(["view"] * 5 + ["write"] * 4 + ["read", "change_own_view"])
PICKS = st.sampled_from([0, 0, 0, 0, 1, 1, 2, 3, 5])
STEP = st.tuples(KINDS, PICKS, st.integers(0, 7), st.integers(0, 7), st.integers(0, 62))
OPTIONS = st.tuples(*[st.booleans()] * 4)


@settings(max_examples=EXAMPLES)
@given(OPTIONS, st.lists(STEP, min_size=4, max_size=12))
def test_programs_on_numpy_kernels(options, steps):
    check(options, steps)


@pytest.mark.slow
@settings(max_examples=max(EXAMPLES // 15, 1))
@given(OPTIONS, st.lists(STEP, min_size=4, max_size=8))
def test_programs_on_generated_loops(options, steps):
    with large_from(1):
        check(options, steps)


@pytest.mark.slow
@settings(max_examples=max(EXAMPLES // 6, 1))
@given(OPTIONS, st.lists(STEP, min_size=4, max_size=12))
def test_programs_deferred(options, steps):
    """The first run is recorded. By the third, the stream knows which tapes are needed later."""
    with deferring_set_to("always"):
        before = current.pulse.ops_fused
        for _ in range(3):
            check(options, steps)
    assert current.pulse.ops_fused > before


NUMBERS = st.tuples(st.integers(0, 7), st.integers(0, 7), st.integers(0, 62))
TURN = st.tuples(
    st.lists(NUMBERS, max_size=3), st.sampled_from(["write", "write", "read"]), NUMBERS
)


@pytest.mark.slow
@settings(max_examples=EXAMPLES)
@given(OPTIONS, st.lists(TURN, min_size=1, max_size=4))
@example((False,) * 4, [([], "write", (0, 0, 0)), ([(0, 0, 0)], "write", (0, 0, 0))])
def test_programs_cut_into_traces(options, turns):
    """No view outlives its turn, so each turn's tape stays unbuilt, and runs as one program."""
    with deferring_set_to("always"):
        for _ in range(4):
            program = Program(*options)
            for views, kind, numbers in [*turns, ([], "read", ())]:
                catch_up()
                for each in views:
                    program.view(*program.live[-1], *each)
                getattr(program, kind)(*program.live[-1], *numbers)
                del program.live[1:]
            catch_up()
            (grad,) = autobit.autograd.grad(program.loss, program.parameter)
            u, scale = program.rng.uniform(-1, 1, PARAMETER), 1 + abs(program.loss.item())
            expected = slope(lambda s, x=program, u=u: x.replay(s * u)[1], 1e-4)
            assert grad.numpy() @ u == pytest.approx(expected, rel=1e-6, abs=1e-8 * scale)

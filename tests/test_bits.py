"""The contract of the two bits, row by row."""

import ast
import contextlib
import copy
import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest

import autobit
from autobit import bits as algebra
from autobit.core import modes
from autobit.dispatch import ViewOp
from autobit.targets.numpy.plans import large_from

PLAIN, BOTH = (False, False), (True, True)  # (neg, conj)
BITS = [PLAIN, (False, True), (True, False), BOTH]
VALUES = (np.arange(1, 17) + 1j * np.arange(20, 4, -1)).reshape(2, 2, 4)

each_bits = pytest.mark.parametrize("bits", BITS, ids=["plain", "conj", "neg", "both"])
each_set_bits = pytest.mark.parametrize("bits", BITS[1:], ids=["conj", "neg", "both"])


def through(x, bits):
    """`x`, a tensor or an array, seen through the bits (neg, conj)."""
    neg, conj = bits
    x = x.conj() if conj else x
    if neg:
        return x.neg_view() if autobit.is_tensor(x) else -x
    return x


def showing(values, bits):
    return through(autobit.tensor(through(np.asarray(values), bits)), bits)


def bits_of(x):
    return x.is_neg(), x.is_conj()


def assert_shows(x, values, bits):
    assert bits_of(x) == bits
    assert x.tolist() == np.asarray(values).tolist()


def shares_memory(x, y):
    return np.shares_memory(x._array, y._array)


class DataOps(list):
    """Lists the ops that are not views."""

    def execute(self, op, operands, params, target):
        if not isinstance(op, ViewOp):
            self.append(op.name)
        if target is None:
            return op.execute(operands, params)
        return op.execute_into(target, operands, params)

    def observe(self, tensor, reason):
        self.append(reason)


@contextlib.contextmanager
def data_ops():
    ops = DataOps()
    with modes.interceptors((ops,)):
        yield ops


@each_bits
def test_conj_and_neg_view_toggle_their_own_bit(bits):
    z, (neg, conj) = showing(VALUES, bits), bits
    assert_shows(z.conj(), VALUES.conj(), (neg, not conj))
    for view in z.neg_view(), z._neg_view(), autobit.neg_view(z), autobit._neg_view(z):
        assert_shows(view, -VALUES, (not neg, conj))
        assert shares_memory(view, z)


def test_real_tensor_is_its_own_conjugate_and_real_part():
    x = autobit.ones(2).neg_view()
    assert x.conj() is x and x.conj_physical() is x and x.real is x and x.resolve_conj() is x
    assert not x.view(1, 2).mH.is_conj()
    with pytest.raises(RuntimeError, match="no imaginary part"):
        autobit.imag(x)


def test_neg_view_of_zero_and_of_integers():
    assert np.signbit(autobit.zeros(1).neg_view().item())
    narrow = autobit.tensor([-128, 5], dtype=autobit.int8).neg_view()
    assert narrow.tolist() == narrow.float().tolist() == narrow.long().tolist() == [-128, -5]
    assert autobit.tensor([3], dtype=autobit.uint8).neg_view().double().tolist() == [253]
    with pytest.raises(RuntimeError, match="bool"):
        autobit.tensor([True]).neg_view()


@each_bits
def test_real_and_imag(bits):
    z, (neg, conj) = showing(VALUES, bits), bits
    assert_shows(z.real, VALUES.real, (neg, False))
    assert_shows(z.imag, VALUES.imag, (neg != conj, False))
    z.real, z.imag = 1, autobit.tensor(2.0)
    assert_shows(z, np.full(VALUES.shape, 1 + 2j), bits)


@each_bits
def test_views_between_complex_and_pairs(bits):
    z, pairs = showing(VALUES, bits), np.stack([VALUES.real, VALUES.imag], -1)
    if z.is_conj():
        with pytest.raises(RuntimeError, match="resolve_conj"):
            autobit.view_as_real(z)
    else:
        assert_shows(autobit.view_as_real(z), pairs, bits)
        assert_shows(autobit.view_as_complex(showing(pairs, bits)), VALUES, bits)


@each_set_bits
def test_bytes_of_a_bit_view_cannot_be_reinterpreted(bits):
    with pytest.raises(RuntimeError, match="resolve"):
        showing(VALUES, bits).view(autobit.float64)


@each_bits
def test_conjugate_transposes(bits):
    z, (neg, conj) = showing(VALUES[0], bits), bits
    for view in z.mH, z.H, z.adjoint():
        assert_shows(view, VALUES[0].conj().T, (neg, not conj))
        assert shares_memory(view, z)


FALL_THROUGH = {
    "as_strided": (lambda z: z.as_strided((2,), (3,), 1), lambda a: a.ravel()[[1, 4]]),
    "as_strided_": (lambda z: z.as_strided_((2,), (3,), 1), lambda a: a.ravel()[[1, 4]]),
    "detach": (lambda z: z.detach(), np.array),
    "detach_": (lambda z: z.detach_(), np.array),
    "data": (lambda z: z.data, np.array),
    "diagonal": (lambda z: z.diagonal(), np.diagonal),
    "expand": (lambda z: z.expand(2, -1, -1, -1), lambda a: [a, a]),
    "expand_as": (lambda z: z[0].expand_as(z), lambda a: a[[0, 0]]),
    "movedim": (lambda z: z.movedim(0, 2), lambda a: a.transpose(1, 2, 0)),
    "narrow": (lambda z: z.narrow(2, 1, 2), lambda a: a[..., 1:3]),
    "permute": (lambda z: z.permute(2, 0, 1), lambda a: a.transpose(2, 0, 1)),
    "select": (lambda z: z.select(1, 1), lambda a: a[:, 1]),
    "squeeze": (lambda z: z[:1].squeeze(), lambda a: a[0]),
    "squeeze_": (lambda z: z[:1].squeeze_(0), lambda a: a[0]),
    "unsqueeze": (lambda z: z.unsqueeze(1), lambda a: a[:, None]),
    "unsqueeze_": (lambda z: z.unsqueeze_(1), lambda a: a[:, None]),
    "transpose": (lambda z: z.transpose(0, 2), np.transpose),
    "transpose_": (lambda z: z.transpose_(0, 2), np.transpose),
    "t": (lambda z: z[0].t(), lambda a: a[0].T),
    "t_": (lambda z: z[0].t_(), lambda a: a[0].T),
    "mT": (lambda z: z.mT, lambda a: a.mT),
    "swapaxes": (lambda z: z.swapaxes(0, 2), np.transpose),
    "swapdims": (lambda z: z.swapdims(0, 2), np.transpose),
    "unflatten": (lambda z: z.unflatten(2, (2, 2)), lambda a: a.reshape(2, 2, 2, 2)),
    "unfold": (lambda z: z.unfold(2, 2, 2), lambda a: a.reshape(2, 2, 2, 2)),
    "view": (lambda z: z.view(-1), np.ravel),
    "view_as": (lambda z: z.view_as(z.mT), lambda a: a.reshape(2, 4, 2)),
    "reshape": (lambda z: z.reshape(-1), np.ravel),
    "flatten": (lambda z: z.flatten(), np.ravel),
    "unbind": (lambda z: z.unbind()[1], lambda a: a[1]),
    "split": (lambda z: z.split(3, 2)[1], lambda a: a[..., 3:]),
    "split_with_sizes": (lambda z: z.split_with_sizes([1, 3], 2)[1], lambda a: a[..., 1:]),
    "chunk": (lambda z: z.chunk(2)[1], lambda a: a[1:]),
    "hsplit": (lambda z: z.hsplit(2)[1], lambda a: a[:, 1:]),
    "vsplit": (lambda z: z.vsplit(2)[1], lambda a: a[1:]),
    "dsplit": (lambda z: z.dsplit(2)[1], lambda a: a[..., 2:]),
    "indexing": (lambda z: z[1, None, ..., ::2], lambda a: a[1, None, ..., ::2]),
    "contiguous": (lambda z: z.contiguous(), np.array),
    "to": (lambda z: z.to("cpu", z.dtype), np.array),
    "requires_grad_": (lambda z: z.requires_grad_(), np.array),
    "set_": (lambda z: z.conj().neg_view().detach().set_(z[1]), lambda a: a[1]),
}


@pytest.mark.parametrize("name", FALL_THROUGH)
def test_views_keep_the_bits_and_touch_no_data(name):
    call, reference = FALL_THROUGH[name]
    for bits in BITS:
        z = showing(VALUES, bits)
        with data_ops() as ops:
            view = call(z)
        assert not ops and shares_memory(view, z)
        assert_shows(view, reference(VALUES), bits)


COPIES = {
    "conj_physical": (lambda z: z.conj_physical(), np.conj),
    "neg": (lambda z: z.neg(), np.negative),
    "-": (lambda z: -z, np.negative),
    "reshape": (lambda z: z.mT.reshape(-1), lambda a: a.mT.ravel()),
    "flatten": (lambda z: z.mT.flatten(), lambda a: a.mT.ravel()),
    "contiguous": (lambda z: z.mT.contiguous(), lambda a: a.mT),
    "to": (lambda z: z.to(autobit.complex64), np.array),
    "to with copy": (lambda z: z.to(z.dtype, copy=True), np.array),
    "clone": (lambda z: z.clone(), np.array),
    "tensor": (autobit.tensor, np.array),
    "advanced indexing": (lambda z: z[[1, 0]], lambda a: a[::-1]),
    "deepcopy": (copy.deepcopy, np.array),
    "ihfft": (lambda z: autobit.fft.ihfft(z.imag, 1), lambda a: a.imag[..., :1] + 0j),
}


@pytest.mark.parametrize("name", COPIES)
def test_copies_have_the_shown_values_and_no_bits(name):
    call, reference = COPIES[name]
    for bits in BITS:
        z = showing(VALUES, bits)
        result = call(z)
        assert_shows(result, reference(VALUES), PLAIN)
        assert not shares_memory(result, z)


@each_bits
def test_resolving_copies_only_if_that_bit_is_set(bits):
    z = showing(VALUES, bits)
    for resolved, was_set in zip((z.resolve_neg(), z.resolve_conj()), bits):
        assert (resolved is not z) == was_set
        assert_shows(resolved, VALUES, PLAIN if was_set else bits)


def test_factories_and_metadata_do_not_resolve_their_input():
    z = showing(VALUES, BOTH)
    with data_ops() as ops:
        assert (z.size(), z.stride()) == ((2, 2, 4), (8, 4, 1))
        assert z.is_complex() and not z.is_floating_point() and not ops
        empty, zeros = autobit.empty_like(z), [autobit.zeros_like(z), z.new_zeros(2, 2, 4)]
        full = [autobit.full_like(z, 1 + 2j), z.new_full(z.shape, 1 + 2j)]
    assert "clone" not in ops and bits_of(empty) == bits_of(z.new_empty(1)) == PLAIN
    for made, value in zip(zeros + full, [0, 0, 1 + 2j, 1 + 2j]):
        assert_shows(made, np.full(VALUES.shape, value), PLAIN)


SOURCES = {
    "other memory": lambda x: x[2] + 0,
    "the same elements": lambda x: x[:2],
    "shifted": lambda x: x[1:],
    "transposed": lambda x: x[:2].mT,
    "broadcast row": lambda x: x[0, 1],
    "a component": lambda x: x[1:].imag,
}


@pytest.mark.parametrize("side", [3, 47], ids=["small", "large"])
@pytest.mark.parametrize("source_name", SOURCES)
def test_copy_for_every_pairing_of_bits(source_name, side):
    count = 3 * side * side
    values = (np.arange(count) - 1j * np.arange(1, count + 1)).reshape(3, side, side)
    for target_bits, source_bits in itertools.product(BITS, BITS):
        memory = autobit.tensor(values)
        target = through(memory[:2], target_bits)
        source = through(SOURCES[source_name](memory), source_bits)
        with data_ops() as ops:
            assert target.copy_(source) is target
        expected = values.copy()
        expected[:2] = through(through(SOURCES[source_name](values), source_bits), target_bits)
        assert ops == ["copy"] and bits_of(target) == target_bits
        np.testing.assert_array_equal(memory.numpy(), expected)


@pytest.mark.parametrize("size", [1, 10**9], ids=["generated", "numpy"])
def test_copy_negates_integers_in_their_own_dtype(size):
    source = autobit.tensor([-128, 7], dtype=autobit.int8).neg_view()
    with large_from(size):
        assert autobit.zeros(2).neg_view().copy_(source).tolist() == [-128, -7]
        assert source.copy_(autobit.tensor([-128.0, 2.5]).neg_view()[1]).tolist() == [-2, -2]


WRITES = {
    "add_": (lambda z: z.add_(1j), lambda a: a + 1j),
    "mul_ by own conjugate": (lambda z: z.mul_(z.conj()), lambda a: a * a.conj()),
    "conj_physical_": (lambda z: z.conj_physical_(), np.conj),
    "fill_": (lambda z: z.fill_(2 + 3j), lambda a: 0 * a + 2 + 3j),
    "slice": (lambda z: z.__setitem__(0, z[1].conj()), lambda a: [a[1].conj(), a[1]]),
    "indices": (lambda z: z.__setitem__([1, 0], z), lambda a: a[::-1]),
    "mask": (lambda z: z.__setitem__(z.real > 3, 1j), lambda a: np.where(a.real > 3, 1j, a)),
    "out=": (lambda z: autobit.sub(z.conj(), 1j, out=z), lambda a: a.conj() - 1j),
}


@pytest.mark.parametrize("name", WRITES)
def test_written_tensor_keeps_its_bits_and_reads_as_the_result(name):
    write, reference = WRITES[name]
    for bits in BITS:
        base = autobit.tensor(through(VALUES, bits))
        z = through(base, bits)
        write(z)
        assert_shows(z, reference(VALUES), bits)
        assert_shows(base, through(np.array(reference(VALUES)), bits), PLAIN)
        assert base._version == 1


@each_bits
def test_values_leave_as_shown(bits):
    z = showing(VALUES, bits)
    assert z[0, 0, 0].item() == complex(z[0, 0, 0]) == VALUES[0, 0, 0]
    assert pickle.loads(pickle.dumps(z)).tolist() == VALUES.tolist()
    np.testing.assert_array_equal(z.numpy(force=True), VALUES)
    for array in z.numpy(), np.asarray(z):
        np.testing.assert_array_equal(array, VALUES)
        assert array.flags.writeable == (bits == PLAIN)


def test_dlpack_refuses_a_bit_unless_it_may_copy():
    x = autobit.tensor(VALUES).conj().imag
    with pytest.raises(BufferError, match="resolve_neg"):
        np.from_dlpack(x)
    np.testing.assert_array_equal(np.from_dlpack(x, copy=True), -VALUES.imag)


@each_bits
def test_repr_shows_the_values_and_then_the_bits(bits):
    values, after = repr(showing([6 - 8j], bits)).split("]")
    assert complex(values.split("[")[1]) == 6 - 8j
    assert ("neg" in after, "conj" in after) == bits


def test_gradient_convention():
    z = autobit.tensor(VALUES, requires_grad=True)
    (z * z.conj()).real.sum().backward()
    assert_shows(z.grad, 2 * VALUES, PLAIN)
    seed = autobit.full_like(z, 2 + 1j)
    assert autobit.autograd.grad(z * z, z, seed)[0].tolist() == ((4 + 2j) * VALUES.conj()).tolist()


@each_bits
def test_grad_has_no_bits_and_does_not_share_with_the_seed(bits):
    for leaf_bits, path_bits in itertools.product(BITS, BITS):
        p, seed = showing(VALUES, leaf_bits).detach().requires_grad_(), showing(VALUES, bits)
        for count in 1, 2:
            through(p, path_bits).backward(seed)
            assert_shows(p.grad, count * through(VALUES, path_bits), PLAIN)
            assert_shows(seed, VALUES, bits)


@each_bits
def test_optimizer_accepts_an_assigned_grad_with_bits(bits):
    p = autobit.tensor(np.array([1 + 1j]), requires_grad=True)
    p.grad = showing([3 - 4j], bits)
    autobit.optim.Adam([p], lr=0.5).step()
    assert p.item() == pytest.approx(0.5 + 1.5j)


@pytest.mark.parametrize("bits", range(4))
def test_the_algebra_agrees_with_complex_numbers(bits):
    apply, z, w = algebra.apply_bits, 2 + 3j, 5 - 7j
    read = apply(z, bits)
    assert read == through(np.array(z), (algebra.is_negated(bits), algebra.is_conjugated(bits)))
    assert apply(z, algebra.bits_of_negation(bits)) == -read
    assert apply(z, algebra.bits_of_conjugate(bits)) == read.conjugate()
    assert apply(z.real, algebra.bits_of_real_part(bits)) == read.real
    assert apply(z.imag, algebra.bits_of_imaginary_part(bits)) == read.imag
    for other in range(4):
        assert apply(read, other) == apply(z, bits ^ other)
        result, left, right = product = algebra.bits_of_product(bits, other)
        assert apply(apply(z, left) * apply(w, right), result) == read * apply(w, other)
        sign, first, second = product.signs
        assert sign * (2 + 3j * first) * (5 - 7j * second) == read * apply(w, other)


def test_only_their_home_names_the_bits():
    def names_one(source):
        # Parsing every file would take seconds.
        nodes = ast.walk(ast.parse(source)) if "NEG" in source or "CONJ" in source else ()
        names = (getattr(node, key, "") for node in nodes for key in ("id", "attr", "name"))
        return not {"NEG", "CONJ"}.isdisjoint(names)

    files = Path(autobit.__file__).parent.rglob("*.py")
    assert [x for x in files if names_one(x.read_text("utf-8"))] == [Path(algebra.__file__)]

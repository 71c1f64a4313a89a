"""Writes through views. `tests/test_random_programs.py` covers arbitrary chains."""

import numpy as np
import pytest

import autobit
from autobit.autograd import grad, gradcheck, gradgradcheck


def leaf(values=(1.0, 2.0, 3.0)):
    return autobit.tensor(np.array(values), requires_grad=True)


CHAINS = {
    "conj.imag": lambda z: z.conj().imag,
    "neg.real.slice": lambda z: z.neg_view().real[::2],
    "mH.diagonal": lambda z: z.mH.diagonal(),
    "view_as_real": lambda z: autobit.view_as_real(z.conj() if z.is_conj() else z)[0, :, 1],
    "as_strided": lambda z: z.as_strided((2,), (2,), 1).conj(),
    "imag.as_strided": lambda z: z.imag.as_strided((3,), (1,), 2),
    "unfold": lambda z: z.unfold(1, 1, 2).neg_view(),
    "expand": lambda z: z[:, :1].expand(3, 2, 2)[1, :, 0],
    "t_": lambda z: z[:].t_()[0].unsqueeze_(0),
    "split": lambda z: z.split(1)[1].conj(),
}
BASES = {
    "plain": lambda z: z.clone(),
    "transposed, with both bits": lambda z: z.new_zeros(2, 2).mH.neg_view().detach().copy_(z),
    "with gaps": lambda z: z.new_zeros(2, 3)[:, :2].detach().copy_(z),
}


@pytest.mark.parametrize(
    ("chain", "base"),
    [(c, b) for c in CHAINS for b in BASES if not ("as_strided" in c and b == "with gaps")],
)
def test_write_through_a_chain_to_second_order(chain, base):
    def written(z, w):
        whole = BASES[base](z)
        sibling, view = whole.conj()[1], CHAINS[chain](whole)
        view.mul_(view.clone() * w).mul_(view)
        return whole + sibling * view.sum()

    inputs = leaf([[0.5 - 1j, 1 + 0.3j], [-0.7 + 0.2j, 0.4 + 0.9j]]), leaf(1.3)
    assert gradcheck(written, inputs, fast_mode=True)
    assert gradgradcheck(written, inputs, fast_mode=True)


def test_overlapping_windows_of_a_written_base():
    x = leaf([1.0, 2.0, 3.0, 4.0])
    y = x * 1
    windows, repeated = y.unfold(0, 2, 1), y.expand(2, 4)
    y.mul_(x)
    assert grad(windows.sum() + repeated.sum(), x)[0].tolist() == [6, 16, 24, 24]


def test_complex_windows_that_share_a_component():
    x = leaf([1.0, 2.0, 3.0, 4.0])
    y = x * 1
    pairs = autobit.view_as_complex(y.view(2, 2)).expand(3, 2)
    y.mul_(2)
    assert grad(pairs, x, autobit.full((3, 2), 1 + 2j))[0].tolist() == [6, 12, 6, 12]


def test_overwritten_elements_block_an_infinite_gradient():
    x = leaf()
    y = x * 1
    y[0] = 0
    assert grad(y.sqrt().sum(), x)[0][0].item() == 0


def test_buffer_joins_the_tape_through_one_of_its_views():
    x, buffer = leaf(), autobit.zeros(2, 3, dtype=autobit.float64)
    column = buffer[:, 1]
    buffer[1].copy_(x)
    assert buffer.requires_grad and not buffer.is_leaf
    assert grad(column.sum(), x)[0].tolist() == [0, 1, 0]


def test_view_made_before_its_base_required_grad():
    x = autobit.ones(3)
    tail = x[1:].neg_view()
    x.requires_grad_()
    tail.sum().backward()
    assert x.grad.tolist() == [0, -1, -1]


def test_view_can_become_a_leaf_of_its_own():
    base = autobit.ones(4)
    x = base.view(2, 2).requires_grad_()
    x[0].sum().backward()
    assert x.is_leaf and not base.requires_grad and x.grad.tolist() == [[1, 1], [0, 0]]


def test_view_keeps_its_history_when_its_base_is_detached():
    x = leaf()
    y = x * 2
    head = y[0]
    y.detach_()
    assert grad(head, x, retain_graph=True)[0].tolist() == [2, 0, 0]
    y.requires_grad_()
    assert grad(head, x)[0].tolist() == [2, 0, 0]


def test_view_drops_its_history_when_its_base_is_written_and_then_detached():
    y = leaf() * 2
    head = y[0]
    y.mul_(5).detach_()
    assert not head.requires_grad


def test_reshaping_a_base_in_place_keeps_its_views_right():
    x = leaf([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    y = x * 1
    row = y[0]
    y.t_()[1].mul_(7)
    with autobit.no_grad():
        y.unsqueeze_(0)
    assert y.shape == (1, 3, 2)
    assert grad(row.sum() + y[0, 2, 1], x)[0].tolist() == [[1, 7, 1], [0, 0, 1]]


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.add_(1),
        lambda x: x.zero_(),
        lambda x: x.unsqueeze_(0),
        lambda x: x.neg_view()[1:].mul_(2),
        lambda x: x.__setitem__(0, 5),
        lambda x: x.__setitem__([0, 1], 5),
        lambda x: x.copy_(autobit.zeros(3)),
    ],
)
def test_leaf_is_written_only_without_recording(write):
    x = leaf()
    with pytest.raises(RuntimeError, match="leaf Variable that requires grad"):
        write(x)
    assert x.tolist() == [1, 2, 3] and x._version == 0
    with autobit.no_grad():
        write(x)
    x.sum().backward()
    assert x.tolist() != [1, 2, 3] and x.is_leaf and x.grad.shape == x.shape


def test_view_made_without_recording_cannot_be_written_with_it():
    y = leaf() * 1
    with autobit.no_grad():
        view = y[1:]
    for target in view, view[0]:
        with pytest.raises(RuntimeError, match="created in no_grad mode"):
            target.mul_(2)
    assert y.tolist() == [1, 2, 3] and not view.requires_grad


def test_as_strided_reaches_the_rest_of_the_base():
    x = leaf([1.0, 2.0, 3.0, 4.0])
    assert grad(x[1:2].as_strided((3,), (1,)).sum(), x)[0].tolist() == [0, 1, 1, 1]


def test_window_without_a_place_in_its_base_is_refused():
    part = autobit.ones(4)[:2].requires_grad_()
    with pytest.raises(RuntimeError, match="does not contain it"):
        part.as_strided((4,), (1,))
    repeated = autobit.ones(3).expand(2, 3).detach()
    row = repeated[0]
    repeated.requires_grad_()
    assert row.requires_grad
    with pytest.raises(RuntimeError, match="overlaps itself"):
        row.sum().backward()

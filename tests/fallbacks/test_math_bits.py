"""Ops whose kernels know nothing of the bits are right through the fallback alone."""

import itertools
from unittest import mock

import numpy as np
import pytest

import autobit
from autobit.dispatch import OPS, Op, UpdateOp
from autobit.fallbacks.math_bits import plain_values
from autobit.ops.copies.writes import compute, in_place

VALUES = np.array([1 + 2j, -3 + 4j, 5 - 7j])
# Each view, and what it does to the values. Each is its own inverse.
VIEWS = [
    (lambda z: z, lambda a: a),
    (lambda z: z.conj(), np.conj),
    (lambda z: z.neg_view(), np.negative),
    (lambda z: z.conj().neg_view(), lambda a: -a.conj()),
]
PAIRS = list(itertools.product(VIEWS, VIEWS))


def _product(scale, *factors):
    return scale * np.prod(factors, axis=0)


def _add_reversed(x, y):
    """Reads `y` while it writes `x`, so it is wrong if the two share memory."""
    if y.shape != x.shape:
        raise RuntimeError("the shapes differ")
    for n in range(len(x)):
        x[n] += 1j * y[-1 - n]


# Kept out of the registry, in which every op must have an OpInfo.
with mock.patch.dict(OPS):
    PRODUCT = Op("product", _product, ())
    ADD_REVERSED = UpdateOp("add_reversed", _add_reversed, ())


def product(*factors, out=None):
    return compute(PRODUCT, out, 2j, *factors)


def add_reversed(x, y, *, out=None):
    return compute(ADD_REVERSED, out, x, y)


def bits_of(x):
    return x.is_neg(), x.is_conj()


def test_list_of_tensors_with_mixed_bits():
    z = autobit.tensor(VALUES)
    result = product(*(view(z + n) for n, (view, _) in enumerate(VIEWS)))
    expected = 2j * np.prod([effect(VALUES + n) for n, (_, effect) in enumerate(VIEWS)], axis=0)
    assert result.tolist() == expected.tolist() and bits_of(result) == (False, False)


def test_only_bit_views_are_copied_and_each_just_once():
    z = autobit.tensor(VALUES)
    view = z.conj()
    plain, first, number, second = plain_values([z, view, 3, view])
    assert np.shares_memory(plain, z.numpy()) and first is second and number == 3
    assert z.tolist() == VALUES.tolist() and z._version == 0


@pytest.mark.parametrize("aliased", [False, True])
@pytest.mark.parametrize(
    ("call", "reference"),
    [
        (in_place(product), lambda x, y: 2j * x * y),
        (lambda x, y: product(y, y, out=x), lambda x, y: 2j * y * y),
        (in_place(add_reversed), lambda x, y: x + 1j * y[::-1]),
        (lambda x, y: add_reversed(y, x, out=x), lambda x, y: y + 1j * x[::-1]),
    ],
    ids=["in place", "out", "update in place", "update to out"],
)
def test_target_is_written_through_its_own_bits(call, reference, aliased):
    for (target_view, of_target), (other_view, of_other) in PAIRS:
        base = autobit.tensor(VALUES)
        target, other = target_view(base), other_view(base if aliased else base.clone())
        bits = bits_of(target)
        assert call(target, other) is target
        expected = reference(of_target(VALUES), of_other(VALUES))
        assert base.tolist() == of_target(expected).tolist() and base._version == 1
        assert target.tolist() == expected.tolist() and bits_of(target) == bits
        assert aliased or other.tolist() == of_other(VALUES).tolist()


@pytest.mark.parametrize(("view", "effect"), VIEWS)
def test_update_out_of_place_leaves_its_operands_alone(view, effect):
    z, shown = view(autobit.tensor(VALUES)), effect(VALUES)
    result = add_reversed(z, z)
    assert result.tolist() == (shown + 1j * shown[::-1]).tolist()
    assert bits_of(result) == (False, False) and z.tolist() == shown.tolist()


@pytest.mark.parametrize(("view", "effect"), VIEWS)
def test_failed_update_changes_nothing(view, effect):
    z = view(autobit.tensor(VALUES))
    with pytest.raises(RuntimeError, match="shapes differ"):
        in_place(add_reversed)(z, z[1:])
    assert z.tolist() == effect(VALUES).tolist() and z._version == 0


def test_component_view_as_the_target_leaves_the_other_component():
    z = autobit.tensor(VALUES)
    autobit.cat([z.real[1:], z.imag[:1].neg_view()], out=z.conj().imag)
    assert z.tolist() == [1 + 3j, -3 - 5j, 5 + 2j]

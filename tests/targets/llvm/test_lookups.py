import sys
import types
from collections import OrderedDict

import pytest

from autobit.targets.llvm.lookups import first_difference


class Slotted:
    __slots__ = ("first", "second")


def looks_and_changes():
    value, other = object(), object()
    slotted, plain, table, items = Slotted(), types.SimpleNamespace(x=value), {"x": value}, [value]
    slotted.first = slotted.second = value
    sized, ordered = {"x": value}, OrderedDict.fromkeys([value, other])
    typed = type("Before", (), {})()
    return [
        (("slot", slotted, Slotted.second, value), lambda: setattr(slotted, "second", other)),
        (("attribute", plain, "x", value), lambda: setattr(plain, "x", other)),
        (("entry", table, "x", value), table.clear),
        (("entries", sized, None, 1), lambda: sized.update(y=other)),
        (("item", items, 0, value), lambda: items.__setitem__(0, other)),
        (("length", items, None, 1), lambda: items.append(other)),
        (("items", ordered, None, (value, other)), lambda: ordered.move_to_end(value)),
        (("type", typed, None, type(typed)), lambda: setattr(typed, "__class__", type("", (), {}))),
    ]


@pytest.mark.parametrize("changed", range(8))
def test_each_way_sees_its_change(changed):
    looks, changes = zip(*looks_and_changes())
    differing = first_difference(looks)
    assert differing(0) == 0
    changes[changed]()
    assert (differing(0), differing(changed), differing(changed + 1)) == (changed + 1,) * 2 + (0,)


def test_no_reference_is_gained_or_lost():
    looks = [look for look, _ in looks_and_changes()]
    differing = first_difference(looks)
    before = [sys.getrefcount(look[3]) for look in looks if type(look[3]) is not int]
    assert not any(differing(0) for _ in range(100))
    assert [sys.getrefcount(look[3]) for look in looks if type(look[3]) is not int] == before


def test_what_a_look_raises_arrives():
    slotted, empty, key = Slotted(), [], 3
    with pytest.raises(IndexError):
        first_difference([("item", empty, key, None)])(0)
    assert first_difference([("slot", slotted, Slotted.first, None)])(0) == 1


def test_items_that_run_out_or_raise():
    def failing():
        yield None
        raise KeyError("second")

    short, expected, items, count = [None], (None, None), failing(), 5
    assert first_difference([("items", short, None, expected)])(0) == 1
    with pytest.raises(KeyError, match="second"):
        first_difference([("items", items, None, expected)])(0)
    with pytest.raises(TypeError, match="not iterable"):
        first_difference([("items", count, None, expected)])(0)


def test_iterating_keeps_no_reference():
    items = [object(), object()]
    expected = items[0], None
    differing = first_difference([("items", items, None, expected)])
    before = [*map(sys.getrefcount, [items, *items])]
    assert all(differing(0) for _ in range(100))
    assert [*map(sys.getrefcount, [items, *items])] == before

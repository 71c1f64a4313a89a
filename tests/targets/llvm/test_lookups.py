import sys
import types

import pytest

from autobit.targets.llvm.lookups import first_difference


class Slotted:
    __slots__ = ("first", "second")


def looks_and_changes():
    value, other = object(), object()
    slotted, plain, table, items = Slotted(), types.SimpleNamespace(x=value), {"x": value}, [value]
    slotted.first = slotted.second = value
    typed = type("Before", (), {})()
    return [
        (("slot", slotted, Slotted.second, value), lambda: setattr(slotted, "second", other)),
        (("attribute", plain, "x", value), lambda: setattr(plain, "x", other)),
        (("entry", table, "x", value), table.clear),
        (("item", items, 0, value), lambda: items.__setitem__(0, other)),
        (("length", items, None, 1), lambda: items.append(other)),
        (("type", typed, None, type(typed)), lambda: setattr(typed, "__class__", type("", (), {}))),
    ]


@pytest.mark.parametrize("changed", range(6))
def test_each_way_sees_its_change(changed):
    looks, changes = zip(*looks_and_changes())
    differing = first_difference(looks)
    assert differing(0) == 0
    changes[changed]()
    assert (differing(0), differing(changed), differing(changed + 1)) == (changed + 1,) * 2 + (0,)


def test_no_reference_is_gained_or_lost():
    looks = [look for look, _ in looks_and_changes()]
    differing = first_difference(looks)
    before = [sys.getrefcount(look[3]) for look in looks if look[0] != "length"]
    assert not any(differing(0) for _ in range(100))
    assert [sys.getrefcount(look[3]) for look in looks if look[0] != "length"] == before


def test_what_a_look_raises_arrives():
    slotted, empty, key = Slotted(), [], 3
    with pytest.raises(IndexError):
        first_difference([("item", empty, key, None)])(0)
    assert first_difference([("slot", slotted, Slotted.first, None)])(0) == 1

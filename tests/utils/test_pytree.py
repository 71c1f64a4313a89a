import dataclasses
import pickle
from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest

import autobit
from autobit import func
from autobit.utils import _pytree as pytree

Point = namedtuple("Point", "x y")


@pytest.fixture
def pair():
    @dataclasses.dataclass
    class Pair:
        first: object
        second: object = None

    pytree.register_dataclass(Pair, serialized_type_name="tests.Pair")
    yield Pair
    pytree._deregister_pytree_node(Pair)


def test_every_built_in_container_comes_back():
    tree = [{"a": 1}, Point(2, None), deque([3], 4), defaultdict(list, b=4), OrderedDict(c=(5,))]
    leaves, spec = pytree.tree_flatten(tree)
    assert leaves == [1, 2, None, 3, 4, 5]
    rebuilt = pytree.tree_unflatten(leaves, pickle.loads(pickle.dumps(spec)))
    assert rebuilt == tree
    assert list(map(type, rebuilt)) == list(map(type, tree))
    assert (rebuilt[2].maxlen, rebuilt[3].default_factory) == (4, list)
    paths = [path for path, _ in pytree.tree_leaves_with_path(tree)]
    written = "[0]['a'] [1].x [1].y [2][0] [3]['b'] [4]['c'][0]"
    assert list(map(pytree.keystr, paths)) == written.split()
    assert [pytree.key_get(tree, path) for path in paths] == leaves
    with pytest.raises(ValueError, match="got 1 leaves"):
        spec.unflatten([0])


def test_a_subclass_is_a_leaf():
    odd = type("Odd", (dict,), {})(a=1)
    assert pytree.tree_leaves([odd])[0] is odd


def test_maps():
    assert pytree.tree_map(max, {"a": 1, "b": [5]}, {"b": [2], "a": 3}) == {"a": 3, "b": [5]}
    assert pytree.tree_map(len, [(1, 2)], is_leaf=lambda x: type(x) is tuple) == [2]
    assert pytree.tree_map_only(int, str, (1, 2.0)) == ("1", 2.0)
    assert pytree.tree_map_with_path(lambda path, x: path[0].idx + x, [5, 5]) == [5, 6]
    assert pytree.tree_all_only(int, lambda x: x > 0, [1, -1.0])
    with pytest.raises(ValueError, match="do not match"):
        pytree.tree_map(max, [1, 2], [1])
    spec = pytree.tree_structure([1, (2, 3)])
    assert pytree._broadcast_to_and_flatten([0, None], spec) == [0, None, None]
    assert pytree._broadcast_to_and_flatten([0], spec) is None


def test_a_spec_can_be_made_by_hand_and_written(pair):
    spec = pytree.TreeSpec(dict, ["a"], [pytree.LeafSpec()])
    assert {spec} == {pytree.tree_structure({"a": 0})}
    assert pytree.treespec_pprint(spec) == "{'a': *}"
    spec = pytree.tree_structure([pair(1), {"a": (1, 2)}])
    assert pytree.treespec_loads(pytree.treespec_dumps(spec)) == spec
    with pytest.raises(ValueError, match="already registered"):
        pytree.register_pytree_node(pair, None, None)


def test_the_transforms_see_a_registered_class(pair):
    x, y = autobit.tensor([1.0, 2.0]), autobit.tensor([3.0, 4.0])
    grad = func.grad(lambda p: (p.first * p.second).sum())(pair(x, y))
    assert (grad.first.tolist(), grad.second.tolist()) == ([3, 4], [1, 2])
    mapped = func.vmap(lambda p: pair(p.first * p.second), (pair(0, 0),))(pair(x, y))
    assert (mapped.first.tolist(), mapped.second) == ([3, 8], None)
    _, pushed = func.jvp(lambda p: p.first * p.second, (pair(x, y),), (pair(x, x),))
    assert pushed.tolist() == [4, 12]

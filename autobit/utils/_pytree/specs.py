"""The structure of a tree, without its leaves."""

from __future__ import annotations

import json
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autobit.core import trees
from autobit.core.trees import NODES, Branch, NodeDef, Outline, Rebuild
from autobit.utils._pytree.nodes import WRITTEN, node_type

IsLeaf = Callable[[Any], bool] | None
_DICTS = dict, OrderedDict, defaultdict
_PROTOCOL = 1


class TreeSpec:
    """A container's class, its context and its children's specs. A leaf's class is None."""

    def __init__(self, type: Any, context: Any, children_specs: Sequence[TreeSpec]) -> None:
        self.type, self.context, self.children_specs = type, context, list(children_specs)
        self.num_children = len(self.children_specs)
        self.num_nodes: int = 1 + sum(x.num_nodes for x in self.children_specs)
        self.num_leaves: int = (type is None) + sum(x.num_leaves for x in self.children_specs)

    def is_leaf(self) -> bool:
        """Whether it stands for a single leaf."""
        return self.type is None

    def children(self) -> list[TreeSpec]:
        """The spec of each child."""
        return list(self.children_specs)

    def child(self, index: int) -> TreeSpec:
        """The spec of one child."""
        return self.children_specs[index]

    def _outline(self) -> Outline:
        if self.type is None:
            return None
        children = tuple([x._outline() for x in self.children_specs])
        return Branch(Rebuild(NODES[self.type], self.context), None, children)

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """A tree of this structure, with these leaves."""
        if len(leaves := list(leaves)) != self.num_leaves:
            raise ValueError(
                f"tree_unflatten: got {len(leaves)} leaves for {self}; pass {self.num_leaves}"
            )
        return trees.unflatten(self._outline(), iter(leaves))

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """What `tree` has at the place of each of these leaves. It may go deeper there."""
        if self.type is None:
            return [tree]
        pairs = zip(self.children_specs, self._children_of(tree))
        return [x for spec, child in pairs for x in spec.flatten_up_to(child)]

    def _children_of(self, tree: Any) -> list[Any]:
        kind = node_type(tree)
        if kind in _DICTS and self.type in _DICTS:
            keys = self.context[1] if self.type is defaultdict else self.context
            if tree.keys() == set(keys):
                return [tree[key] for key in keys]
        elif kind is self.type:
            children, context = NODES[kind].flatten_fn(tree)
            children = list(children)
            if len(children) == self.num_children and (kind is deque or context == self.context):
                return children
        raise ValueError(f"the trees do not match: got {structure(tree)} for {self}")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TreeSpec):
            return NotImplemented
        mine, theirs = ((x.type, x.context, x.children_specs) for x in (self, other))
        return mine == theirs

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))

    def __repr__(self) -> str:
        if self.type is None:
            return "*"
        return f"TreeSpec({self.type.__name__}, {self.context}, {self.children_specs})"


class LeafSpec(TreeSpec):
    """The spec of a single leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, ())


_LEAF = LeafSpec()


def node_for(tree: Any) -> NodeDef | None:
    return NODES.get(node_type(tree))


def tree_is_leaf(tree: Any, is_leaf: IsLeaf = None) -> bool:
    """Whether it is no container, or `is_leaf` says to take it whole."""
    return (is_leaf is not None and bool(is_leaf(tree))) or node_type(tree) not in NODES


def outline_of(tree: Any, leaves: list[Any], is_leaf: IsLeaf) -> Outline:
    return trees.flatten(tree, leaves, lambda x: not tree_is_leaf(x, is_leaf), node_for)


def spec_of(outline: Any) -> TreeSpec:
    if outline is None:
        return _LEAF
    make, _, children = outline
    return TreeSpec(make.node.type, make.context, [spec_of(x) for x in children])


def structure(tree: Any, is_leaf: IsLeaf = None) -> TreeSpec:
    """The spec of a tree."""
    return spec_of(outline_of(tree, [], is_leaf))


def treespec_pprint(treespec: TreeSpec) -> str:
    """The tree, with a star for each leaf."""
    return repr(treespec.unflatten([_LEAF] * treespec.num_leaves))


def _as_json(spec: TreeSpec) -> dict[str, Any]:
    if spec.type is None:
        return {"type": None, "context": None, "children_spec": []}
    _, name, dump, _ = WRITTEN[spec.type]
    if name is None:
        raise NotImplementedError(
            f"treespec_dumps: {spec.type} has no name; register it with serialized_type_name"
        )
    context = dump(spec.context) if dump else json.dumps(spec.context)
    return {"type": name, "context": context, "children_spec": [*map(_as_json, spec.children())]}


def _from_json(entry: dict[str, Any]) -> TreeSpec:
    if (name := entry["type"]) is None:
        return _LEAF
    for cls, known, _, load in WRITTEN.values():
        if known == name:
            children = [_from_json(x) for x in entry["children_spec"]]
            return TreeSpec(cls, (load or json.loads)(entry["context"]), children)
    raise NotImplementedError(f"treespec_loads: no class is registered as {name}; register it")


def treespec_dumps(treespec: TreeSpec, protocol: int | None = None) -> str:
    """The spec as JSON."""
    if protocol not in (None, _PROTOCOL):
        raise ValueError(f"treespec_dumps: protocol is {protocol}; pass {_PROTOCOL}")
    return json.dumps([_PROTOCOL, _as_json(treespec)])


def treespec_loads(serialized: str) -> TreeSpec:
    """The spec that `treespec_dumps` wrote."""
    protocol, entry = json.loads(serialized)
    if protocol != _PROTOCOL:
        raise ValueError(f"treespec_loads: the protocol is {protocol}; only {_PROTOCOL} is known")
    return _from_json(entry)

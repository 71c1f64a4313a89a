"""Trees of containers. A class that is registered here is also one for `func` and `vmap`."""

from typing import Any as _Any

from autobit.core.trees import NODES as SUPPORTED_NODES, NodeDef
from autobit.utils._pytree import nodes as _nodes, specs as _specs, walks as _walks
from autobit.utils._pytree.nodes import (
    GetAttrKey,
    KeyEntry,
    MappingKey,
    SequenceKey,
    is_namedtuple,
    is_namedtuple_class,
    is_namedtuple_instance,
    is_structseq,
    is_structseq_class,
    is_structseq_instance,
    register_constant,
    register_dataclass,
    register_pytree_node,
)
from autobit.utils._pytree.specs import (
    LeafSpec,
    TreeSpec,
    structure as tree_structure,
    tree_is_leaf,
    treespec_dumps,
    treespec_loads,
    treespec_pprint,
)
from autobit.utils._pytree.walks import (
    KeyPath,
    arg_tree_leaves,
    key_get,
    keystr,
    map_only,
    tree_all,
    tree_all_only,
    tree_any,
    tree_any_only,
    tree_flatten,
    tree_flatten_with_path,
    tree_iter,
    tree_leaves,
    tree_leaves_with_path,
    tree_map,
    tree_map_,
    tree_map_only,
    tree_map_only_,
    tree_map_with_path,
    tree_unflatten,
)

PyTree = Context = DumpableContext = _Any
PyTreeSpec = TreeSpec
FlattenFunc = FlattenFn = FlattenWithKeysFunc = FlattenWithKeysFn = _nodes.Flatten
UnflattenFunc = UnflattenFn = _nodes.Unflatten
SUPPORTED_SERIALIZED_TYPES = _nodes.WRITTEN
treespec_leaf = _specs.LeafSpec

# What libraries take from inside PyTorch's module.
_register_pytree_node = _private_register_pytree_node = _nodes.replace_node
_deregister_pytree_node = _nodes.deregister
_get_node_type, _is_leaf = _nodes.node_type, tree_is_leaf
_is_namedtuple_instance = is_namedtuple_instance
_broadcast_to_and_flatten = _walks.broadcast
_, _dict_flatten, _dict_unflatten, _dict_flatten_with_keys = _nodes.DICT
_, _list_flatten, _list_unflatten, _list_flatten_with_keys = _nodes.LIST
_, _tuple_flatten, _tuple_unflatten, _tuple_flatten_with_keys = _nodes.TUPLE
_, _namedtuple_flatten, _namedtuple_unflatten, _namedtuple_flatten_with_keys = _nodes.NAMED_TUPLE
_, _ordereddict_flatten, _ordereddict_unflatten, _ = _nodes.ORDERED_DICT
_odict_flatten, _odict_unflatten = _ordereddict_flatten, _ordereddict_unflatten

__all__ = [
    "SUPPORTED_NODES",
    "Context",
    "GetAttrKey",
    "KeyEntry",
    "KeyPath",
    "LeafSpec",
    "MappingKey",
    "NodeDef",
    "PyTree",
    "PyTreeSpec",
    "SequenceKey",
    "TreeSpec",
    "arg_tree_leaves",
    "is_namedtuple",
    "is_namedtuple_class",
    "is_namedtuple_instance",
    "is_structseq",
    "is_structseq_class",
    "is_structseq_instance",
    "key_get",
    "keystr",
    "map_only",
    "register_constant",
    "register_dataclass",
    "register_pytree_node",
    "tree_all",
    "tree_all_only",
    "tree_any",
    "tree_any_only",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_is_leaf",
    "tree_iter",
    "tree_leaves",
    "tree_leaves_with_path",
    "tree_map",
    "tree_map_",
    "tree_map_only",
    "tree_map_only_",
    "tree_map_with_path",
    "tree_structure",
    "tree_unflatten",
    "treespec_dumps",
    "treespec_loads",
    "treespec_pprint",
]

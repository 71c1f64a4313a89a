"""Subclasses of `Tensor`: making an instance, and what ops do with one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn

from autobit.core import gates
from autobit.core.base import TensorBase, layout_of
from autobit.core.deferring import before_change
from autobit.core.gates import Entry
from autobit.core.overriding import (
    ALL,
    NOBODY,
    Function,
    disabled,
    overrides,
    plain_types,
    without_subclasses,
)
from autobit.tensor import metadata

if TYPE_CHECKING:
    from autobit.tensor import Tensor

_set_class = vars(object)["__class__"].__set__

# The method that `__torch_function__` is told of for an operator, where it is another.
_METHOD_OF = {
    **{f"__{x}__": x for x in ("add", "sub", "mul", "matmul", "pow", "ne", "lt", "le", "gt", "ge")},
    **{f"__i{x}__": f"{x}_" for x in ("add", "sub", "mul", "pow")},
    **{"__radd__": "add", "__rmul__": "mul", "__mod__": "remainder"},
    **{"__truediv__": "div", "__itruediv__": "div_"},
}
_CONVERSIONS = "array bool complex contains float format getitem index int repr setitem"
_DUNDERS = {f"__{x}__" for x in _CONVERSIONS.split()}
_MAKERS = ("__new__", "__copy__", "__deepcopy__", "__reduce_ex__", "_make_subclass", "as_subclass")
_VIEWS = ("H", "T", "data", "imag", "mH", "mT", "real")


def _make_wrapper_subclass(cls: type, *args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
        f"{cls.__name__} relies on __torch_dispatch__, which autobit never calls; "
        "use plain tensors, or a subclass with __torch_function__"
    )


def with_class(fresh: Tensor, cls: type) -> Any:
    """Turn a tensor object that nobody else holds into an instance of a subclass."""
    if not (isinstance(cls, type) and issubclass(cls, TensorBase)):
        raise TypeError(f"{cls!r} is no tensor class; pass a subclass of autobit.Tensor")
    if getattr(cls, "__torch_dispatch__", disabled) is not disabled:
        _make_wrapper_subclass(cls)
    if overrides(cls):
        gates.arm()
    if fresh._trace is not None:
        before_change(fresh)
    _set_class(fresh, cls)
    return fresh


def _change_class(tensor: Tensor, cls: type) -> None:
    before_change(tensor)
    with_class(tensor, cls)


def as_subclass(input: Tensor, cls: type) -> Any:
    """A view of the tensor that is an instance of `cls`."""
    return with_class(input.view(input._layout.shape), cls)


def _make_subclass(cls: type, data: Tensor, require_grad: bool = False) -> Any:
    """A leaf of class `cls` on the memory of `data`."""
    layout_of("_make_subclass", data)
    return with_class(data.detach(), cls).requires_grad_(require_grad)


def converted(result: Any, cls: type) -> Any:
    """A function's result, with an instance of `cls` for each tensor."""
    if isinstance(result, TensorBase):
        is_kept = isinstance(result, cls) or getattr(result, "_must_override", False)
        return result if is_kept else as_subclass(result, cls)  # type: ignore[arg-type]
    if isinstance(result, (tuple, list)) and any(isinstance(x, TensorBase) for x in result):
        items = [converted(x, cls) for x in result]
        return getattr(type(result), "_make", type(result))(items)
    return result


class Methods:
    __class__ = property(type, _change_class)
    _make_subclass = staticmethod(_make_subclass)
    _make_wrapper_subclass = staticmethod(_make_wrapper_subclass)
    as_subclass = as_subclass

    @classmethod
    def __torch_function__(
        cls, func: Function, types: Sequence[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        """Call the function as on plain tensors, and give its results this class."""
        if not all(issubclass(cls, kind) for kind in types):
            return NotImplemented
        return converted(without_subclasses(func, *args, **kwargs or {}), cls)


def methods_to_arm(cls: type, own: dict[str, Any]) -> Iterator[Entry]:
    """All but the questions about a layout, which a subclass answers by overriding them.

    `own` is the body of `cls` as it was made. What a program has put there since is left alone.
    """

    def method(name: str) -> Any:
        return own.get(name) or getattr(super(cls, cls), name, None)

    names = {*dir(cls)} - {*vars(metadata.Methods), "requires_grad_"}
    for name in sorted(names, key=lambda name: (len(name), name)):
        function = method(name)
        if name in _VIEWS:
            yield Entry(function.fget, function.__get__)
        if type(function) is not FunctionType:
            continue
        is_operator = name[:2] == "__" and function.__code__.co_varnames[:2] == ("self", "other")
        if name in _MAKERS:
            yield Entry(function, function, NOBODY)
        elif is_operator or name in _DUNDERS or not name.startswith("_"):
            if not hasattr(cls, function.__name__):
                function.__name__ = name
            yield Entry(function, method(_METHOD_OF.get(name, name)), ALL, is_operator)


def make_overridable(cls: type) -> None:
    """For the class `Tensor`, once it has all its methods."""
    plain_types.add(cls)
    for name in ("add", "div", "mul", "sub"):  # the others that take any operand have a gate
        gate = gates.with_gate(getattr(cls, name))
        gate.__module__, gate.__qualname__ = "autobit", f"Tensor.{name}"  # where pickles look
        setattr(cls, name, gate)
    own = dict(vars(cls))
    gates.entries.insert(0, lambda: methods_to_arm(cls, own))
